"""People's decisions and statements, the links of chains and the holders of keys, as rows for the gates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, exists, select

from fivegate.schemas.records.own_tables import DECISIONS, FOLLOW_UPS, HOLDERS, STATEMENTS
from fivegate.schemas.records.rows import Row, RowKey, Rows
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import decisions, effects, intents, requests

_IS_SPENT = exists().where(
    intents.c.action_key == requests.c.review_key,
    effects.c.id == intents.c.id,
    effects.c.state == "void",
    effects.c.sends > 0,
    effects.c.settled_at >= decisions.c.decided_at,
)
_QUESTIONS = (
    select(
        requests.c.id.label("request"),
        *requests.c["review_key", "origin", "command_digest", "round", "requested_at"],
        *decisions.c["approved", "decided_at", "expires_at"],
        _IS_SPENT.label("is_spent"),
    )
    .outerjoin_from(requests, decisions)
    .where(requests.c.kind == "confirm")
)


class OwnRows:
    """Only reads. A project whose database has never been made has no such rows."""

    def __init__(self, url: str, root: Path) -> None:
        self._database = Database(url, root)
        self._exists = False

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        """The keys are all of one table. They are digests that cover the tenant."""
        wanted = {str(key.key[0]): key for key in keys}
        self._exists = self._exists or self._database.revision() > 0
        if not (wanted and self._exists):
            return {}
        read = _READERS[next(iter(wanted.values())).table]
        with self._database.transaction() as connection:
            return {wanted[name]: row for name, row in read(connection, list(wanted)).items()}

    def close(self) -> None:
        self._database.close()


def _decisions(connection: Connection, review_keys: list[str]) -> dict[str, Row]:
    asked = requests.c["review_key", "origin", "command_digest", "round", "reasons", "actor", "person"]
    query = (
        select(*asked, decisions)
        .join_from(requests, decisions)
        .where(requests.c.review_key.in_(review_keys), requests.c.kind.in_(("review", "asset")))
    )
    found: dict[str, Row] = {}
    for row in connection.execute(query):
        decision: dict[str, Any] = row._asdict()
        decision["codes"] = [reason["code"] for reason in decision.pop("reasons")]
        found.setdefault(decision.pop("review_key"), {}).setdefault("decisions", []).append(decision)
    for row in connection.execute(_QUESTIONS.where(requests.c.review_key.in_(review_keys))):
        found.setdefault(row.review_key, {}).setdefault("confirmations", []).append(row._asdict())
    return found


def _holders(connection: Connection, action_keys: list[str]) -> dict[str, Row]:
    names = ("attempt", "origin", "person", "proposal_digest", "tool")
    query = (
        select(*intents.c["action_key", *names], *effects.c["state", "system", "receipt"])
        .join_from(intents, effects)
        .where(intents.c.action_key.in_(action_keys), effects.c.state != "void")
    )
    return {
        row.action_key: {name: getattr(row, name) for name in names}
        | {"receipt": {"system": row.system, **(row.receipt or {})} if row.state == "confirmed" else None}
        for row in connection.execute(query)
    }


def _statements(connection: Connection, digests: list[str]) -> dict[str, Row]:
    query = (
        select(requests.c.review_key, *decisions.c["request", "reviewer", "decided_at", "supplied"])
        .join_from(requests, decisions)
        .where(requests.c.review_key.in_(digests), decisions.c.supplied.is_not(None))
    )
    return {
        digest: {"request": request, "reviewer": reviewer, "decided_at": decided_at, "values": values}
        for digest, request, reviewer, decided_at, values in connection.execute(query)
    }


def _follow_ups(connection: Connection, action_keys: list[str]) -> dict[str, Row]:
    query = (
        select(intents.c.action_key, effects.c.follow_up)
        .join_from(intents, effects)
        .where(intents.c.action_key.in_(action_keys), effects.c.follow_up.is_not(None))
    )
    return {key: {"digest": digest} for key, digest in connection.execute(query)}


_READERS = {DECISIONS: _decisions, STATEMENTS: _statements, FOLLOW_UPS: _follow_ups, HOLDERS: _holders}
