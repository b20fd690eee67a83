"""How far into `commands` a reconciler may send. Kafka hears of it first, and so knows after a restore.

A command may go once its offset is committed, and its system's horizon lies beyond it. The first spares
what came after the reconcilers stopped, and the second a backlog that they had read.
"""

import threading
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

import orjson
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import OffsetSpec

from fivegate.reconcile.ledger.entries import Effect
from fivegate.schemas.errors import Unavailable
from fivegate.streams.kafka.cluster import CURSOR, Cluster, Partition, fault, kafka_faults
from fivegate.streams.kafka.reader import Reader

# By system and partition, the offset from which no command has been sent.
Horizons: TypeAlias = dict[tuple[str, int], int]

# So many offsets past a command need no write, and after a kill and a restore are doubted for nothing.
_AHEAD = 32
_WRITE_SECONDS = 5
_PREFIX = b"horizon "


class Horizon:
    """One process's, for all its threads."""

    def __init__(self, cluster: Cluster, topic_id: str) -> None:
        self._cluster, self._topic_id = cluster, topic_id
        # For this process's partitions. Replaced, and never changed, so other threads can read it.
        self.committed: Mapping[int, int] = {}
        self.listeners: list[threading.Event] = []
        self._written: Horizons = {}
        # As far as was needed. Each system's entries are its own thread's.
        self._used: Horizons = {}
        self._writing = threading.Lock()
        self._open()

    def commit(self, offsets: Mapping[int, int]) -> None:
        self.committed = offsets
        for listener in self.listeners:
            listener.set()

    def extend(self, system: str, effects: Iterable[Effect]) -> None:
        """Call this before they are granted. Raises `Unavailable`."""
        places = [(it.read_partition, it.read_offset or 0) for it in effects if it.read_partition is not None]
        for partition, offset in places:
            self._used[system, partition] = max(offset + 1, self._used.get((system, partition), 0))
        if all(offset < self._written.get((system, partition), 0) for partition, offset in places):
            return
        with self._writing:
            wanted = dict(self._written)
            for partition, offset in places:
                wanted[system, partition] = max(offset + _AHEAD, wanted.get((system, partition), 0))
            self._move(wanted)

    def draw_in(self) -> None:
        """Once no thread sends any more: give back what was taken ahead, so that a recovery spares it."""
        if any(end > self._used[place] for place, end in self._written.items()):
            with suppress(Unavailable):
                self._move({place: min(end, self._used[place]) for place, end in self._written.items()})

    def _move(self, to: Horizons) -> None:
        self._write(orjson.dumps([self._topic_id, [[*place, end] for place, end in to.items()]]))
        self._written = to

    def _open(self) -> None:
        # A key to each producer, or compaction could keep a frozen one's late word in place of a newer.
        self._key = _PREFIX + uuid.uuid4().hex.encode()
        with kafka_faults():
            self._producer: Producer = self._cluster.producer(message_timeout_ms=_WRITE_SECONDS * 1000)

    def _write(self, value: bytes) -> None:
        reports: list[KafkaError | None] = []
        try:
            with kafka_faults():
                topic = self._cluster.name(CURSOR)
                self._producer.produce(topic, value, self._key, 0, lambda error, _: reports.append(error))
                self._producer.flush(_WRITE_SECONDS + 1)
            if not reports:
                raise Unavailable("Kafka: a write went unanswered")
            # Never by ==, which leaves a stray exception set when a KafkaError meets None.
            if reports[0] is not None:
                raise fault(reports[0])
        except Unavailable:
            self._producer.purge()
            self._open()
            raise


def read_horizons(cluster: Cluster, reader: Reader, topic_id: str) -> Horizons:
    """The furthest of every process's last word."""
    partition, found = Partition(cluster.name(CURSOR), 0), Horizons()
    messages = reader.read(cluster.offsets([partition], OffsetSpec.earliest()), cluster.offsets([partition]))
    for key, value in {each.key() or b"": each.value() for each in messages}.items():
        if key.startswith(_PREFIX):
            its_topic, horizons = orjson.loads(value or b"")
            for system, number, end in horizons if its_topic == topic_id else ():
                found[system, number] = max(end, found.get((system, number), 0))
    return found
