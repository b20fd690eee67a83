"""After a database has been restored: learn from Kafka what it has forgotten, and doubt the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice

import orjson
from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec
from sqlalchemy import delete, select

from fivegate.reconcile.intake import is_command, note_progress, unknown_to_ledger
from fivegate.reconcile.ledger.closing import confirm, void
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.reserving import Reservation, enter
from fivegate.reconcile.ledger.states import TRANSITIONS
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.reconcile.relay import read_cursor
from fivegate.reconcile.review import reviews
from fivegate.schemas.batches import batched
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import BATCH_RECORDS, Record
from fivegate.schemas.values import JsonObject
from fivegate.store.database import schema
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import COMMANDS, Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of

_CLOCK_SKEW = timedelta(hours=1)
_CHUNK = 200


def recover(ledger: Ledger, cluster: Cluster, operator: str) -> Counter[str]:
    """Returns how many effects it left in each state. If it is cut short, it can be run again."""
    if cluster.members("reconcile"):
        raise SetupError("a reconciler is running; stop them all, and wait for their group to notice")
    with ledger.database.transaction() as connection:
        # Nothing else may use the ledger until the last turn below.
        connection.execute(schema.head.update().values(restored=True))
        written_at = connection.scalar(select(schema.head.c.written_at))
        starts = unknown_to_ledger(connection, cluster)
        open_ids = connection.scalars(
            select(schema.effects.c.id).where(schema.effects.c.settled_at.is_(None))
        ).all()
    since = written_at - _CLOCK_SKEW if written_at else datetime.fromtimestamp(0, UTC)
    cursor, topic_id = read_cursor(cluster), cluster.topic_id(COMMANDS)
    with ledger.turn(recovering=True) as turn:
        turn.connection.execute(delete(schema.outbox).where(schema.outbox.c.position <= cursor))
        turn.outbox_end = max(turn.outbox_end, cursor)

    states: Counter[str] = Counter()
    with Reader(cluster) as reader:
        published = _read_outcomes(ledger, cluster, reader, since)
        for ids in batched(open_ids, _CHUNK):
            with ledger.turn(recovering=True) as turn:
                for effect in turn.find(ids).values():
                    states[_doubt(turn, effect, published.get(effect.id), operator)] += 1
        for chunk in batched(_possibly_read(cluster, reader, starts), _CHUNK):
            records = commands_among(each.value() for each in chunk)
            with ledger.turn(recovering=True) as turn:
                for effect in enter(turn, records):
                    states[_reenter(turn, effect, published.get(effect.id), operator)] += 1
                note_progress(
                    turn.connection, topic_id, {partition_of(each): offset_of(each) + 1 for each in chunk}
                )
    with ledger.database.transaction() as connection:
        connection.execute(schema.head.update().values(restored=False))
    return states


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


def _possibly_read(cluster: Cluster, reader: Reader, starts: dict[Partition, int]) -> Iterator[Message]:
    """Up to the group's offsets, and one batch more, which may have been stored but not committed."""
    ends, committed = cluster.offsets(starts), committed_offsets(cluster, "reconcile")
    for partition, start in starts.items():
        middle = max(start, committed.get(partition, start))
        yield from reader.read({partition: start}, {partition: middle})
        with closing(reader.read({partition: middle}, ends)) as beyond:
            yield from islice(beyond, BATCH_RECORDS)


def _reenter(turn: LedgerTurn, effect: Effect, published: JsonObject | None, operator: str) -> str:
    """It may have been sent, so neither a budget nor an edit may turn it away now."""
    reservation = Reservation(turn, effect)
    if published and published["outcome"] not in ("accepted", "indeterminate_effect"):
        void(turn, effect, "turned_away", None, operator=operator)
    elif repeat := reservation.repeat():
        void(turn, effect, "turned_away", None if published else repeat, operator=operator)
    else:
        reservation.take()
        _doubt(turn, effect, published, operator)
    return effect.state


def _doubt(turn: LedgerTurn, effect: Effect, published: JsonObject | None, operator: str) -> str:
    if "restored" in TRANSITIONS[effect.state]:
        turn.move(effect, "restored", operator=operator)
        effect.due_at, effect.asked = turn.now, False
    if published is None:
        return effect.state
    if published["outcome"] == "indeterminate_effect":
        effect.reported = True
    elif published["outcome"] == "accepted":
        effect.receipt = {name: published["receipt"][name] for name in ("id", "details", "usage")}
        effect.receipt_id = effect.receipt["id"]
        confirm(turn, effect, "operator_confirmed", by="recovery", publish=False, operator=operator)
    else:
        void(turn, effect, "operator_voided", None, operator=operator)
    return effect.state
