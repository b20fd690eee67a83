"""What an operator or a caller asks of the ledger."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, select, union

from fivegate.reconcile.ledger.entries import ENTRIES, Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.records.standing import Standing
from fivegate.schemas.values import JsonObject
from fivegate.store.database.connection import as_object
from fivegate.store.database.schema import effects, history, intents, reservations, settlements
from fivegate.streams.encodings import wire

# A settled effect is due too, while it is watched for a call that lands late.
_UNSETTLED = effects.c.due_at.is_not(None) & effects.c.settled_at.is_(None)


def listed(ledger: Ledger, *, every_open: bool, tenants: Collection[str] | None, most: int) -> list[Effect]:
    """Those that need an operator, or all that are unsettled as well. Oldest first."""
    ids = select(effects.c.id).where(effects.c.attention.is_not(None))
    open_ids = union(ids, select(effects.c.id).where(_UNSETTLED))
    return _oldest(ledger, effects.c.id.in_(open_ids if every_open else ids), tenants, most)


def underway(ledger: Ledger, *, tenants: Collection[str] | None, most: int) -> list[Effect]:
    """Those that are unsettled, and need no operator. Oldest first."""
    return _oldest(ledger, _UNSETTLED & effects.c.attention.is_(None), tenants, most)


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
    return {name: getattr(intent, name) for name in (*names, "reserved_at", "erased")} | {
        name: getattr(effect, name)
        for name in ("system", "state", "attention", "cause", "sends", "receipt", "settled_at")
    }


def account_of(ledger: Ledger, effect: Effect) -> JsonObject:
    """All that the ledger knows of one intent."""
    with ledger.reading() as (connection, _):
        settled = {row["budget"]: row for row in _rows(connection, settlements, effect.id)}
        budgets = [row | settled.get(row["budget"], {}) for row in _rows(connection, reservations, effect.id)]
        events = _rows(connection, history, effect.id)
    command = wire.decode(effect.intent.record).command
    return summary(effect) | {"command": command, "budgets": budgets, "history": events}


def _read(ledger: Ledger, query: Select[*tuple[Any, ...]]) -> list[Effect]:
    limited = query.order_by(intents.c.reserved_at)
    with ledger.reading() as (connection, _):
        return [Effect.from_row(row) for row in connection.execute(limited)]


def _rows(connection: Connection, table: Table, id: str) -> list[JsonObject]:
    columns = [column for column in table.c if column.name not in ("id", "number", "erased")]
    query = select(*columns).where(table.c.id == id).order_by(*table.primary_key)
    return [as_object(row) for row in connection.execute(query)]
