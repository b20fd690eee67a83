"""What has become of a request's intent: through its own decision, or through another attempt.

The ledger knows of effects. Only the journal knows of other outcomes, and a project may have none.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, Row, Select, select

from fivegate.reconcile.ledger.entries import ENTRIES, Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.request import Request, asked_by
from fivegate.schemas.values import JsonObject
from fivegate.store.database.connection import Database
from fivegate.store.database.journal_schema import outcomes
from fivegate.store.database.schema import effects, history, intents
from fivegate.streams.encodings import wire

# The empty string keeps SQLite off the index of outcomes, by which it would read all that were accepted.
IS_ACCEPTED: ColumnElement[bool] = outcomes.c.outcome + "" == "accepted"


class Holder(NamedTuple):
    """The attempt that has an intent's key in the ledger."""

    attempt: str
    state: str
    system: str
    receipt_id: str | None

    @property
    def receipt(self) -> str:
        return f"{self.system} {self.receipt_id or '(it gave no id)'}"


def holder(connection: Connection, request: Request) -> Holder | None:
    query = _of_keys(
        [request.action_key or ""], intents.c.attempt, *effects.c["state", "system", "receipt_id"]
    )
    row = connection.execute(query.where(effects.c.state != "void")).first()
    return None if row is None else Holder(*row)


def carried_out(ledger: Ledger, journal: Database | None, asked: Sequence[Row[Any, Any, Any]]) -> list[str]:
    """Each row has `request`, `requested_at` and `action_key`. Returns the requests that are done."""
    if not (keys := {row.action_key for row in asked}):
        return []
    with ledger.reading() as (connection, _):
        query = _of_keys(keys, intents.c.action_key).where(effects.c.state + "" == "confirmed")
        confirmed = set(connection.scalars(query))
    accepted = {row.action_key: row.at for row in _accepted(journal, keys - confirmed)}
    return [
        row.request
        for row in asked
        if row.action_key in confirmed or _still_held(ledger, accepted.get(row.action_key), row.requested_at)
    ]


def other_attempt(ledger: Ledger, journal: Database | None, request: Request) -> JsonObject | None:
    """The attempt that has carried out the intent, or is doing so."""
    with ledger.reading() as (connection, _):
        if it := holder(connection, request):
            is_done = it.state == "confirmed"
            receipt = {"system": it.system, "id": it.receipt_id} if is_done else None
            return {"attempt": it.attempt, "done": is_done, "receipt": receipt}
    for row in _accepted(journal, [request.action_key or ""])[-1:]:
        if _still_held(ledger, row.at, request.requested_at):
            return {"attempt": row.attempt, "done": True, "receipt": None}
    return None


def sequel(ledger: Ledger, journal: Database | None, request: Request) -> JsonObject | None:
    """How the record ended that its decision sent again. Its `outcome` is None while it is in the ledger."""
    if journal is not None:
        its_own = (
            outcomes.c.digest == request.digest,
            outcomes.c.replay_of == request.origin,
            outcomes.c.tenant.is_not_distinct_from(request.tenant),
        )
        query = select(outcomes.c.value).where(*its_own).order_by(IS_ACCEPTED.desc(), outcomes.c.at.desc())
        with journal.transaction() as connection:
            value = connection.scalar(query.limit(1))
        if value is not None:
            outcome = orjson.loads(value)
            asked = asked_by(outcome) if outcome["outcome"] == "review" else None
            asks = asked and asked[0]
            return {name: outcome[name] for name in ("outcome", "reasons", "receipt")} | {"request": asks}
    query = ENTRIES.where(intents.c.action_key == (request.action_key or ""))
    with ledger.reading() as (connection, _):
        for row in connection.execute(query.order_by(intents.c.reserved_at)).all():
            if wire.decode(row.record).arrival.replay_of == request.origin:
                return outcome_in_ledger(connection, Effect.from_row(row)) | {"request": None}
    return None


def outcome_in_ledger(connection: Connection, effect: Effect) -> JsonObject:
    """For an effect whose outcome the journal has dropped, or has yet to read."""
    outcome, codes, receipt = "indeterminate_effect" if effect.reported else None, [], None
    if effect.state == "confirmed":
        outcome, receipt = "accepted", {"system": effect.system, "id": effect.receipt_id}
    elif effect.state == "void":
        query = select(history.c.detail).where(history.c.id == effect.id, history.c.state == "void")
        detail = connection.scalar(query.order_by(history.c.number).limit(1)) or {}
        outcome, codes = detail.get("outcome") or "rejected_effect", detail.get("reasons", [])
    reasons = [{"code": code, "path": "", "message": ""} for code in codes]
    return {"outcome": outcome, "reasons": reasons, "receipt": receipt}


def _of_keys(keys: Collection[str], *columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    return select(*columns).join_from(intents, effects).where(intents.c.action_key.in_(keys))


def _accepted(journal: Database | None, keys: Collection[str]) -> list[Row[Any]]:
    """Oldest first."""
    if journal is None or not keys:
        return []
    query = select(*outcomes.c["action_key", "attempt", "at"]).where(
        outcomes.c.action_key.in_(keys), IS_ACCEPTED
    )
    with journal.transaction() as connection:
        return sorted(connection.execute(query), key=lambda row: row.at)


def _still_held(ledger: Ledger, accepted_at: datetime | None, requested_at: datetime) -> bool:
    """With no system of record, an intent may be used afresh once its key has been forgotten."""
    return accepted_at is not None and requested_at - accepted_at < ledger.settings.key_window
