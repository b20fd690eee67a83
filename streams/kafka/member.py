"""A loop's place in its consumer group."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple, TypeAlias

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.record import BATCH_BYTES, BATCH_RECORDS
from fivegate.streams.kafka import places
from fivegate.streams.kafka.cluster import REQUEST_SECONDS, Cluster, Partition, fault, kafka_faults
from fivegate.streams.kafka.identity import Guard
from fivegate.streams.kafka.reader import offset_of, partition_of
from fivegate.streams.kafka.transactions import TRANSACTION_SECONDS

FirstOffsets: TypeAlias = Callable[[Sequence[Partition]], Mapping[Partition, int]]

# One transaction's records arrive partition by partition. Under load, a batch waits once for the rest.
_BUSY_RECORDS, _BUSY_BYTES = 100, 2**19
_LINGER_SECONDS = 0.01

log = logging.getLogger(__name__)


class Subscription(NamedTuple):
    """As in `Loop`."""

    group: str
    topic: str
    others: Sequence[str]
    original_partitions: int
    first_offsets: FirstOffsets | None


class Member:
    def __init__(
        self, cluster: Cluster, terms: Subscription, guard: Guard, assigned: Callable[[Sequence[int]], None]
    ) -> None:
        self._cluster, self._terms, self._guard, self._assigned = cluster, terms, guard, assigned
        self._topic = terms.topic
        # In place of offsets that Kafka has dropped.
        self._recalled: Mapping[Partition, int] = {}
        self._batch: list[Message] = []
        # The last record or end-of-partition of the batch in hand, by topic and partition.
        self._read: dict[tuple[str | None, int | None], Message] = {}
        self._reached: dict[Partition, int] = {}
        self.membership: object = None
        # What has been reached, and is not yet committed.
        self.next_offsets: dict[Partition, int] = {}
        self._consumer = cluster.consumer(
            terms.group,
            auto_offset_reset="earliest" if terms.first_offsets else "error",
            enable_partition_eof=True,
            # Eager, so that the generation never changes between an assignment and its revocation.
            group_protocol="classic",
            partition_assignment_strategy="roundrobin",
            error_cb=self._on_error,
        )

    def join(self) -> None:
        """Kafka drops offsets only while a group is empty, so none goes missing after this."""
        if self._terms.original_partitions:
            partitions = self._cluster.partitions_named([self._topic])
            if dropped := [each for each, offset in self._committed(partitions).items() if offset < 0]:
                self._recalled = places.recall(self._cluster, self._terms.group, dropped)
            if self._recalled:
                log.info("Kafka has dropped the offsets in %s; going on from their copy", self._topic)
        topics = [self._topic, *self._terms.others]
        self._consumer.subscribe(topics, on_assign=self._on_assign, on_revoke=self._on_revoke)

    def position(self) -> dict[Partition, int]:
        """In the partitions that it owns now."""
        return {partition: offset for partition, offset in self._reached.items() if offset >= 0}

    def next_batch(self, wait: float) -> list[Message]:
        """Wait for one record, then take whatever else has already arrived."""
        batch: list[Message] = []
        self._batch = batch
        poll, read, size = self._consumer.poll, self._read, 0
        has_lingered = False
        while len(batch) < BATCH_RECORDS and size < BATCH_BYTES:
            message = poll(wait)
            if message is None:
                if has_lingered or (len(batch) < _BUSY_RECORDS and size < _BUSY_BYTES):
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
                raise self._out_of_range(error) if _is_lost_offset(error) else fault(error)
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
        if self._terms.original_partitions:
            # They may have been recalled, reset by an operator, or committed by a release with no copy.
            self.next_offsets |= self.position()
        self._assigned(numbers)
        consumer.assign([TopicPartition(*partition, starts[partition]) for partition in assigned])
        more = f", and {len(assigned) - len(numbers)} of other topics" if self._terms.others else ""
        log.info("Reading %s, partitions %s%s", self._topic, numbers, more)

    def _on_revoke(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._batch.clear()
        self._read.clear()
        self._reached.clear()
        self.next_offsets.clear()

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION):
            raise fault(error)

    def _starts(self, partitions: list[Partition]) -> Mapping[Partition, int]:
        starts = {}
        # Partition 0 shows whether the group has expired.
        for each, offset in self._committed({Partition(self._topic, 0), *partitions}).items():
            starts[each] = offset if offset >= 0 else self._recalled.get(each, OFFSET_BEGINNING)
            if starts[each] < 0 and each.number < self._terms.original_partitions:
                raise self._lost_offsets(f"it has no offset for partition {each.number}")
        if self._terms.first_offsets and (new := [each for each in partitions if starts[each] < 0]):
            starts |= self._terms.first_offsets(new)
        return starts

    def _committed(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """Waits out any transaction of an earlier owner."""
        asked = [TopicPartition(*partition) for partition in partitions]
        found = self._consumer.committed(asked, timeout=TRANSACTION_SECONDS / 3)
        for each in found:
            if each.error is not None:
                raise fault(each.error)
        return {Partition(each.topic, each.partition): each.offset for each in found}

    def _out_of_range(self, error: KafkaError) -> SetupError | Unavailable:
        """A worker that was frozen may ask for records that its successor has consumed and trimmed."""
        with closing(self._cluster.onlooker(self._terms.group)) as onlooker:
            committed = onlooker.committed([TopicPartition(*it) for it in self._reached], REQUEST_SECONDS)
        if any(it.offset > max(self._reached[Partition(it.topic, it.partition)], 0) for it in committed):
            return Unavailable("another worker has gone on with this one's partitions")
        return self._lost_offsets(error.str())

    def _lost_offsets(self, detail: str) -> SetupError:
        # A topic that has been made again looks the same, and has another remedy.
        self._guard.check()
        group = self._cluster.name(self._terms.group)
        return SetupError(
            f"the group {group} has lost its place in {self._topic} ({detail}). To guess would skip or "
            f"repeat records, so choose: kafka-consumer-groups.sh --group {group} --topic {self._topic} "
            "--reset-offsets --execute, with --to-earliest or --to-datetime"
        )


def _is_lost_offset(error: KafkaError) -> bool:
    return error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
