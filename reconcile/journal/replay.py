"""Sends rejected records through the gates again, each at most once, linked to its original."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import structs
from sqlalchemy import ColumnElement, Connection, case, exists, select, tuple_

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.reconcile.journal.entries import Entry, read_entries
from fivegate.reconcile.journal.journal import Journal, of_tenants
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.reviews import NotAllowed, require_signature, resubmit
from fivegate.schemas.batches import batched
from fivegate.schemas.records.outcome import REJECTION, Outcome
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.values import JsonObject
from fivegate.store.database.journal_schema import outcomes
from fivegate.store.database.schema import replays
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.stages.arrivals import reopen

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
# The effect gate remembers a key only for its window, and a record with no intent has none.
_MADE_GOOD = case(
    (outcomes.c.action_key.is_(None), _ACCEPTED.where(_OTHER.c.digest == outcomes.c.digest)),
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
        if self.contract and "@" in self.contract:
            yield outcomes.c.contract == self.contract
        elif self.contract:
            yield outcomes.c.contract.startswith(f"{self.contract}@", autoescape=True)


def select_records(journal: Journal, ledger: Ledger, selection: Selection, most: int) -> list[str]:
    """Oldest first, leaving out those that have been replayed, and those whose reason is final.

    Those that another attempt has made good take only the room that is left, or they would hide the rest.
    """
    place = outcomes.c["at", "record"]
    query = select(*place, _MADE_GOOD).where(*selection.conditions(), outcomes.c.reason.not_in(_FINAL))
    page = query = query.order_by(*place).limit(_SCANNED_AT_ONCE)
    made_good: dict[str, bool] = {}
    others = 0
    while others < most:
        with journal.database.transaction() as connection:
            rows = connection.execute(page).all()
        if not rows:
            break
        with ledger.reading() as (connection, _):
            done = _replayed(connection, [row.record for row in rows])
        waiting = {row.record: row.made_good for row in rows if row.record not in done}
        made_good |= waiting
        others += len(waiting) - sum(waiting.values())
        page = query.where(tuple_(*place) > (rows[-1].at, rows[-1].record))
    chosen = set(sorted(made_good, key=made_good.__getitem__)[:most])
    return [record for record in made_good if record in chosen]


def preview(
    journal: Journal, cluster: Cluster, catalog: Catalog, fetch: Fetch, records: Sequence[str]
) -> Iterator[JsonObject]:
    """What the first four gates would say now. The fifth knows of repeats and budgets only when it runs."""
    limit = cluster.settings.max_submission_bytes
    for chunk in _rejections(journal, records, None):
        pipeline = Pipeline(catalog, datetime.now(UTC))
        arrivals = [entry.arrival for entry, bar in chunk if not bar and entry.arrival]
        opened = pipeline.structure(
            [structs.replace(arrival, replay_of=str(arrival.origin)) for arrival in arrivals],
            limit,
            unpacked=[reopen(cluster, arrival) for arrival in arrivals],
        )
        results = iter(pipeline.judge_in_turn(ROW_GATES, opened, fetch))
        for entry, bar in chunk:
            at, before = entry.outcomes[-1]
            now = None if bar else next(results)
            was = {"outcome": before["outcome"], "reason": before["reasons"][0]["code"]}
            would = None if now is None else {"outcome": "passes", "reason": None}
            if isinstance(now, Outcome):
                would = {"outcome": now.outcome, "reason": now.reasons[0].code}
            changes = would not in (None, was)
            yield entry.labels | {"at": at, "was": was, "would_be": would, "changes": changes, "bar": bar}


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
    for chunk in _rejections(journal, records, tenants):
        arrivals = {
            entry.labels["record"]: entry.arrival for entry, bar in chunk if entry.arrival and not bar
        }
        with ledger.turn() as turn:
            done = _replayed(turn.connection, arrivals)
            for record in (record for record in arrivals if record not in done):
                turn.append(replays, record=record, operator=operator, reason=reason, at=turn.now)
                resubmit(turn, arrivals[record])
                sent += 1
    return sent


def _rejections(
    journal: Journal, records: Sequence[str], tenants: Collection[str] | None
) -> Iterator[list[tuple[Entry, str | None]]]:
    """A few at a time, each with what forbids its replay, if anything does."""
    for some in batched(records, _AT_ONCE):
        rejected = select(outcomes.c.record).where(
            outcomes.c.record.in_(some),
            outcomes.c.outcome.in_(REPLAYABLE),
            of_tenants(outcomes, tenants),
        )
        with journal.database.transaction() as connection:
            entries = read_entries(connection, connection.scalars(rejected).all())
            chunk = [(entry, _bar(connection, entry)) for entry in entries]
        yield chunk


def _bar(connection: Connection, entry: Entry) -> str | None:
    if final := _FINAL.get(entry.outcomes[-1][1]["reasons"][0]["code"]):
        return final
    if entry.arrival is None or (entry.arrival.bare and entry.arrival.envelope is None):
        return "it was not kept whole"
    made_good = select(_MADE_GOOD).select_from(outcomes).where(outcomes.c.record == entry.labels["record"])
    return "another attempt has been accepted" if connection.scalar(made_good) else None


def _replayed(connection: Connection, records: Collection[str]) -> set[str]:
    return set(connection.scalars(select(replays.c.record).where(replays.c.record.in_(list(records)))))
