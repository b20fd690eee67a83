"""Action keys. The topic is the truth; the local file follows it, and is written only after a commit."""

import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import datetime

from confluent_kafka import KafkaError, Message, murmur2

from fivegate.schemas.batches import batched
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.record import KeyEntry
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import KEYS, Cluster, Partition
from fivegate.streams.kafka.identity import identities_at_start, require_same
from fivegate.streams.kafka.reader import Reader, offset_of
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.keys.file import Entry, KeyFile

# A longer restore hands back to the loop, which must keep polling its group.
_RESTORE_SECONDS = 10
_RESTORE_CHUNK = 10_000

log = logging.getLogger(__name__)


def owner(intent: bytes, partitions: int) -> int:
    """Computed from the original count, so that partitions added by mistake move no key."""
    return murmur2(intent, partitions)


class Keys:
    def __init__(self, cluster: Cluster, reader: Reader, file: KeyFile) -> None:
        self._cluster, self._reader, self._file = cluster, reader, file
        self._topic = cluster.name(KEYS)
        self._restored: set[int] = set()
        self._staged: list[Entry] = []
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
        """None releases a key, by an empty entry. A tombstone could be gone before a worker had read it."""
        now_ms = wire.to_milliseconds(now)
        self._expire_before_ms = wire.to_milliseconds(now - self._cluster.settings.key_retention)
        staged = [
            (key.encode(), wire.encode_key(entry) if entry else b"", now_ms, partition)
            for key, entry in changes.items()
        ]
        self._staged += staged
        writes = [Write(self._topic, key, entry, None, partition) for key, entry, _, _ in staged]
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

    def _own_file(self) -> None:
        identity = identities_at_start(self._cluster)[self._topic]
        require_same(self._cluster, {self._topic: identity.topic_id})
        if former := self._file.belong_to(identity.mark(identity.topic_id)):
            log.warning(
                f"This worker's keys came from an earlier {self._topic}, and are kept in {former}. If that "
                "was this deployment's, and it was rebuilt without them, stop the workers and run "
                f"`fivegate topics adopt {self._topic} --from {former}`"
            )

    def _restore(self, numbers: Iterable[int]) -> None:
        partitions = [Partition(self._topic, number) for number in numbers]
        if not partitions:
            return
        self._own_file()
        ends = self._cluster.offsets(partitions)
        if any(self._file.checkpoint(partition.number) > ends[partition] for partition in partitions):
            raise SetupError(
                f"{self._topic} has lost keys that this worker's copy still has, so an intent could be "
                "accepted twice. Stop the workers, and rebuild it: "
                f"`fivegate topics adopt {self._topic}`"
            )
        starts = {partition: self._file.checkpoint(partition.number) for partition in partitions}
        deadline = time.monotonic() + _RESTORE_SECONDS
        reached = {partition.number: start for partition, start in starts.items()}

        def left() -> int:
            return sum(end - reached[partition.number] for partition, end in ends.items())

        def entries(messages: Iterable[Message]) -> Iterator[Entry]:
            for chunk in batched(messages, _RESTORE_CHUNK):
                yield from (
                    (it.key() or b"", it.value() or b"", it.timestamp()[1], it.partition()) for it in chunk
                )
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
