"""What an operator or a caller asks of the ledger, and what an operator may tell it."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, select, union

from fivegate.reconcile.ledger.closing import confirm, outcome_of, void
from fivegate.reconcile.ledger.entries import ENTRIES, Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.states import IN_FLIGHT, SETTLED
from fivegate.reconcile.review.reviews import NotAllowed, require_signature
from fivegate.schemas.records.standing import Standing
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import JsonObject
from fivegate.store.database.connection import as_object
from fivegate.store.database.schema import effects, history, intents, reservations, settlements
from fivegate.streams.encodings import wire


def listed(ledger: Ledger, *, every_open: bool, tenants: Collection[str] | None, most: int) -> list[Effect]:
    """Those that need an operator, or all that are unsettled as well. Oldest first."""
    ids = select(effects.c.id).where(effects.c.attention.is_not(None))
    open_ids = union(ids, select(effects.c.id).where(effects.c.due_at.is_not(None)))
    return _oldest(ledger, effects.c.id.in_(open_ids if every_open else ids), tenants, most)


def underway(ledger: Ledger, *, tenants: Collection[str] | None, most: int) -> list[Effect]:
    """Those that are unsettled, and need no operator. Oldest first."""
    return _oldest(ledger, effects.c.due_at.is_not(None) & effects.c.attention.is_(None), tenants, most)


def _oldest(
    ledger: Ledger, condition: ColumnElement[bool], tenants: Collection[str] | None, most: int
) -> list[Effect]:
    query = ENTRIES.where(condition)
    return _read(
        ledger, (query if tenants is None else query.where(intents.c.tenant.in_(tenants))).limit(most)
    )


def matching(ledger: Ledger, name: str) -> list[Effect]:
    """By ledger id, action key, intent or the system's own id. Oldest first."""
    ids = union(
        select(intents.c.id).where(
            (intents.c.id == name) | (intents.c.action_key == name) | (intents.c.intent == name)
        ),
        select(effects.c.id).where(effects.c.receipt_id == name),
    )
    return _read(ledger, ENTRIES.where(effects.c.id.in_(ids)))


def standing(ledger: Ledger, action_key: str) -> Standing | None:
    """The attempt that holds the key, or else the latest."""
    attempts = _read(ledger, ENTRIES.where(intents.c.action_key == action_key))
    if not attempts:
        return None
    effect = next((each for each in attempts if each.state != "void"), attempts[-1])
    receipt = effect.receipt if effect.state == "confirmed" else None
    command = wire.decode(effect.intent.record).command
    return Standing(action_key, effect.intent.attempt, effect.state, effect.system, command, receipt)


def summary(effect: Effect) -> JsonObject:
    intent = effect.intent
    names = ("id", "action_key", "attempt", "tenant", "contract", "intent", "person", "supersedes", "follows")
    return {name: getattr(intent, name) for name in (*names, "reserved_at")} | {
        name: getattr(effect, name)
        for name in ("system", "state", "attention", "sends", "receipt", "settled_at")
    }


def account_of(ledger: Ledger, effect: Effect) -> JsonObject:
    """All that the ledger knows of one intent."""
    with ledger.reading() as (connection, _):
        settled = {row["budget"]: row for row in _rows(connection, settlements, effect.id)}
        budgets = [row | settled.get(row["budget"], {}) for row in _rows(connection, reservations, effect.id)]
        events = _rows(connection, history, effect.id)
    command = wire.decode(effect.intent.record).command
    return summary(effect) | {"command": command, "budgets": budgets, "history": events}


def settle(ledger: Ledger, id: str, *, receipt_id: str | None, operator: str, reason: str) -> Effect:
    """With `receipt_id`, the operator has seen it done; with None, that it was not and never will be."""
    require_signature(operator, reason)
    if receipt_id is not None and not (0 < len(receipt_id) <= MAX_IDENTIFIER and receipt_id.isprintable()):
        raise NotAllowed(f"the system's id must be 1 to {MAX_IDENTIFIER} printable characters")
    signed: JsonObject = {"operator": operator, "reason": reason}
    with ledger.turn() as turn:
        effect = turn.find([id]).get(id)
        if effect is None:
            raise NotAllowed(f"the ledger has no effect {id}; `fivegate effects` lists them")
        if effect.attention is None:
            raise NotAllowed(f"that effect is {effect.state}, and needs no operator")
        if effect.state in IN_FLIGHT:
            raise NotAllowed("a call for that effect is out; try again once it has been answered")
        if effect.state in SETTLED:
            # Its outcome stands. The operator says what has been done about the contradiction.
            turn.note(effect, "acknowledged", **signed, receipt=receipt_id)
            effect.attention = None
        elif receipt_id is None:
            message = f"{operator} found that it did not happen: {reason}"
            outcome = outcome_of(turn, effect, "rejected_effect", "settled_by_operator", message)
            void(turn, effect, "operator_voided", outcome, **signed)
        else:
            if effect.receipt is None or effect.receipt_id not in (None, receipt_id):
                effect.receipt = {"details": {}, "usage": None}
            effect.receipt, effect.receipt_id = effect.receipt | {"id": receipt_id}, receipt_id
            confirm(turn, effect, "operator_confirmed", by="operator", **signed)
    return effect


def _read(ledger: Ledger, query: Select[*tuple[Any, ...]]) -> list[Effect]:
    limited = query.order_by(intents.c.reserved_at)
    with ledger.reading() as (connection, _):
        return [Effect.from_row(row) for row in connection.execute(limited)]


def _rows(connection: Connection, table: Table, id: str) -> list[JsonObject]:
    columns = [column for column in table.c if column.name not in ("id", "number")]
    query = select(*columns).where(table.c.id == id).order_by(*table.primary_key)
    return [as_object(row) for row in connection.execute(query)]
