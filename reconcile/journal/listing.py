"""The outcomes behind any of the overview's counts. Both select by a `Slice`, so they cannot disagree."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, Table, func, select, tuple_

from fivegate.reconcile.journal.journal import Journal, of_tenants
from fivegate.schemas.values import JsonObject, format_time, parse_time
from fivegate.store.database.connection import as_object
from fivegate.store.database.journal_schema import outcomes

_LISTED = (
    "record",
    "at",
    "attempt",
    "intent",
    "outcome",
    "reason",
    "receipt_id",
    "contract",
    "release",
    "tenant",
)


@dataclass(frozen=True)
class Slice:
    # None stands for all.
    tenants: Collection[str] | None = None
    # By the name of a filter. "" stands for records that have no such label.
    labels: Mapping[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None

    def of(self, table: Table, time: str) -> Iterator[ColumnElement[bool]]:
        yield of_tenants(table, self.tenants)
        for name, value in self.labels.items():
            yield table.c[name] == value if value else func.coalesce(table.c[name], "") == ""
        if self.since:
            yield table.c[time] >= self.since
        if self.until:
            yield table.c[time] < self.until


@dataclass(frozen=True)
class Cause:
    """Each that is given must hold. `reason` is the first, under which a record counts."""

    outcomes: Collection[str] = ()
    gates: Collection[str] = ()
    reason: str = ""
    field: str = ""

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.outcomes:
            yield outcomes.c.outcome.in_(self.outcomes)
        if self.gates:
            yield outcomes.c.gate.in_(self.gates)
        if self.reason:
            yield outcomes.c.reason == self.reason
        if self.field:
            # SQLite's LIKE would ignore the letters' case.
            yield func.replace(outcomes.c.fields, f"\n{self.field}\n", "") != outcomes.c.fields


class Position(NamedTuple):
    """Where a page of the journal ended. Records that come or go meanwhile do not move it."""

    at: datetime
    record: str

    def __str__(self) -> str:
        return f"{format_time(self.at)}_{self.record}"

    @classmethod
    def parse(cls, text: str) -> Self:
        time, _, record = text.partition("_")
        return cls(parse_time(time), record)


def listed(
    journal: Journal, within: Slice, cause: Cause, most: int, after: Position | None = None
) -> tuple[list[JsonObject], Position | None]:
    """Newest first, and where to go on if there are more."""
    place = outcomes.c["at", "record"]
    query = select(*outcomes.c[*_LISTED]).where(*within.of(outcomes, "at"), *cause.conditions())
    if after:
        query = query.where(tuple_(*place) < after)
    with journal.database.transaction() as connection:
        rows = connection.execute(query.order_by(*(each.desc() for each in place)).limit(most + 2)).all()
    places = [Position(row.at, row.record) for row in rows]
    # A record's two outcomes can share their time, and so their position.
    end = most + (places[most - 1 : most] == places[most : most + 1])
    return [as_object(row) for row in rows[:end]], places[end - 1] if len(rows) > end else None
