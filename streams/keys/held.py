"""Action keys. The topic is the truth; the local file follows it, and is written only after a commit."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import datetime

from confluent_kafka import KafkaError, Message, murmur2

from fivegate.schemas.batches import batched
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.record import KeyEntry
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import KEYS, Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.keys.file import KeyFile

# A longer restore hands back to the loop, which must keep polling its group.
_RESTORE_SECONDS = 10
_RESTORE_CHUNK = 10_000


def owner(intent: bytes, partitions: int) -> int:
    """Computed from the original count, so that partitions added by mistake move no key."""
    return murmur2(intent, partitions)


class Keys:
    def __init__(self, cluster: Cluster, reader: Reader, file: KeyFile) -> None:
        self._cluster, self._reader, self._file = cluster, reader, file
        self._topic = cluster.name(KEYS)
        self._restored: set[int] = set()
        self._staged: list[tuple[bytes, bytes, int]] = []
        self._delivered: dict[int, int] = {}
        self._expire_before_ms = 0

    def invalidate(self) -> None:
        self._cluster.telemetry.restoring(0)
        self._restored.clear()

    def begin(self, partitions: Iterable[int]) -> None:
        """Start a batch from these partitions. Raises `Unavailable` until their keys are restored."""
        self._staged, self._delivered = [], {}
        self._restore(set(partitions) - self._restored)

    def held(self, action_keys: Collection[str]) -> dict[str, KeyEntry]:
        found = self._file.get({key.encode() for key in action_keys})
        return {key.decode(): wire.decode_key(entry) for key, entry in found.items() if entry}

    def stage(self, partition: int, changes: Mapping[str, KeyEntry | None], now: datetime) -> list[Write]:
        """None releases a key: a tombstone in the topic, and an empty entry in the file."""
        now_ms = wire.to_milliseconds(now)
        self._expire_before_ms = wire.to_milliseconds(now - self._cluster.settings.key_retention)
        staged = [
            (key.encode(), wire.encode_key(entry) if entry else b"", now_ms) for key, entry in changes.items()
        ]
        self._staged += staged
        writes = [Write(self._topic, key, entry or None, None, partition) for key, entry, _ in staged]
        if writes:
            writes[-1].on_delivery = self._on_delivery
        return writes

    def committed(self) -> None:
        if self._staged:
            self._file.put(self._staged, self._delivered)
            self._file.expire(self._expire_before_ms, at_most=2 * len(self._staged))

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error is None and offset_of(message) >= 0:
            self._delivered[message.partition() or 0] = offset_of(message) + 1

    def _restore(self, numbers: Iterable[int]) -> None:
        partitions = [Partition(self._topic, number) for number in numbers]
        if not partitions:
            return
        self._file.belong_to(self._cluster.topic_id(KEYS))
        ends = self._cluster.offsets(partitions)
        if any(self._file.checkpoint(partition.number) > ends[partition] for partition in partitions):
            self._file.clear()
            self._restored.clear()
            raise Unavailable(f"the local keys are ahead of {self._topic}, and will be read again")
        starts = {partition: self._file.checkpoint(partition.number) for partition in partitions}
        deadline = time.monotonic() + _RESTORE_SECONDS
        reached = {partition.number: start for partition, start in starts.items()}

        def left() -> int:
            return sum(end - reached[partition.number] for partition, end in ends.items())

        def entries(messages: Iterable[Message]) -> Iterator[tuple[bytes, bytes, int]]:
            for chunk in batched(messages, _RESTORE_CHUNK):
                yield from ((each.key() or b"", each.value() or b"", each.timestamp()[1]) for each in chunk)
                reached.update({each.partition() or 0: offset_of(each) + 1 for each in chunk})
                self._cluster.telemetry.restoring(left())
                if time.monotonic() > deadline:
                    return

        # In one write, since keys are random, and each write costs every page of the index that it touches.
        with closing(self._reader.read(starts, ends, timeout=2)) as messages:
            self._file.restore(entries(messages), reached)
            if next(messages, None) is not None:
                raise Unavailable(f"restoring {self._topic}, with about {left()} keys to go")
        self._file.restore((), {partition.number: end for partition, end in ends.items()})
        self._cluster.telemetry.restoring(0)
        self._restored.update(partition.number for partition in partitions)
