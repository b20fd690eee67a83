"""The Python client's producer, for bytes that others have written, and outcomes that others began."""

import asyncio
import time
import uuid
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from confluent_kafka import murmur2

from fivegate.api.search import Searches
from fivegate.api.ticket import Ticket
from fivegate.clients.attempt import Progress
from fivegate.clients.producer import Producer
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import OUTCOMES, Outcome
from fivegate.schemas.records.record import Origin
from fivegate.streams.kafka.cluster import Cluster, Partition
from fivegate.streams.kafka.stop import Backoff, Stop

_DELIVERY_SECONDS = 10
_SURVEY_SECONDS, _RECOUNT_SECONDS = 1, 30
# A change of leader is over sooner.
_DOWN_SECONDS = 5
# What is remembered for clients that come back. Whatever is dropped can be searched for.
_KEPT_TICKETS, _KEPT_BYTES = 10_000, 64 * 2**20


@dataclass
class Tracked:
    """A submission whose outcome somebody wants. The live reader tells it of any that comes from now on."""

    progress: Progress
    first: asyncio.Future[Outcome]
    # For the outcomes that came before, unless it has been watched from its start.
    search: asyncio.Future[Outcome | None] | None = None
    size: int = 0

    @property
    def outcome(self) -> Outcome | None:
        progress = self.progress
        known = [each for each in (progress.settled, progress.first) if each.done()]
        return known[0].result() if known else None


class Courier(Producer):
    """For one event loop. `survey` must be running in a thread."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._partitions = cluster, cluster.partitions(OUTCOMES)
        self._ends = cluster.offsets(self._partitions)
        super().__init__(cluster, delivery_timeout=_DELIVERY_SECONDS)
        self._searches = self._resources.enter_context(Searches(cluster))
        self._tracked: OrderedDict[Ticket, Tracked] = OrderedDict()
        self._kept_bytes = 0
        self._most = _KEPT_TICKETS + cluster.settings.api.max_requests
        self._is_down = False

    def require_kafka(self) -> None:
        if self._is_down:
            raise Unavailable("Kafka does not answer, so nothing was done")

    async def forward(
        self, submission: bytes, tenant: str, intent: str | None, traceparent: str | None
    ) -> tuple[Ticket, Tracked]:
        """Returns once Kafka has the bytes, as they are."""
        self.require_kafka()
        key, ends, sent_ms = (intent or uuid.uuid4().hex).encode(), self._ends, time.time_ns() // 10**6
        progress = Progress(key)
        attempt = self._dispatch(lambda: submission, progress, {"intent": intent}, 1, traceparent)
        origin = await attempt.delivered_async()
        starts = []
        for topic in map(self._cluster.name, OUTCOMES):
            number = murmur2(key, sum(each.topic == topic for each in ends))
            starts.append((number, ends[Partition(topic, number)]))
        digest = sha256(submission).digest()[:8]
        ticket = Ticket(tenant, key, origin.partition, origin.offset, digest, sent_ms, tuple(starts))
        return ticket, self._keep(ticket, progress)

    def track(self, ticket: Ticket) -> Tracked:
        if known := self._tracked.get(ticket):
            self._tracked.move_to_end(ticket)
            return known
        self.require_kafka()
        progress = Progress(ticket.key)
        # Before the search, so that no outcome falls between the two.
        self._watcher.expect(progress)
        self._watcher.delivered(progress, Origin(self._topic, ticket.partition, ticket.offset))
        tracked = self._keep(ticket, progress)
        tracked.search = asyncio.wrap_future(self._searches.begin(ticket, self._partitions))
        tracked.search.add_done_callback(partial(self._searched, ticket))
        return tracked

    def forget(self, ticket: Ticket) -> None:
        if tracked := self._tracked.pop(ticket, None):
            self._kept_bytes -= tracked.size
            self._watcher.forget(tracked.progress, Origin(self._topic, ticket.partition, ticket.offset))

    def survey(self, stop: Stop) -> None:
        """Keeps up with where the outcomes' topics end, which also shows whether Kafka is there."""
        pulse = self._cluster.telemetry.pulse("api")
        backoff, answered_at, counted_at = Backoff(stop, pulse), time.monotonic(), time.monotonic()
        while not stop.requested:
            self._watcher.require_working()
            try:
                if time.monotonic() - counted_at > _RECOUNT_SECONDS:
                    self._partitions, counted_at = self._cluster.partitions(OUTCOMES), time.monotonic()
                    self._reader.widen(self._partitions)
                self._ends = self._cluster.offsets(self._partitions)
            except Unavailable as cause:
                self._is_down = time.monotonic() - answered_at > _DOWN_SECONDS
                backoff.wait(cause)
            else:
                self._is_down, answered_at = False, time.monotonic()
                backoff.succeeded()
                pulse.beat()
                stop.sleep(_SURVEY_SECONDS)

    def _keep(self, ticket: Ticket, progress: Progress) -> Tracked:
        self._tracked[ticket] = tracked = Tracked(progress, asyncio.wrap_future(progress.first))
        tracked.first.add_done_callback(partial(self._weigh, ticket, tracked))
        if len(self._tracked) > self._most:
            self.forget(next(iter(self._tracked)))
        return tracked

    def _weigh(self, ticket: Ticket, tracked: Tracked, first: asyncio.Future[Outcome]) -> None:
        if first.exception() is None and self._tracked.get(ticket) is tracked:
            tracked.size = first.result().submission.length
            self._kept_bytes += tracked.size
            if self._kept_bytes > _KEPT_BYTES:
                for each in [each for each, its in self._tracked.items() if its.size]:
                    self.forget(each)

    def _searched(self, ticket: Ticket, search: asyncio.Future[Outcome | None]) -> None:
        if search.cancelled() or search.exception():
            self.forget(ticket)
        elif outcome := search.result():
            self._watcher.heard(ticket.key, outcome)
