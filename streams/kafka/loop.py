"""The one transactional loop. `docs/reference/architecture.md` explains why it is exactly-once.

Three rules keep it short:

1. Never poll with a transaction open, so a rebalance never meets one.
2. If a stage cannot judge a batch yet, seek back to the batch's start.
3. After any Kafka error, discard both clients and start again from the committed offsets.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from confluent_kafka import Message

from fivegate.schemas.errors import Unavailable
from fivegate.streams.kafka import places
from fivegate.streams.kafka.cluster import CONTRACTS, CURSOR, KEYS, WAITING, Cluster, Partition, kafka_faults
from fivegate.streams.kafka.identity import Guard
from fivegate.streams.kafka.member import FirstOffsets, Member, Subscription
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.transactions import TRANSACTION_SECONDS, Transactions, Write
from fivegate.streams.kafka.watchdog import Watchdog
from fivegate.streams.telemetry.commit import LoopInput
from fivegate.streams.telemetry.hooks import LoopWatch

_STUCK_SECONDS = TRANSACTION_SECONDS + 5
# An offset past nothing but a marker waits this long for a batch to commit with.
_QUIET_SECONDS = 1
# How long a poll waits for a record, and how long while others are on their way back from waiting.
_POLL_SECONDS, _BRIEF_SECONDS = 0.1, 0.02
# How often a loop with nothing to commit makes sure of its topics.
_CHECK_SECONDS = 5
# What a group's workers read outside the group.
_READ_BESIDE = {"effect": [KEYS], "reconcile": [CURSOR]} | {gate: [it] for gate, it in WAITING.items()}


class Stage(Protocol):
    def assigned(self, partitions: Sequence[int]) -> None:
        """Whatever was known of any partition may be out of date. Earlier owners can no longer commit."""

    def process(self, batch: Sequence[Message]) -> list[Write]:
        """The batch comes again if this raises `Unavailable`, or after a new assignment."""

    def committed(self) -> None:
        """The writes of the last batch are now in Kafka."""


class SetAside(Protocol):
    """The records that a stage has set aside."""

    @property
    def is_busy(self) -> bool:
        """Whether any wait."""

    def resumed(self) -> list[Write]:
        """The writes of some that can go on. Unless they are committed, the stage is assigned anew."""


@dataclass(frozen=True)
class Loop:
    cluster: Cluster
    group: str
    # In full, since it may be another's.
    topic: str
    # These were given offsets when the group began. One added later starts at its beginning.
    # With any, a record must not be read twice, so the group's offsets are also kept in `places`.
    original_partitions: int
    transactional_id: str
    stage: Stage
    stop: Stop
    # For telemetry, where the group is not named after it.
    gate: str | None = None
    # Further topics for the same group.
    others: Sequence[str] = ()
    # For a stage that may miss records: where it starts without offsets. It also skips what has expired.
    first_offsets: FirstOffsets | None = None
    lanes: SetAside | None = None

    def run(self) -> None:
        """Returns on a stop, once the batch in hand is committed. Raises only `SetupError`."""
        source = LoopInput(self.gate or self.group, self.group, self.topic, self.others)
        watch = self.cluster.telemetry.watch(source)
        backoff = Backoff(self.stop, watch.pulse)
        with Watchdog(_STUCK_SECONDS) as watchdog:
            backoff.retry(lambda: self._run_session(backoff, watchdog, watch))

    def _run_session(self, backoff: Backoff, watchdog: Watchdog, watch: LoopWatch) -> None:
        def close(client: Transactions | Member) -> None:
            with watchdog.over("closing"):
                client.close()

        def assigned(numbers: Sequence[int]) -> None:
            self.stage.assigned(numbers)
            watch.assigned()

        beside = map(self.cluster.name, (CONTRACTS, *_READ_BESIDE.get(self.group, ())))
        guard = Guard(self.cluster, [self.topic, *self.others, *beside])
        guard.check()
        subscription = Subscription(
            self.group, self.topic, self.others, self.original_partitions, self.first_offsets
        )
        # The producer comes first: it ends its predecessor's transaction, which the group would wait for.
        with kafka_faults(), ExitStack() as clients:
            with watchdog.over("starting"):
                clients.callback(close, transactions := Transactions(self.cluster, self.transactional_id))
            clients.callback(close, member := Member(self.cluster, subscription, guard, assigned))
            member.join()
            _Session(self, member, transactions, guard, watchdog, watch).run(backoff)


@dataclass
class _Session:
    """The life of one pair of clients."""

    loop: Loop
    member: Member
    transactions: Transactions
    guard: Guard
    watchdog: Watchdog
    watch: LoopWatch
    _committed_at: float = 0.0
    _checked_at: float = 0.0

    def run(self, backoff: Backoff) -> None:
        lanes = self.loop.lanes
        while not self.loop.stop.requested:
            with self.watchdog.over("polling"):
                batch = self.member.next_batch(_BRIEF_SECONDS if lanes and lanes.is_busy else _POLL_SECONDS)
            self.watch.polled()
            if not batch:
                self._idle()
            elif not self._process(batch, backoff):
                continue
            # Or two batches would be in memory at once.
            del batch
            if lanes and self.member.position():
                self._resume(lanes, backoff)
        if self.member.next_offsets:
            self._commit([], [], self.member.next_offsets)

    def _process(self, batch: Sequence[Message], backoff: Backoff) -> bool:
        try:
            writes = self.loop.stage.process(batch)
        except Unavailable as cause:
            self.member.rewind(batch)
            backoff.wait(cause)
            return False
        self._commit(batch, writes, self.member.next_offsets)
        self.loop.stage.committed()
        backoff.succeeded()
        return True

    def _resume(self, lanes: SetAside, backoff: Backoff) -> None:
        try:
            writes = lanes.resumed()
        except Unavailable as cause:
            backoff.wait(cause)
            return
        if writes:
            # Offsets are the fence, and what a later owner of these partitions waits for.
            self._commit([], writes, self.member.position())

    def _idle(self) -> None:
        self.transactions.idle()
        if self.member.next_offsets and time.monotonic() > self._committed_at + _QUIET_SECONDS:
            self._commit([], [], self.member.next_offsets)
        elif time.monotonic() > self._checked_at + _CHECK_SECONDS:
            self.guard.begin_check()()
            self._checked_at = time.monotonic()

    def _commit(
        self, batch: Sequence[Message], writes: list[Write], offsets: Mapping[Partition, int]
    ) -> None:
        # On a topic that has been made again, a client goes on at its old offsets and notices nothing.
        last_check, loop, member = self.guard.begin_check(), self.loop, self.member
        moved = member.next_offsets if loop.original_partitions else {}
        copies = places.writes(loop.cluster, loop.group, moved, self.guard.ids)
        with self.watch.committing(batch, writes), self.watchdog.over("committing"):
            self.transactions.commit(writes + copies, offsets, member.membership, last_check)
        member.next_offsets.clear()
        self._committed_at = self._checked_at = time.monotonic()
