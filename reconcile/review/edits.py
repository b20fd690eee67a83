"""Edits and the requests that they replace. Only a person's own edit counts, as in the ledger."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, select

from fivegate.reconcile.ledger.entries import personal_hold
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.request import Request
from fivegate.schemas.records.submission import action_key
from fivegate.schemas.values import JsonObject
from fivegate.store.database.console_schema import request_keys
from fivegate.store.database.schema import holds, intents, requests

_MOST_EDITS = 20


def superseded(ledger: Ledger, asked: Collection[Request]) -> set[str]:
    """The ids of those whose intent an edit has replaced, under their contract or earlier in its chain."""
    closures = {request.id: _closures(request) for request in asked}
    query = select(holds.c.name).where(holds.c.name.in_(set().union(*closures.values())))
    with ledger.reading() as (connection, _):
        closed = set(connection.scalars(query))
    return {id for id, names in closures.items() if names & closed}


def links(ledger: Ledger, request: Request) -> JsonObject:
    """The intent that it `replaces`, and its own `edits`: each with its latest request, if it had one."""
    earlier = request.record.envelope.supersedes
    editors = select(intents.c.intent).join(holds).where(holds.c.name.in_(_closures(request)))
    with ledger.reading() as (connection, _):
        edits: dict[str, str | None] = dict.fromkeys(connection.scalars(editors))
        edits |= _latest(connection, request, request_keys.c.replaces.in_(_keys(request)))
        replaces = None
        if earlier:
            key = action_key(request.tenant, request.contract, earlier)
            its_own = _latest(connection, request, request_keys.c.action_key == key)
            replaces = {"intent": earlier, "request": its_own.get(earlier)}
    return {
        "replaces": replaces,
        "edits": [{"intent": intent, "request": id} for intent, id in edits.items()],
    }


def _latest(connection: Connection, request: Request, condition: ColumnElement[bool]) -> dict[str, str]:
    """Requests' ids, by intent."""
    query = select(*requests.c["intent", "id"]).join(request_keys)
    query = query.where(condition, requests.c.person.is_not_distinct_from(request.person))
    rows = connection.execute(query.order_by(requests.c.requested_at.desc()).limit(_MOST_EDITS)).all()
    return {row.intent: row.id for row in reversed(rows)}


def _keys(request: Request) -> list[str]:
    return [key for key in (request.action_key, request.follows) if key]


def _closures(request: Request) -> set[str]:
    return {personal_hold("closed", key, request.person) for key in _keys(request)}
