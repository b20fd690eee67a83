"""The commands that change one entity stand in a line, and go out one at a time.

The next becomes due in the turn that settles the one before, so it is judged again on what that one left.
"""

from datetime import UTC, datetime

from sqlalchemy import bindparam, select

from fivegate.reconcile.ledger.closing import outcome_of, void
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.store.database.schema import effects

# For one that waits its turn. Were it told by `place` alone, each sweep would have to read every line.
NOT_DUE = datetime(9000, 1, 1, tzinfo=UTC)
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


def move_on(turn: LedgerTurn) -> None:
    """For the end of a turn, once its changes have been flushed."""
    ids = turn.connection.scalars(_HEADS, {"ids": [*turn.stirred.values()]})
    for head in turn.find([*filter(None, ids)]).values():
        if head.place:
            head.due_at, head.place = head.due_at and turn.now, 0
        if head.attention and head.state != "ready":
            line = effects.c.entity == head.entity, effects.c.settled_at.is_(None)
            for each in turn.where(*line, effects.c.due_at == NOT_DUE):
                outcome = outcome_of(turn, each, "rejected_effect", "entity_unsettled", _UNSETTLED)
                void(turn, each, "withdrawn", outcome, behind=head.id)
