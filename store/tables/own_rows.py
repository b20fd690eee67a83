"""Reviewers' decisions and statements, and the links of chains, as rows for the gates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, select

from fivegate.schemas.records.own_tables import DECISIONS, FOLLOW_UPS, STATEMENTS
from fivegate.schemas.records.rows import Row, RowKey, Rows
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import decisions, effects, intents, requests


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
        .where(requests.c.review_key.in_(review_keys), requests.c.kind != "abstained")
    )
    found: dict[str, Row] = {}
    for row in connection.execute(query):
        decision: dict[str, Any] = row._asdict()
        decision["codes"] = [reason["code"] for reason in decision.pop("reasons")]
        found.setdefault(decision.pop("review_key"), {"decisions": []})["decisions"].append(decision)
    return found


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


_READERS = {DECISIONS: _decisions, STATEMENTS: _statements, FOLLOW_UPS: _follow_ups}
