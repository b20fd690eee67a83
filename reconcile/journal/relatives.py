"""Which of the journal's records belong in one trace."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, and_, or_, select

from fivegate.reconcile.journal.journal import OUTCOME_NAMES, of_tenants
from fivegate.reconcile.review.attempts import IS_ACCEPTED
from fivegate.schemas.records.record import record_id
from fivegate.store.database.journal_schema import outcomes, submissions

_NAMES = {submissions: ("record", "attempt", "intent"), outcomes: OUTCOME_NAMES}


def of(
    connection: Connection,
    name: str,
    intents: set[tuple[str | None, str]],
    tenants: Collection[str] | None,
    most: int,
) -> list[str]:
    """Any that was accepted, and then the newest first. There may be more than `most`.

    Records belong together by their intent. With none, a record has only its replays, and any producer can
    claim to be one, so the bytes must be the same too.
    """
    found: dict[str, Row[Any]] = {}

    def gather(table: Table, *conditions: ColumnElement[bool]) -> Sequence[Row[Any]]:
        query = select(*table.c["record", "at", "tenant", "intent", "digest", "origin", "replay_of"])
        # Unordered, or PostgreSQL may walk the index of times in search of a rare name.
        query = query.where(*conditions, of_tenants(table, tenants)).limit(most + 1)
        rows = connection.execute(query).all()
        found.update((row.record, row) for row in rows)
        return rows

    for table, names in _NAMES.items():
        gather(table, or_(*(table.c[each] == name for each in names)))
    intents = intents | {(row.tenant, row.intent) for row in found.values() if row.intent}
    seen: set[str] = set()
    while len(found) <= most and (
        loose := [it for it in found.values() if not (it.intent or it.record in seen)]
    ):
        seen.update(row.record for row in loose)
        gather(outcomes, or_(*map(_linked_to, loose)))
    accepted: set[str] = set()
    if intents:
        gather(submissions, _of_intents(submissions, intents))
        gather(outcomes, _of_intents(outcomes, intents))
        accepted = {row.record for row in gather(outcomes, _of_intents(outcomes, intents), IS_ACCEPTED)}
    return sorted(found, key=lambda it: (it == name, it in accepted, found[it].at), reverse=True)


def _linked_to(row: Row[Any]) -> ColumnElement[bool]:
    is_replay = and_(outcomes.c.digest == row.digest, outcomes.c.replay_of == row.origin)
    is_original = outcomes.c.record == record_id(row.replay_of or "", row.digest)
    return and_(outcomes.c.tenant == row.tenant, is_replay | is_original)


def _of_intents(table: Table, intents: set[tuple[str | None, str]]) -> ColumnElement[bool]:
    return or_(*(and_(table.c.tenant == tenant, table.c.intent == intent) for tenant, intent in intents))
