"""The reconciler's two stages of the loop. What they store is the same however often a batch comes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec
from sqlalchemy import Connection, select, text, update

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import Pipeline
from fivegate.reconcile.horizon import Horizon
from fivegate.reconcile.ledger.entries import Command, Effect
from fivegate.reconcile.ledger.ledger import Ledger, Restored
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.reconcile.relay import Relay, read_cursor, require_not_behind
from fivegate.reconcile.review import reviews
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import Record
from fivegate.store.database.schema import effects, progress
from fivegate.store.database.script import Step
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.kafka.cluster import COMMANDS, Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.stages.gates import GateStage

_ADVANCE = text(
    f"INSERT INTO {progress.name} (topic_id, partition, next_offset) VALUES (:topic_id, :number, :reached)"
    " ON CONFLICT (topic_id, partition) DO UPDATE SET next_offset = excluded.next_offset"
    f" WHERE {progress.name}.next_offset < excluded.next_offset"
)


@dataclass
class CommandStage(GateStage):
    ledger: Ledger
    relay: Relay
    topic_id: str
    horizon: Horizon

    def assigned(self, partitions: Sequence[int]) -> None:
        require_up_to_date(self.ledger, self.cluster)
        topic, committed = self.cluster.name(COMMANDS), committed_offsets(self.cluster, "reconcile")
        own = {number: committed.get(Partition(topic, number), 0) for number in partitions}
        firsts = self.cluster.offsets([Partition(topic, number) for number in own], OffsetSpec.earliest())
        with self.ledger.turn() as turn:
            stored = _progress(turn.connection, self.topic_id)
            forget_places_in_other_topics(turn.connection, self.topic_id)
        for (_, number), first in firsts.items():
            if first > (reached := max(own[number], stored.get(number, 0))):
                raise self._removed(number, reached, first)
        # What retention has removed will not be read again, and so not committed.
        self.horizon.commit({number: max(own[number], first) for (_, number), first in firsts.items()})
        self.relay.leading = 0 in partitions

    def process(self, batch: Sequence[Message]) -> list[Write]:
        pipeline, writes = Pipeline(Catalog(), datetime.now(UTC)), []
        read: list[tuple[Command, Message]] = []
        for message in batch:
            records, refusals = self.decode([message], pipeline)
            read += [(Command.of(record), message) for record in records]
            writes += refusals
        self._reached = {partition_of(each): offset_of(each) + 1 for each in batch}

        def enter(turn: LedgerTurn) -> None:
            reserve_in_order(turn, read)
            note_progress(turn, self.topic_id, self._reached)

        self.ledger.briefly(enter)
        return writes

    def committed(self) -> None:
        reached = {partition.number: offset for partition, offset in self._reached.items()}
        self.horizon.commit({**self.horizon.committed, **reached})

    def _removed(self, number: int, reached: int, first: int) -> SetupError:
        group, topic = self.cluster.name("reconcile"), self.cluster.name(COMMANDS)
        return SetupError(
            f"the group {group} has lost its place in {topic} (retention removed offsets {reached} to "
            f"{first - 1} of partition {number} unread). Any command among them was never sent, and has no "
            f"outcome. To go on without them: kafka-consumer-groups.sh --group {group} --topic {topic} "
            "--reset-offsets --execute --to-earliest"
        )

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


def reserve_in_order(turn: LedgerTurn, read: Sequence[tuple[Command, Message]]) -> list[Effect]:
    """Each new effect notes where it was read, and is due a moment before the next, so horizons creep."""
    messages = {command.intent.id: message for command, message in reversed(read)}
    new = reserve(turn, [command for command, _ in read])
    for later, effect in enumerate(reversed(new)):
        note_place(effect, messages[effect.id])
        # One that stands in an entity's line is not due yet.
        if effect.due_at == turn.now:
            effect.due_at = turn.now - timedelta(microseconds=later)
    return new


def note_place(effect: Effect, message: Message) -> None:
    effect.read_partition, effect.read_offset = partition_of(message).number, offset_of(message)


def note_progress(turn: LedgerTurn, topic_id: str, next_offsets: dict[Partition, int]) -> None:
    for (_, number), offset in next_offsets.items():
        turn.last_steps.append(Step(_ADVANCE, {"topic_id": topic_id, "number": number, "reached": offset}))


def forget_places_in_other_topics(connection: Connection, topic_id: str) -> None:
    """If nothing has been read of this topic, any command that waits came from an earlier one of its name."""
    if not _progress(connection, topic_id):
        connection.execute(update(effects).where(effects.c.due_at.is_not(None)).values(read_partition=None))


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
