"""The reconciler's two stages of the loop. What they store is the same however often a batch comes."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec
from sqlalchemy import Connection, insert, select, update

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import Pipeline
from fivegate.reconcile.ledger.ledger import Ledger, Restored
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.relay import Relay, read_cursor, require_not_behind
from fivegate.reconcile.review import reviews
from fivegate.schemas.records.record import Record
from fivegate.store.database.schema import progress
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.kafka.cluster import COMMANDS, Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.stages.gates import GateStage

log = logging.getLogger(__name__)


@dataclass
class CommandStage(GateStage):
    ledger: Ledger
    relay: Relay
    topic_id: str

    def assigned(self, partitions: Sequence[int]) -> None:
        require_up_to_date(self.ledger, self.cluster)
        self.relay.leading = 0 in partitions

    def process(self, batch: Sequence[Message]) -> list[Write]:
        records, writes = self.decode(batch, Pipeline(Catalog(), datetime.now(UTC)))
        with self.ledger.turn() as turn:
            reserve(turn, records)
            note_progress(
                turn.connection, self.topic_id, {partition_of(each): offset_of(each) + 1 for each in batch}
            )
        return writes

    def belongs(self, record: Record) -> bool:
        return is_command(record)


@dataclass
class ReviewStage:
    ledger: Ledger
    cluster: Cluster

    def assigned(self, partitions: Sequence[int]) -> None:
        pass

    def process(self, batch: Sequence[Message]) -> list[Write]:
        outcomes = [self.cluster.outcomes.to_json(message) for message in batch]
        with self.ledger.turn() as turn:
            reviews.enqueue(turn, outcomes)
        return []

    def committed(self) -> None:
        pass


def is_command(record: Record) -> bool:
    return record.plan is not None and record.action_key is not None


def note_progress(connection: Connection, topic_id: str, next_offsets: dict[Partition, int]) -> None:
    stored = _progress(connection, topic_id)
    for (_, number), offset in next_offsets.items():
        if number not in stored:
            connection.execute(
                insert(progress).values(topic_id=topic_id, partition=number, next_offset=offset)
            )
        elif stored[number] < offset:
            its_own = progress.c.topic_id == topic_id, progress.c.partition == number
            connection.execute(update(progress).where(*its_own).values(next_offset=offset))


def unknown_to_ledger(connection: Connection, cluster: Cluster) -> dict[Partition, int]:
    """For each partition of `commands`, the offset from which the ledger knows nothing."""
    stored = _progress(connection, cluster.topic_id(COMMANDS))
    firsts = cluster.offsets(cluster.partitions([COMMANDS]), OffsetSpec.earliest())
    return {partition: max(first, stored.get(partition.number, 0)) for partition, first in firsts.items()}


def require_up_to_date(ledger: Ledger, cluster: Cluster) -> None:
    """Kafka is read first. It hears of everything after the database does, so it can never seem ahead."""
    cursor, committed = read_cursor(cluster), committed_offsets(cluster, "reconcile")
    with ledger.reading() as (connection, head):
        require_not_behind(head.outbox_end, cursor)
        starts = unknown_to_ledger(connection, cluster)
    with Reader(cluster) as reader, closing(reader.read(starts, starts | committed)) as missed:
        if next(missed, None) is not None:
            raise Restored("commands have been read that it does not hold")


def _progress(connection: Connection, topic_id: str) -> dict[int, int]:
    query = select(*progress.c["partition", "next_offset"]).where(progress.c.topic_id == topic_id)
    return dict(connection.execute(query).all())
