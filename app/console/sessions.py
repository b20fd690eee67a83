"""A session is a signed cookie and a row. Without the row, on any replica, the cookie is worth nothing."""

import secrets

from sqlalchemy import delete, insert, select, update

from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.values import JsonObject
from fivegate.store.database.console_schema import sessions


def begin(ledger: Ledger, cookie: JsonObject, identity: JsonObject) -> None:
    end(ledger, cookie)
    id, expires_at = secrets.token_urlsafe(32), ledger.clock() + ledger.settings.console.session
    with ledger.database.transaction() as connection:
        connection.execute(insert(sessions).values(id=id, expires_at=expires_at))
    cookie.update(identity, id=id, csrf=secrets.token_urlsafe(32))


def is_live(ledger: Ledger, cookie: JsonObject) -> bool:
    if "id" not in cookie:
        return False
    query = select(sessions.c.id).where(sessions.c.id == cookie["id"], sessions.c.expires_at > ledger.clock())
    with ledger.database.transaction() as connection:
        return connection.scalar(query) is not None


def end(ledger: Ledger, cookie: JsonObject) -> None:
    with ledger.database.transaction() as connection:
        connection.execute(delete(sessions).where(sessions.c.id == cookie.get("id", "")))
    cookie.clear()


def prune(ledger: Ledger) -> None:
    with ledger.database.transaction() as connection:
        connection.execute(delete(sessions).where(sessions.c.expires_at <= ledger.clock()))


def keep_draft(ledger: Ledger, cookie: JsonObject, request: str, draft: JsonObject | None) -> None:
    """So that a form is answered by a redirect, which Back can return to, with no value in the address."""
    change = update(sessions).where(sessions.c.id == cookie["id"])
    with ledger.database.transaction() as connection:
        connection.execute(change.values(request=draft and request, draft=draft))


def draft_of(ledger: Ledger, cookie: JsonObject, request: str) -> JsonObject:
    query = select(sessions.c.draft).where(sessions.c.id == cookie["id"], sessions.c.request == request)
    with ledger.database.transaction() as connection:
        return connection.scalar(query) or {}
