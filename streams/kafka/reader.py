"""Reads committed records from chosen offsets, outside any consumer group."""

import time
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, suppress

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from fivegate.schemas.errors import Unavailable
from fivegate.streams.kafka.cluster import READER, REQUEST_SECONDS, Cluster, Partition, fault, kafka_faults

# A record and its transaction's marker, twice over.
_FIRST_STRETCH = 4


def partition_of(message: Message) -> Partition:
    return Partition(message.topic() or "", message.partition() or 0)


def offset_of(message: Message) -> int:
    return message.offset() or 0


class Reader(AbstractContextManager["Reader"]):
    def __init__(self, cluster: Cluster) -> None:
        self._closed = False
        self._located: set[str] = set()
        with kafka_faults():
            # A new assignment waits for the last one's fetch to be answered.
            self._consumer = cluster.consumer(
                READER, enable_partition_eof=True, auto_offset_reset="earliest", fetch_wait_max_ms=100
            )

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._consumer.close()

    def read(
        self,
        starts: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        timeout: float = REQUEST_SECONDS,
    ) -> Generator[Message, None, None]:
        """Every committed record before `ends`. An open transaction among them is waited for."""
        unfinished = {partition for partition, start in starts.items() if start < ends[partition]}
        if not unfinished:
            return
        try:
            polled = self._poll({partition: starts[partition] for partition in unfinished})
            yield from self._until(polled, {partition: ends[partition] for partition in unfinished}, timeout)
        finally:
            if not self._closed:
                self._consumer.unassign()

    def latest(
        self,
        keys: Collection[bytes],
        firsts: Mapping[Partition, int],
        ends: Mapping[Partition, int],
        timeout: float = REQUEST_SECONDS,
    ) -> dict[Partition, dict[bytes, Message]]:
        """The last committed record of each of the keys in each partition. It reads back from the ends."""
        found: dict[Partition, dict[bytes, Message]] = {partition: {} for partition in ends}
        stretch = _FIRST_STRETCH * len(keys)
        while ends:
            starts = {partition: max(firsts[partition], end - stretch) for partition, end in ends.items()}
            lasts = {
                (partition_of(message), key): message
                for message in self.read(starts, ends, timeout)
                if (key := message.key() or b"") in keys
            }
            for (partition, key), message in lasts.items():
                found[partition].setdefault(key, message)
            ends = {it: at for it, at in starts.items() if at > firsts[it] and len(found[it]) < len(keys)}
            stretch *= 16
        return found

    def follow(self, starts: Mapping[Partition, int]) -> Iterator[Message | None]:
        """Committed records for ever, with a None for each quiet moment."""
        return (None if message is None or message.error() else message for message in self._poll(starts))

    def _until(
        self, polled: Iterator[Message | None], ends: Mapping[Partition, int], timeout: float
    ) -> Iterator[Message]:
        unfinished, heard_at = set(ends), time.monotonic()
        for message in polled:
            if message is None:
                if time.monotonic() - heard_at > timeout:
                    raise Unavailable(
                        f"{min(unfinished).topic} has an open transaction, or its broker is down"
                    )
                continue
            partition, next_offset = partition_of(message), offset_of(message)
            if message.error() is None:
                if next_offset < ends[partition]:
                    yield message
                    heard_at = time.monotonic()
                next_offset += 1
            # At least, and not equal: markers and compaction leave gaps.
            if next_offset >= ends[partition]:
                unfinished.discard(partition)
                if not unfinished:
                    return

    def _locate(self, topics: set[str]) -> None:
        """Left alone, the library looks for a new topic's leaders at its next tick, a second away."""
        with suppress(KafkaException):
            for topic in topics - self._located:
                self._located.add(topic)
                # Only a poll renews a token that has expired while the client lay idle.
                self._consumer.poll(0)
                self._consumer.list_topics(topic, timeout=1)

    def _poll(self, starts: Mapping[Partition, int]) -> Iterator[Message | None]:
        self._locate({partition.topic for partition in starts})
        with kafka_faults():
            self._consumer.assign([TopicPartition(*partition, start) for partition, start in starts.items()])
            while True:
                message = self._consumer.poll(0.1)
                error = None if message is None else message.error()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise fault(error)
                yield message
