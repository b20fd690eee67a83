"""The one transactional loop. `docs/reference/architecture.md` explains why it is exactly-once.

Three rules keep it short:

1. Never poll with a transaction open, so a rebalance never meets one.
2. If a stage cannot judge a batch yet, seek back to the batch's start.
3. After any Kafka error, discard both clients and start again from the committed offsets.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.record import BATCH_BYTES, BATCH_RECORDS
from fivegate.streams.kafka.cluster import Cluster, Partition, fault, kafka_faults
from fivegate.streams.kafka.reader import offset_of, partition_of
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.transactions import TRANSACTION_SECONDS, Transactions, Write
from fivegate.streams.kafka.watchdog import Watchdog
from fivegate.streams.telemetry.commit import LoopInput
from fivegate.streams.telemetry.hooks import LoopWatch

_STUCK_SECONDS = TRANSACTION_SECONDS + 5
# An offset past nothing but a marker waits this long for a batch to commit with.
_QUIET_SECONDS = 1
# One transaction's records arrive partition by partition. Under load, a batch waits once for the rest.
_BUSY_RECORDS = 100
_LINGER_SECONDS = 0.01

log = logging.getLogger(__name__)


class Stage(Protocol):
    def assigned(self, partitions: Sequence[int]) -> None:
        """Whatever was known of any partition may be out of date. Earlier owners can no longer commit."""

    def process(self, batch: Sequence[Message]) -> list[Write]:
        """Must change nothing that lasts, since the batch may come again. May raise `Unavailable`."""

    def committed(self) -> None:
        """The writes of the last batch are now in Kafka."""


@dataclass(frozen=True)
class Loop:
    cluster: Cluster
    group: str
    # In full, since it may be another's.
    topic: str
    # These were given offsets when the group began. One added later starts at its beginning.
    original_partitions: int
    transactional_id: str
    stage: Stage
    stop: Stop
    # For telemetry, where the group is not named after it.
    gate: str | None = None
    # Further topics for the same group.
    others: Sequence[str] = ()
    # For a stage that may miss records: where it starts without offsets. It also skips what has expired.
    first_offsets: Callable[[Sequence[Partition]], Mapping[Partition, int]] | None = None

    def run(self) -> None:
        """Returns on a stop, once the batch in hand is committed. Raises only `SetupError`."""
        source = LoopInput(self.gate or self.group, self.group, self.topic, self.others)
        watch = self.cluster.telemetry.watch(source)
        backoff = Backoff(self.stop, watch.pulse)
        with Watchdog(_STUCK_SECONDS) as watchdog:
            backoff.retry(lambda: self._run_session(backoff, watchdog, watch))

    def _run_session(self, backoff: Backoff, watchdog: Watchdog, watch: LoopWatch) -> None:
        def close(client: Transactions | _Member) -> None:
            with watchdog.over("closing"):
                client.close()

        # The producer comes first: it ends its predecessor's transaction, which the group would wait for.
        with kafka_faults(), ExitStack() as clients:
            with watchdog.over("starting"):
                clients.callback(close, transactions := Transactions(self.cluster, self.transactional_id))
            clients.callback(close, member := _Member(self, watch))
            committed_at = 0.0
            while not self.stop.requested:
                with watchdog.over("polling"):
                    batch = member.next_batch()
                watch.polled()
                if not (batch or (member.next_offsets and time.monotonic() > committed_at + _QUIET_SECONDS)):
                    transactions.idle()
                    continue
                try:
                    writes = self.stage.process(batch) if batch else []
                except Unavailable as cause:
                    member.rewind(batch)
                    backoff.wait(cause)
                    continue
                with watch.committing(batch, writes), watchdog.over("committing"):
                    transactions.commit(writes, member.next_offsets, member.membership)
                member.next_offsets.clear()
                committed_at = time.monotonic()
                if batch:
                    self.stage.committed()
                    backoff.succeeded()
                # Or two batches would be in memory at once.
                del batch, writes


class _Member:
    """The loop's place in its consumer group."""

    def __init__(self, loop: Loop, watch: LoopWatch) -> None:
        self._watch = watch
        self._loop, self._topic = loop, loop.topic
        self._batch: list[Message] = []
        # The last record or end-of-partition of the batch in hand, by topic and partition.
        self._read: dict[tuple[str | None, int | None], Message] = {}
        self._reached: dict[Partition, int] = {}
        self.membership: object = None
        # What has been reached, and is not yet committed.
        self.next_offsets: dict[Partition, int] = {}
        self._consumer = loop.cluster.consumer(
            loop.group,
            auto_offset_reset="earliest" if loop.first_offsets else "error",
            enable_partition_eof=True,
            # Eager, so that the generation never changes between an assignment and its revocation.
            group_protocol="classic",
            partition_assignment_strategy="roundrobin",
            error_cb=self._on_error,
        )
        self._consumer.subscribe(
            [self._topic, *loop.others], on_assign=self._on_assign, on_revoke=self._on_revoke
        )

    def next_batch(self) -> list[Message]:
        """Wait for one record, then take whatever else has already arrived."""
        batch: list[Message] = []
        self._batch = batch
        poll, read, size, wait = self._consumer.poll, self._read, 0, 0.1
        has_lingered = False
        while len(batch) < BATCH_RECORDS and size < BATCH_BYTES:
            message = poll(wait)
            if message is None:
                if has_lingered or len(batch) < _BUSY_RECORDS:
                    break
                has_lingered, wait = True, _LINGER_SECONDS
                continue
            if (error := message.error()) is None:
                batch.append(message)
                read[message.topic(), message.partition()] = message
                size, wait = size + len(message) + len(message.key() or b""), 0
            elif error.code() == KafkaError._PARTITION_EOF:
                # Past the last transaction marker. Once retention had removed that from a quiet
                # partition, an offset before it would look like lost records.
                read[message.topic(), message.partition()] = message
            else:
                raise self._lost_offsets(error.str()) if _is_lost_offset(error) else fault(error)
        for last in read.values():
            self._reach(partition_of(last), offset_of(last) + (last.error() is None))
        read.clear()
        return batch

    def rewind(self, batch: Sequence[Message]) -> None:
        starts = {partition_of(message): offset_of(message) for message in reversed(batch)}
        for partition, offset in starts.items():
            self._consumer.seek(TopicPartition(*partition, offset))
            self._reached[partition] = offset
            del self.next_offsets[partition]

    def close(self) -> None:
        self._consumer.close()

    def _reach(self, partition: Partition, offset: int) -> None:
        if self._reached.get(partition) != offset:
            self._reached[partition] = self.next_offsets[partition] = offset

    # Left alone, a KafkaException from a callback comes out of `poll` as something that no `except` catches.
    @kafka_faults()
    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.membership = consumer.consumer_group_metadata()
        # Kafka checks nothing for a commit with no member id, which is what an evicted client holds.
        if not consumer.memberid():
            raise Unavailable("this worker was put out of its group")
        assigned = [Partition(each.topic, each.partition) for each in partitions]
        numbers = sorted(number for topic, number in assigned if topic == self._topic)
        starts = self._starts(assigned)
        self._reached = {partition: starts[partition] for partition in assigned}
        self._loop.stage.assigned(numbers)
        consumer.assign([TopicPartition(*partition, starts[partition]) for partition in assigned])
        self._watch.assigned()
        more = f", and {len(assigned) - len(numbers)} of other topics" if self._loop.others else ""
        log.info("Reading %s, partitions %s%s", self._topic, numbers, more)

    def _on_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._batch.clear()
        self._read.clear()
        self.next_offsets.clear()

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION):
            raise fault(error)

    def _starts(self, partitions: list[Partition]) -> Mapping[Partition, int]:
        """Waits out any transaction of an earlier owner. Partition 0 shows whether the group has expired."""
        asked = [TopicPartition(*partition) for partition in {Partition(self._topic, 0), *partitions}]
        starts = {}
        for each in self._consumer.committed(asked, timeout=TRANSACTION_SECONDS / 3):
            if each.error is not None:
                raise fault(each.error)
            if each.offset < 0 and each.partition < self._loop.original_partitions:
                raise self._lost_offsets(f"it has no offset for partition {each.partition}")
            starts[Partition(each.topic, each.partition)] = (
                each.offset if each.offset >= 0 else OFFSET_BEGINNING
            )
        if self._loop.first_offsets and (new := [each for each in partitions if starts[each] < 0]):
            starts |= self._loop.first_offsets(new)
        return starts

    def _lost_offsets(self, detail: str) -> SetupError:
        group = self._loop.cluster.name(self._loop.group)
        return SetupError(
            f"the group {group} has lost its place in {self._topic} ({detail}). To guess would skip or "
            f"repeat records, so choose: kafka-consumer-groups.sh --group {group} --topic {self._topic} "
            "--reset-offsets --execute, with --to-earliest or --to-datetime"
        )


def _is_lost_offset(error: KafkaError) -> bool:
    return error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
