"""A batch's writes and its input offsets, committed as one."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import orjson
from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition
from msgspec import Struct

from fivegate.schemas.errors import Unavailable
from fivegate.streams.kafka.cluster import Cluster, Partition
from fivegate.streams.telemetry.judged import Judged

# A killed writer blocks its readers for this long, unless it comes back under the same id.
TRANSACTION_SECONDS = 15
_SLOW_COMMIT_SECONDS = 5

# A successor ends that transaction, and the warning would break a log of JSON lines.
warnings.filterwarnings("ignore", "Producer abort_transaction failed during close")


Headers: TypeAlias = list[tuple[str, str | bytes | None]] | None


class Write(Struct):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = None
    # -1 leaves it to the key.
    partition: int = -1
    on_delivery: Callable[[KafkaError | None, Message], None] | None = None
    # For telemetry to count, once this is committed.
    judged: Judged | None = None


class Transactions:
    """After any error, discard this object. Its successor's start settles whatever it left open."""

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._cluster, self._id = cluster, transactional_id
        self._producer = self._start()
        self._doubted = False

    def commit(
        self,
        writes: Sequence[Write],
        next_offsets: Mapping[Partition, int],
        membership: object,
        last_check: Callable[[], None] = lambda: None,
    ) -> None:
        """`membership` must date from the assignment that the batch was read under: it is the only fence."""
        self._producer.poll(0)
        if self._doubted and not next_offsets:
            # With no offsets the epoch is the only fence, and a new one would hide a rival's writes.
            raise Unavailable("Kafka: a request went unanswered")
        if self._doubted:
            doubted, self._producer = self._producer, self._start()
            _discard(doubted)
            # Only now, since the old producer reports its last troubles as it closes.
            self._doubted = False
        producer, began = self._producer, time.monotonic()
        producer.begin_transaction()
        produce = producer.produce
        for it in writes:
            if it.headers:
                produce(it.topic, it.value, it.key, it.partition, it.on_delivery, headers=it.headers)
            else:
                # Any keyword makes the call take a third longer.
                produce(it.topic, it.value, it.key, it.partition, it.on_delivery)
        offsets = [TopicPartition(*partition, offset) for partition, offset in next_offsets.items()]
        if offsets:
            producer.send_offsets_to_transaction(offsets, membership, TRANSACTION_SECONDS / 3)
        last_check()
        producer.commit_transaction(TRANSACTION_SECONDS * 2 / 3)
        self._doubted |= time.monotonic() - began > _SLOW_COMMIT_SECONDS

    def idle(self) -> None:
        self._producer.poll(0)

    def close(self) -> None:
        _discard(self._producer)

    def _start(self) -> Producer:
        # The library resends a commit by itself, and a late copy could end our next transaction.
        # A new producer has a new epoch, which such a copy cannot touch.
        producer = self._cluster.producer(
            transactional_id=self._id,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            statistics_interval_ms=1000,
            stats_cb=self._on_statistics,
            error_cb=self._on_error,
        )
        try:
            producer.init_transactions(TRANSACTION_SECONDS / 3)
        except KafkaException:
            # It would go on trying for as long as a traceback held it, and then fence its own successor.
            del producer
            raise
        return producer

    def _on_error(self, _: KafkaError) -> None:
        self._doubted = True

    def _on_statistics(self, text: str) -> None:
        brokers = orjson.loads(text)["brokers"].values()
        self._doubted |= any(
            broker["req_timeouts"] or broker["disconnects"]
            for broker in brokers
            if broker["source"] == "logical"
        )


def _discard(producer: Producer) -> None:
    with suppress(KafkaException):
        producer.purge()
        producer.close()
