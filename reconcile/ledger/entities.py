"""The commands that change one entity stand in a line, and go out one at a time.

The next becomes due in the turn that settles the one before, so it is judged again on what that one left.
"""

from datetime import UTC, datetime

import orjson
from sqlalchemy import BigInteger, Select, Text, bindparam, column, func, literal_column, select

from fivegate.reconcile.ledger.closing import outcome_of, void
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.lock import Lock, insisting, premises
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.store.database.schema import effects
from fivegate.store.database.script import Step

# For one that waits its turn. Were it told by `place` alone, each sweep would have to read every line.
NOT_DUE = datetime(9000, 1, 1, tzinfo=UTC)
_LAST_PLACE = 2**63 - 1
_UNSETTLED = "an earlier command for the same entity may have taken effect, and is not yet settled"

_LINE = effects.alias("line").c
_HEADS = select(
    select(_LINE.id)
    .where(_LINE.entity == effects.c.entity, _LINE.entity.is_not(None), _LINE.settled_at.is_(None))
    .order_by(_LINE.place)
    .limit(1)
    .scalar_subquery()
).where(effects.c.id.in_(bindparam("ids", expanding=True)))


def join(turn: LedgerTurn, effect: Effect, entity: str) -> None:
    effect.entity, effect.due_at = entity, NOT_DUE
    effect.place = turn.next_place()


def move_on(turn: LedgerTurn, lock: Lock) -> None:
    """For the end of a turn, once its changes have been written."""
    ids = lock.connection.scalars(_HEADS, {"ids": [*turn.stirred.values()]})
    heads = turn.find([*filter(None, ids)]).values()
    lines = {entity: {"entity": entity, "id": None, "place": _LAST_PLACE} for entity in turn.stirred}
    lines |= {it.entity: {"entity": it.entity, "id": it.id, "place": it.place} for it in heads if it.entity}
    lock.presume(Step(_GUARD, {"premises": orjson.dumps([*lines.values()]).decode()}))
    for head in heads:
        if head.place:
            head.due_at, head.place = head.due_at and turn.now, 0
        if head.attention and head.state != "ready":
            line = effects.c.entity == head.entity, effects.c.settled_at.is_(None)
            for each in turn.where(*line, effects.c.due_at == NOT_DUE):
                outcome = outcome_of(turn, each, "rejected_effect", "entity_unsettled", _UNSETTLED)
                void(turn, each, "withdrawn", outcome, behind=head.id)


def _guard() -> Select[int]:
    """It fails unless each line still has its head, or none, and nothing else stands that far up."""
    given = premises(column("entity", Text), column("id", Text), column("place", BigInteger))
    # With the bound on `place` alone, PostgreSQL may read the whole table for each line.
    first_two = (
        select(_LINE.id, _LINE.place)
        .where(_LINE.entity == given.entity, _LINE.settled_at.is_(None))
        .order_by(_LINE.place)
        .limit(literal_column("2"))
        .correlate_except(_LINE.id.table)
        .subquery()
    ).c
    foremost = select(func.string_agg(first_two.id, literal_column("' '"))).where(
        first_two.place <= given.place
    )
    return select(insisting(func.bool_and(foremost.scalar_subquery().is_not_distinct_from(given.id))))


_GUARD = _guard()
