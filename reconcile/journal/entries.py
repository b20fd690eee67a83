"""A record as the journal knows it: its bytes and its outcomes, of which either may be missing."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import orjson
from sqlalchemy import Connection, Row, select

from fivegate.reconcile.erasures.owners import Owner
from fivegate.reconcile.review.request import arrival_in
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.values import JsonObject, digest
from fivegate.store.database.journal_schema import outcomes, submissions

_LABELS = ("record", "origin", "digest", "attempt", "tenant", "contract", "intent", "action_key", "replay_of")
_OWNED = ("tenant", "intent", "origin", "replay_of", "digest")


@dataclass
class Entry:
    labels: JsonObject
    # When it arrived; or, with no submission, when it first had an outcome.
    at: datetime
    # Present only with the whole of the bytes.
    arrival: Arrival | None = None
    # What there is of the bytes.
    data: bytes | None = None
    outcomes: list[tuple[datetime, JsonObject]] = field(default_factory=list)
    # As in each of its rows that has lost its content.
    erased: list[JsonObject] = field(default_factory=list)
    person: str | None = None

    @property
    def owner(self) -> Owner:
        owner = Owner(person=self.person, at=self.at, **{name: self.labels[name] for name in _OWNED})
        arrival = self.arrival if self.person is None else None
        return owner.as_written(arrival.envelope or arrival.value) if arrival else owner


def read_entries(connection: Connection, records: Collection[str]) -> list[Entry]:
    """Oldest first."""
    found: dict[str, Entry] = {}
    for row in connection.execute(select(submissions).where(submissions.c.record.in_(records))):
        found[row.record] = entry = Entry(_labels(row), row.at, data=row.value, person=row.person)
        if row.erased:
            entry.data, entry.erased = None, [row.erased]
        elif digest(row.value) == row.digest:
            topic, partition, offset = row.origin.rsplit(":", 2)
            origin = Origin(topic, int(partition), int(offset))
            entry.arrival = Arrival(origin, row.at, row.value, envelope=row.envelope, bare=row.bare)
    query = select(outcomes).where(outcomes.c.record.in_(records)).order_by(outcomes.c.at)
    for row in connection.execute(query):
        entry, outcome = found.setdefault(row.record, Entry({}, row.at)), orjson.loads(row.value)
        entry.labels = _labels(row)
        entry.outcomes.append((row.at, outcome))
        entry.erased += [row.erased] if row.erased else []
        entry.person = entry.person or row.person
        arrival = arrival_in(outcome)
        entry.data = entry.data or arrival.value or None
        if outcome["submission"]["whole"]:
            entry.arrival = arrival
    return sorted(found.values(), key=lambda entry: entry.at)


def _labels(row: Row[Any]) -> JsonObject:
    return {name: getattr(row, name) for name in _LABELS}
