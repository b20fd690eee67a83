"""Finds the outcome of a submission that another process sent, or that this one has forgotten."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing

from confluent_kafka.admin import OffsetSpec

from fivegate.api.ticket import Ticket
from fivegate.clients.connection import read_outcome
from fivegate.schemas.errors import FivegateError, Unavailable
from fivegate.schemas.records.outcome import OUTCOMES, Outcome
from fivegate.schemas.records.record import Origin
from fivegate.streams.kafka.cluster import RAW, Cluster, Partition
from fivegate.streams.kafka.reader import Reader

_THREADS = 4
_CLOCKS_DIFFER_MS = 2000


class Gone(FivegateError):
    """Kafka no longer has the records among which the outcome would be."""


class Searches(AbstractContextManager["Searches"]):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._pool = cluster, ThreadPoolExecutor(_THREADS, "fivegate search")
        self._own, self._readers = threading.local(), ExitStack()
        self._closing = False

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._pool.shutdown(cancel_futures=True)
        self._readers.close()

    def begin(self, ticket: Ticket, partitions: list[Partition]) -> Future[Outcome | None]:
        """The latest outcome that is committed now. `partitions` are all those of the outcomes' topics."""
        return self._pool.submit(self._search, ticket, partitions)

    def _search(self, ticket: Ticket, partitions: list[Partition]) -> Outcome | None:
        cluster = self._cluster
        starts = {
            Partition(cluster.name(topic), number): start
            for topic, (number, start) in zip(OUTCOMES, ticket.starts, strict=True)
        }
        if starts.keys() - partitions:
            raise Gone
        # What lies behind an open transaction has yet to reach the live reader too.
        ends = cluster.offsets(partitions, stable=True)
        found = self._read(ticket, starts, ends)
        if not _is_final(found):
            # A key moves when a topic gains partitions, and each writer notices in its own time.
            since = OffsetSpec.for_timestamp(max(0, ticket.sent_ms - _CLOCKS_DIFFER_MS))
            others = cluster.offsets(ends.keys() - starts, since)
            found = self._read(ticket, {each: at for each, at in others.items() if at >= 0}, ends) or found
        if found is None:
            firsts, lasts = cluster.offsets(starts, OffsetSpec.earliest()), cluster.offsets(starts)
            if not all(firsts[each] <= start <= lasts[each] for each, start in starts.items()):
                raise Gone
        return found

    def _read(
        self, ticket: Ticket, starts: dict[Partition, int], ends: dict[Partition, int]
    ) -> Outcome | None:
        if not hasattr(self._own, "reader"):
            self._own.reader = self._readers.enter_context(Reader(self._cluster))
        origin, found = Origin(self._cluster.name(RAW), ticket.partition, ticket.offset), None
        with closing(self._own.reader.read(starts, ends)) as messages:
            for message in messages:
                if self._closing:
                    raise Unavailable("this replica is stopping")
                outcome = read_outcome(self._cluster, message) if message.key() == ticket.key else None
                if outcome and outcome.origin == origin and _is_final(found := outcome):
                    break
        return found


def _is_final(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.outcome != "indeterminate_effect"
