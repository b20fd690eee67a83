"""Brings waiting records back. Each lane is read and judged in a thread, and the gate's loop commits it."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, takewhile
from typing import NamedTuple, TypeAlias

from confluent_kafka import Message

from fivegate.schemas.batches import batched
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.record import BATCH_BYTES, BATCH_RECORDS
from fivegate.streams.admin import waiting
from fivegate.streams.admin.waiting import Lane, Line, Tally, Ticket
from fivegate.streams.kafka.cluster import Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.threads import in_background
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.stages.waiting_room import Judgement, Mark, WaitingRoom

# Judges records, and waits for the lane's tables. It also gives the failure of one of those.
Judge: TypeAlias = Callable[[Sequence[Message], Lane], tuple[list[Judgement], Unavailable | None]]

# After a failure a lane tries so many records, and as many times more after each success.
_TRIAL_RECORDS = 10

log = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    heads: dict[Partition, list[tuple[Ticket, Judgement]]]
    reached: dict[Partition, Mark]
    failure: Unavailable | None


@dataclass
class _Pace:
    backoff: Backoff
    records: int = BATCH_RECORDS


@dataclass
class _Tenure:
    """All that lasts for one assignment."""

    room: WaitingRoom
    over: Stop = field(default_factory=Stop)
    ordering: Future[None] | None = None
    # A pause after a failure ends in None.
    running: dict[Lane, Future[_Attempt | None]] = field(default_factory=dict)
    paces: dict[Lane, _Pace] = field(default_factory=dict)


class Lanes:
    """`new_judge` is called in the loop's thread, and what it returns in another."""

    def __init__(self, cluster: Cluster, gate: str, reader: Reader, new_judge: Callable[[], Judge]) -> None:
        self._cluster, self._gate, self._new_judge = cluster, gate, new_judge
        self._reader, self._reading = reader, threading.Lock()
        self._partitions: list[Partition] = []
        self._tenure: _Tenure | None = None
        # The input's partitions that have no counterpart, so that their records cannot be set aside.
        self.unmatched: set[int] = set()

    @property
    def is_busy(self) -> bool:
        return self._tenure is not None and bool(self._tenure.room.lanes())

    def assigned(self, numbers: Sequence[int]) -> None:
        self._end_tenure()
        known = waiting.partitions_of(self._cluster, self._gate)
        self._partitions = [partition for partition in known if partition.number in numbers]
        self.unmatched = {number for number in numbers if number >= len(known)}
        if self.unmatched:
            log.warning(
                "Partitions have been added, and until `fivegate publish` and a restart their records "
                "cannot be set aside, so a table that is down holds up this whole worker"
            )

    def resumed(self) -> list[Write]:
        """The writes of whatever lanes have finished, which must be committed. It starts the others."""
        tenure = self._tenure = self._tenure or self._begin_tenure()
        if not self._is_ordered(tenure):
            return []
        if idle := tenure.room.lanes() - tenure.running.keys():
            judge = self._new_judge()
            for lane in idle:
                pace = tenure.paces.setdefault(lane, _Pace(Backoff(tenure.over)))
                lines = _oldest(tenure.room.lines(lane), pace.records)
                attempt = partial(self._attempt, tenure, judge, lane, deepcopy(lines), pace.records)
                tenure.running[lane] = in_background(attempt)
        # One at a time, so that a transaction holds no more than two batches.
        finished = [lane for lane, running in tenure.running.items() if running.done()]
        return self._finish(tenure, finished[0]) if finished else []

    def admit(self, judgements: Sequence[Judgement]) -> list[Write]:
        """For the input's records. Their writes must be committed."""
        self._tenure = self._tenure or self._begin_tenure()
        return self._tenure.room.admit(judgements) + self._tenure.room.new_tallies()

    def close(self) -> None:
        self._end_tenure()
        # Once a thread has let go of the reader, none will use it again.
        with self._reading:
            pass

    def _begin_tenure(self) -> _Tenure:
        with self._reading:
            tallies, ends = waiting.read_tallies(self._cluster, self._reader, self._partitions)
        tenure = _Tenure(WaitingRoom(tallies, ends))
        if not tenure.room.is_ordered:
            tenure.ordering = in_background(partial(self._learn_order, tenure, deepcopy(tallies), ends))
        return tenure

    def _end_tenure(self) -> None:
        if (tenure := self._tenure) is not None:
            self._tenure, tenure.over.requested = None, True
            tenure.room.order.close()

    def _learn_order(
        self, tenure: _Tenure, tallies: Mapping[Partition, Tally], ends: Mapping[Partition, int]
    ) -> None:
        with self._messages(tenure, waiting.starts_of(tallies), ends) as messages:
            found = waiting.still_waiting(messages, tallies)
            for chunk in batched(((partition_of(it).number, ticket) for ticket, it in found), BATCH_RECORDS):
                tenure.room.order.put(chunk)

    def _is_ordered(self, tenure: _Tenure) -> bool:
        if tenure.ordering is not None and tenure.ordering.done():
            if (failure := tenure.ordering.exception()) is not None:
                self._end_tenure()
                raise failure
            tenure.ordering, tenure.room.is_ordered = None, True
        return tenure.room.is_ordered

    def _attempt(
        self, tenure: _Tenure, judge: Judge, lane: Lane, lines: Mapping[Partition, Line], most: int
    ) -> _Attempt:
        try:
            found, reached = self._read_heads(tenure, lane, lines, most)
            judgements, failure = judge([message for _, message in found], lane)
        except Unavailable as cause:
            return _Attempt({}, {}, cause)
        heads: dict[Partition, list[tuple[Ticket, Judgement]]] = {partition: [] for partition in reached}
        for (ticket, message), judgement in zip(found, judgements, strict=True):
            heads[partition_of(message)].append((ticket, judgement))
        return _Attempt(heads, reached, failure)

    def _read_heads(
        self, tenure: _Tenure, lane: Lane, lines: Mapping[Partition, Line], most: int
    ) -> tuple[list[tuple[Ticket, Message]], dict[Partition, Mark]]:
        found, reached, size = [], {}, 0
        most = min(most, sum(line.count for line in lines.values()))
        starts = {partition: line.offset for partition, line in lines.items()}
        with self._messages(tenure, starts, self._cluster.offsets(lines)) as messages:
            for message in messages:
                reached[partition_of(message)] = Mark(offset_of(message) + 1, message.timestamp()[1])
                if (ticket := waiting.ticket_of(message)) is not None and ticket.lane == lane:
                    found.append((ticket, message))
                    size += len(message)
                    if len(found) >= most or size >= BATCH_BYTES:
                        return found, reached
        counts = Counter(partition_of(message) for _, message in found)
        topic, _ = next(partition for partition, line in lines.items() if counts[partition] < line.count)
        raise SetupError(
            f"records that waited in {topic} have been deleted. Delete that topic, run `fivegate topics "
            f"adopt {topic}`, and send again what `fivegate audit` then lists as lost"
        )

    @contextmanager
    def _messages(
        self, tenure: _Tenure, starts: Mapping[Partition, int], ends: Mapping[Partition, int]
    ) -> Iterator[Iterator[Message]]:
        """They end early with the tenure, when nobody will look at what comes of them."""
        with self._reading:
            if tenure.over.requested:
                raise Unavailable("the partitions have moved")
            with closing(self._reader.read(starts, ends)) as messages:
                yield takewhile(lambda _: not tenure.over.requested, messages)

    def _finish(self, tenure: _Tenure, lane: Lane) -> list[Write]:
        if (attempt := tenure.running.pop(lane).result()) is None:
            return []
        pace, writes = tenure.paces[lane], []
        for partition, reached in attempt.reached.items():
            writes += tenure.room.release(partition, lane, attempt.heads[partition], reached)
        if attempt.failure is None:
            pace.backoff.succeeded()
            pace.records = min(pace.records * _TRIAL_RECORDS, BATCH_RECORDS)
        else:
            pace.records = _TRIAL_RECORDS
            tenure.running[lane] = in_background(partial(pace.backoff.wait, attempt.failure))
        return writes + tenure.room.new_tallies()


def _oldest(lines: Mapping[Partition, Line], records: int) -> dict[Partition, Line]:
    """The oldest line, and as many more as can be taken whole, so that a long one starves no other."""
    ranked = sorted(lines.items(), key=lambda each: each[1].since_ms)
    fitting = sum(total <= records for total in accumulate(line.count for _, line in ranked))
    return dict(ranked[: max(fitting, 1)])
