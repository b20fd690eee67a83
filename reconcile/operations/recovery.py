"""After a restore: learn from Kafka what the ledger has forgotten, and doubt what may have been sent."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import orjson
from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec
from sqlalchemy import delete, select

from fivegate.reconcile.erasures.topic import ErasureTopic
from fivegate.reconcile.intake import (
    forget_places_in_other_topics,
    is_command,
    note_place,
    note_progress,
    reserve_in_order,
    unknown_to_ledger,
)
from fivegate.reconcile.ledger.closing import confirm, void
from fivegate.reconcile.ledger.entries import Command, Effect, identity
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.reserving import Reservation, enter
from fivegate.reconcile.ledger.states import TRANSITIONS
from fivegate.reconcile.ledger.system import CONTESTED, longest_call
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.reconcile.operations.unsent import Unsent
from fivegate.reconcile.relay import read_cursor
from fivegate.reconcile.review import reviews
from fivegate.schemas.batches import batched
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import Record
from fivegate.schemas.settings.systems import SystemSettings
from fivegate.schemas.values import JsonObject
from fivegate.store.database import schema
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import COMMANDS, Cluster
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of

_CLOCK_SKEW = timedelta(hours=1)
_CHUNK = 200
_SENT = ("accepted", "indeterminate_effect")


def recover(ledger: Ledger, cluster: Cluster, operator: str) -> Counter[str]:
    """Returns how many effects it left in each state. If it is cut short, it can be run again."""
    if cluster.members("reconcile"):
        raise SetupError("a reconciler is running; stop them all, and wait for their group to notice")
    ErasureTopic(cluster, ledger.database).catch_up()
    topic_id = cluster.topic_id(COMMANDS)
    with ledger.database.transaction() as connection:
        # Nothing else may use the ledger until the last turn below.
        connection.execute(schema.head.update().values(restored=True))
        written_at = connection.scalar(select(schema.head.c.written_at))
        starts = unknown_to_ledger(connection, cluster)
        forget_places_in_other_topics(connection, topic_id)
        open_ids = connection.scalars(
            select(schema.effects.c.id).where(schema.effects.c.settled_at.is_(None))
        ).all()
    since = written_at - _CLOCK_SKEW if written_at else datetime.fromtimestamp(0, UTC)
    cursor, ends = read_cursor(cluster), cluster.offsets(starts)
    with ledger.turn(recovering=True) as turn:
        turn.connection.execute(delete(schema.outbox).where(schema.outbox.c.position <= cursor))
        is_behind = schema.head.c.outbox_end < cursor
        turn.connection.execute(schema.head.update().where(is_behind).values(outbox_end=cursor))

    with Reader(cluster) as reader:
        published = _read_outcomes(ledger, cluster, reader, since)
        recovery = Recovery(ledger, Unsent(cluster, reader, topic_id), published, operator)
        recovery.test_the_evidence(open_ids, reader.read(starts, ends))
        recovery.doubt_open_effects(open_ids)
        # What may have been sent comes first, and so keeps its entity and its budget from what was not.
        recovery.reenter(reader.read(starts, ends))
        recovery.reserve_the_rest(reader.read(starts, ends), topic_id)
    with ledger.database.transaction() as connection:
        connection.execute(schema.head.update().values(restored=False))
    return Counter(recovery.states.values())


class Recovery:
    """`published` is what Kafka has been told, by the ledger's ids."""

    def __init__(
        self, ledger: Ledger, unsent: Unsent, published: dict[str, JsonObject], operator: str
    ) -> None:
        self._turn = partial(ledger.turn, recovering=True)
        self._unsent, self._published, self._operator = unsent, published, operator
        self.states: dict[str, str] = {}

    def test_the_evidence(self, open_ids: Sequence[str], messages: Iterable[Message]) -> None:
        unsent = self._unsent
        sent = {id for id, told in self._published.items() if told["outcome"] in _SENT}
        for ids in batched(sent.intersection(open_ids), _CHUNK):
            with self._turn() as turn:
                unsent.is_trusted &= not any(map(unsent.has_effect, turn.find(ids).values()))
        for record, message in _commands(messages):
            unsent.is_trusted &= not (unsent.has_command(record, message) and identity(record) in sent)

    def doubt_open_effects(self, open_ids: Sequence[str]) -> None:
        for ids in batched(open_ids, _CHUNK):
            with self._turn() as turn:
                for effect in turn.find(ids).values():
                    if effect.id in self._published or not self._unsent.has_effect(effect):
                        self._doubt(turn, effect, effect.intent.reserved_at)

    def reenter(self, messages: Iterable[Message]) -> None:
        """Those that may have been sent, and those that have had their outcome."""
        known = (
            (Command.of(record), message)
            for record, message in _commands(messages)
            if identity(record) in self._published or not self._unsent.has_command(record, message)
        )
        for chunk in batched(known, _CHUNK):
            by_id = {command.intent.id: message for command, message in reversed(chunk)}
            with self._turn() as turn:
                for effect in enter(turn, [command for command, _ in chunk]):
                    note_place(effect, by_id[effect.id])
                    self._reenter(turn, effect, _time_of(by_id[effect.id]))

    def reserve_the_rest(self, messages: Iterable[Message], topic_id: str) -> None:
        """As far as the group has read. A reconciler goes on from there."""
        committed = self._unsent.committed
        read = (it for it in messages if offset_of(it) < committed.get(partition_of(it).number, 0))
        for chunk in batched(read, _CHUNK):
            commands = [(Command.of(record), message) for record, message in _commands(chunk)]
            with self._turn() as turn:
                self.states |= {each.id: each.state for each in reserve_in_order(turn, commands)}
                note_progress(turn, topic_id, {partition_of(it): offset_of(it) + 1 for it in chunk})

    def _reenter(self, turn: LedgerTurn, effect: Effect, written_at: datetime) -> None:
        """It may have been sent, so neither a budget nor an edit may turn it away now."""
        reservation, published = Reservation(turn, effect), self._published.get(effect.id)
        if published and published["outcome"] not in _SENT:
            void(turn, effect, "turned_away", None, operator=self._operator)
        elif repeat := reservation.repeat():
            void(turn, effect, "turned_away", None if published else repeat, operator=self._operator)
        else:
            # But one of the two may have been turned away, with its outcome lost, and nobody knows which.
            contested = [effect, *reservation.rivals()] if reservation.objection() else []
            reservation.take()
            self._doubt(turn, effect, written_at)
            for each in contested:
                if each.state == "ready":
                    self._doubt(turn, each, each.intent.reserved_at)
                if each.state == "unknown" and not each.receipt:
                    each.cause = CONTESTED
        self.states[effect.id] = effect.state

    def _doubt(self, turn: LedgerTurn, effect: Effect, written_at: datetime) -> None:
        """`written_at` is a time before which it cannot have been sent."""
        operator, published = self._operator, self._published.get(effect.id, {})
        if "restored" in TRANSITIONS[effect.state]:
            effect.sent_at = effect.sent_at or (written_at if effect.state == "ready" else None)
            turn.move(effect, "restored", operator=operator)
            effect.cause = effect.cause if effect.receipt else "restored"
        if effect.state == "unknown":
            # A call may have been granted up to the moment at which the reconcilers stopped.
            settings = turn.settings.systems.get(effect.system) or SystemSettings(adapter="")
            effect.due_at, effect.asked, effect.ended_at = turn.now, False, turn.now + longest_call(settings)
        if published.get("outcome") == "indeterminate_effect":
            effect.reported = True
        elif published.get("outcome") == "accepted":
            effect.receipt = {name: published["receipt"][name] for name in ("id", "details", "usage")}
            effect.receipt_id = effect.receipt["id"]
            confirm(turn, effect, "operator_confirmed", by="recovery", publish=False, operator=operator)
        elif published:
            void(turn, effect, "operator_voided", None, operator=operator)
        self.states[effect.id] = effect.state


def commands_among(values: Iterable[bytes | None]) -> list[Record]:
    """The reconciler answers anything else on `commands` by itself, and the ledger never hears of it."""
    return [record for record in map(wire.decode_if_ours, values) if record and is_command(record)]


def settlements_among(values: Iterable[bytes]) -> Iterator[tuple[str, JsonObject]]:
    """By the ledger's ids. A gate's outcome, or a stranger's record, says nothing of the ledger."""
    for value in values:
        with suppress(orjson.JSONDecodeError):
            match orjson.loads(value):
                case {"ledger": {"id": str(id)}, "outcome": outcome, "receipt": receipt}:
                    yield id, {"outcome": outcome, "receipt": receipt}


def _read_outcomes(
    ledger: Ledger, cluster: Cluster, reader: Reader, since: datetime
) -> dict[str, JsonObject]:
    """What the ledger has told the world, by its own ids. Requests for review are queued again on the way."""
    partitions = cluster.partitions(OUTCOMES)
    firsts = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(since)))
    starts = {partition: first for partition, first in firsts.items() if first >= 0}
    published: dict[str, JsonObject] = {}
    for chunk in batched(reader.read(starts, cluster.offsets(partitions)), _CHUNK):
        for id, told in settlements_among(map(cluster.outcomes.to_json, chunk)):
            if id not in published or told["outcome"] != "indeterminate_effect":
                published[id] = told
        if asked := [
            cluster.outcomes.to_json(each)
            for each in chunk
            if each.topic() in (cluster.name("review"), cluster.name("abstained"))
        ]:
            with ledger.turn(recovering=True) as turn:
                reviews.enqueue(turn, asked)
    return published


def _commands(messages: Iterable[Message]) -> Iterator[tuple[Record, Message]]:
    return ((record, message) for message in messages for record in commands_among([message.value()]))


def _time_of(message: Message) -> datetime:
    return wire.from_milliseconds(max(message.timestamp()[1], 0))
