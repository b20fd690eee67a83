"""The `erasures` topic. It outlives the database, so a backup cannot undo an erasure."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from sqlalchemy import select

from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.schemas.errors import Unavailable
from fivegate.store.database.bulk import upsert
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import erasures
from fivegate.streams.kafka.cluster import ERASURES, Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of
from fivegate.streams.kafka.sender import publish
from fivegate.streams.kafka.transactions import Write

log = logging.getLogger(__name__)


class ErasureTopic:
    """For one thread. `database` is the ledger's."""

    def __init__(self, cluster: Cluster, database: Database) -> None:
        self._cluster, self._database = cluster, database
        self._partition, self._position = Partition(cluster.name(ERASURES), 0), 0
        self._published: dict[str, Erasure] = {}

    def catch_up(self) -> None:
        """Give the database the erasures that it lacks."""
        # A deployment of release 0.1.0 has no such topic until it is set up again, and so no erasure.
        if self._position or self._partition.topic in self._cluster.partition_counts():
            self._read()
        with self._database.transaction() as connection:
            known = set(connection.scalars(select(erasures.c.id)))
        note(self._database, [each for id, each in self._published.items() if id not in known])

    def publish(self, erasure: Erasure) -> None:
        """With any earlier one that the topic has lost."""
        self._cluster.partitions([ERASURES])
        self.catch_up()
        with self._database.transaction() as connection:
            stored = map(Erasure.from_row, connection.execute(select(erasures)))
            new = [*(each for each in stored if each.id not in self._published), erasure]
        topic = self._partition.topic
        _, failures = publish(
            self._cluster, enumerate(Write(topic, it.id.encode(), msgspec.json.encode(it)) for it in new)
        )
        if failures:
            raise Unavailable(f"Kafka did not take a write to {topic}: {min(failures.values())}")

    def _read(self) -> None:
        ends = self._cluster.offsets([self._partition])
        if (end := ends[self._partition]) == self._position:
            return
        with Reader(self._cluster) as reader:
            for message in reader.read({self._partition: self._position * (self._position < end)}, ends):
                try:
                    erasure = msgspec.json.decode(message.value() or b"", type=Erasure)
                    self._published[erasure.id] = erasure
                except msgspec.DecodeError:
                    log.error("%s:0:%d is no erasure, and is ignored", message.topic(), offset_of(message))
        self._position = end


def note(database: Database, new: Sequence[Erasure], reason: str | None = None) -> None:
    """From here on, nothing that they cover is stored again."""
    if not new:
        return
    rows = [msgspec.structs.asdict(it) | {"reason": reason, "noted_at": datetime.now(UTC)} for it in new]
    with database.writing() as connection:
        insert = upsert(connection, erasures)
        if reason is None:
            connection.execute(insert.on_conflict_do_nothing(), rows)
        else:
            connection.execute(
                insert.on_conflict_do_update(index_elements=["id"], set_={"reason": reason}), rows
            )
