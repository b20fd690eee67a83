"""Sends rejected records through the gates again, each at most once, linked to its original."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress

from sqlalchemy import ColumnElement, Connection, Select, case, exists, select, tuple_

from fivegate.reconcile.erasures.coverage import Coverage
from fivegate.reconcile.journal.entries import Entry, read_entries
from fivegate.reconcile.journal.journal import Journal, of_tenants
from fivegate.reconcile.journal.listing import Position
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.queue import of_contract
from fivegate.reconcile.review.reviews import NotAllowed, require_signature, resubmit
from fivegate.schemas.batches import batched
from fivegate.schemas.records.outcome import REJECTION
from fivegate.store.database.journal_schema import outcomes
from fivegate.store.database.schema import replays

REPLAYABLE = tuple(REJECTION.values())

# Records can be large, and a turn at the ledger must be short.
_AT_ONCE = 50
_SCANNED_AT_ONCE = 500
# A replay would get round these.
_FINAL = {
    "review_denied": "a reviewer denied it",
    "tenant_not_allowed": "its topic may not speak for its tenant",
}
_OTHER = outcomes.alias()
# The empty string keeps SQLite off the index of outcomes, by which it would read all that were accepted.
_ACCEPTED = exists().where(
    _OTHER.c.outcome + "" == "accepted", _OTHER.c.tenant.is_not_distinct_from(outcomes.c.tenant)
)
# The effect gate remembers a key only for its window. With no intent, equal bytes alone prove no kinship.
_MADE_GOOD = case(
    (
        outcomes.c.action_key.is_(None),
        _ACCEPTED.where(
            _OTHER.c.digest == outcomes.c.digest,
            (_OTHER.c.attempt == outcomes.c.attempt) | (_OTHER.c.replay_of == outcomes.c.origin),
        ),
    ),
    else_=_ACCEPTED.where(_OTHER.c.action_key == outcomes.c.action_key),
).label("made_good")


@dataclass(frozen=True)
class Selection:
    since: datetime
    until: datetime
    tenants: Collection[str] | None = None
    outcome: str | None = None
    reason: str | None = None
    # `id@version`, or an id for all its versions.
    contract: str | None = None

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.outcome not in (None, *REPLAYABLE):
            raise NotAllowed(f"only rejections can be replayed: {', '.join(REPLAYABLE)}")
        yield outcomes.c.outcome.in_([self.outcome] if self.outcome else REPLAYABLE)
        yield outcomes.c.at.between(self.since, self.until)
        yield of_tenants(outcomes, self.tenants)
        if self.reason:
            yield outcomes.c.reasons.contains(f" {self.reason} ", autoescape=True)
        if self.contract:
            yield of_contract(outcomes.c.contract, self.contract)


def candidates(
    journal: Journal, ledger: Ledger, selection: Selection, after: Position | None = None
) -> Iterator[Position]:
    """Oldest first, leaving out those that have been replayed, and those whose reason is final."""
    place = outcomes.c["at", "record"]
    query = select(*place).where(*selection.conditions(), outcomes.c.reason.not_in(_FINAL))
    query = query.order_by(*place).limit(_SCANNED_AT_ONCE)
    while True:
        with journal.database.transaction() as connection:
            rows = connection.execute(query.where(tuple_(*place) > after) if after else query).all()
        if not rows:
            return
        with ledger.reading() as (connection, _):
            done = _replayed(connection, [row.record for row in rows])
        yield from (Position(*row) for row in rows if row.record not in done)
        after = Position(*rows[-1])


def send(
    journal: Journal,
    ledger: Ledger,
    records: Sequence[str],
    tenants: Collection[str] | None,
    *,
    operator: str,
    reason: str,
) -> int:
    """Returns how many were sent. Each is noted in the same turn that puts it in the outbox."""
    require_signature(operator, reason)
    sent = 0
    for chunk in rejections(journal, records, tenants):
        arrivals = {
            entry.labels["record"]: entry.arrival for entry, bar in chunk if entry.arrival and not bar
        }
        owners = {entry.labels["record"]: entry.owner for entry, _ in chunk}
        with ledger.turn() as turn:
            done = _replayed(turn.connection, arrivals)
            # The journal may be a step behind.
            done.update(compress(owners, Coverage(turn.connection).of([*owners.values()])))
            for record in (record for record in arrivals if record not in done):
                whose = {name: getattr(owners[record], name) for name in ("tenant", "person", "intent")}
                turn.append(replays, record=record, operator=operator, reason=reason, at=turn.now, **whose)
                resubmit(turn, arrivals[record])
                sent += 1
    return sent


def count_sent(
    ledger: Ledger, journal: Journal, records: Sequence[str], tenants: Collection[str] | None
) -> int:
    """How many of them have been replayed, now or earlier."""
    with journal.database.transaction() as connection:
        visible = connection.scalars(_rejected(records, tenants)).all()
    with ledger.reading() as (connection, _):
        return len(_replayed(connection, visible))


def rejections(
    journal: Journal, records: Sequence[str], tenants: Collection[str] | None
) -> Iterator[list[tuple[Entry, str | None]]]:
    """A few at a time, each with what forbids its replay, if anything does."""
    for some in batched(records, _AT_ONCE):
        with journal.database.transaction() as connection:
            entries = read_entries(connection, connection.scalars(_rejected(some, tenants)).all())
            chunk = [(entry, _bar(connection, entry)) for entry in entries]
        yield chunk


def _rejected(records: Sequence[str], tenants: Collection[str] | None) -> Select[str]:
    is_rejection = (outcomes.c.outcome + "").in_(REPLAYABLE)
    return select(outcomes.c.record).where(
        outcomes.c.record.in_(records), is_rejection, of_tenants(outcomes, tenants)
    )


def _bar(connection: Connection, entry: Entry) -> str | None:
    if entry.erased:
        return "its content has been erased"
    if final := _FINAL.get(entry.outcomes[-1][1]["reasons"][0]["code"]):
        return final
    if entry.arrival is None or (entry.arrival.bare and entry.arrival.envelope is None):
        return "it was not kept whole"
    made_good = select(_MADE_GOOD).select_from(outcomes).where(outcomes.c.record == entry.labels["record"])
    return "another attempt has been accepted" if connection.scalar(made_good) else None


def _replayed(connection: Connection, records: Collection[str]) -> set[str]:
    return set(connection.scalars(select(replays.c.record).where(replays.c.record.in_(list(records)))))
