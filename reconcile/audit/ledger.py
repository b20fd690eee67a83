"""Takes notes of the ledger, all as of one moment."""

from collections.abc import Iterator
from typing import Any

import orjson
from sqlalchemy import Connection, Row, Select, select

from fivegate.reconcile.audit.notes import Notes
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import (
    accounts,
    effects,
    history,
    intents,
    outbox,
    reservations,
    settlements,
)
from fivegate.streams.encodings import wire

_ROWS = 100


def note_ledger(database: Database, notes: Notes) -> None:
    with database.transaction() as connection:
        is_sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql(
            "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
        )
        notes.add("effects", _effects(connection))
        waiting = _rows(connection, select(outbox.c.value).where(outbox.c.topic.in_(OUTCOMES)))
        notes.add("outbox", ([orjson.loads(value)["ledger"]["id"]] for (value,) in waiting))
        place = "budget", "tenant", "scope", "period"
        settled = (settlements.c.id == reservations.c.id) & (settlements.c.budget == reservations.c.budget)
        charges = select(*reservations.c["id", *place, "estimate"], settlements.c.units)
        notes.add("charges", _rows(connection, charges.outerjoin_from(reservations, settlements, settled)))
        notes.add("accounts", _rows(connection, select(*accounts.c[*place, "reserved", "spent"])))


def may_have_been_sent(database: Database, action_key: str) -> bool:
    """As things stand now, and not as they were noted."""
    live = effects.c.state != "void", intents.c.action_key == action_key
    with database.transaction() as connection:
        return connection.scalar(select(effects.c.id).join_from(effects, intents).where(*live)) is not None


def _effects(connection: Connection) -> Iterator[tuple[object, ...]]:
    recovered = _recovered(connection)
    query = select(effects, *intents.c["record", "action_key", "contract", "tenant", "intent", "erased"])
    for row in _rows(connection, query.join_from(effects, intents)):
        record = wire.decode(row.record)
        yield (
            row.id,
            str(record.arrival.origin),
            row.state,
            row.due_at is not None or row.attention is not None,
            0 if row.id in recovered else row.settled_at and wire.to_milliseconds(row.settled_at),
            row.receipt_id,
            len(record.plan["charges"]) if record.plan else 0,
            *(row.system, row.action_key, row.contract, row.tenant, row.intent),
            None if row.erased else orjson.dumps(record.command),
        )


def _recovered(connection: Connection) -> set[str]:
    """Settlements that a recovery copied from Kafka. Their outcomes are older, by nobody knows how much."""
    closing = history.c.event.in_(["operator_confirmed", "operator_voided", "turned_away"])
    return {
        id
        for id, state, detail in _rows(connection, select(*history.c["id", "state", "detail"]).where(closing))
        if (detail["outcome"] is None if state == "void" else detail["by"] == "recovery")
    }


def _rows(connection: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Row[*tuple[Any, ...]]]:
    return iter(connection.execute(query.execution_options(yield_per=_ROWS)))
