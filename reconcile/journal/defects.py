"""Defects that escaped: records that were accepted, and that somebody downstream found to be wrong."""

from collections.abc import Collection
from typing import NamedTuple

import orjson
from sqlalchemy import func, insert, or_, select
from sqlalchemy.exc import IntegrityError

from fivegate.gates.semantics.supplied import REFERENCE
from fivegate.reconcile.erasures.coverage import Coverage
from fivegate.reconcile.journal.entries import read_entries
from fivegate.reconcile.journal.journal import OUTCOME_NAMES, Journal, of_tenants
from fivegate.reconcile.journal.listing import Slice
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.reviews import NotAllowed, require_signature
from fivegate.reconcile.review.visibility import references_in
from fivegate.schemas.records.outcome import REJECTION
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.values import Json, JsonObject, format_time, parse_time
from fivegate.store.database.connection import as_object
from fivegate.store.database.journal_schema import outcomes
from fivegate.store.database.schema import defects
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.stages.arrivals import reopen

# What a test case, which is judged alone and has no effect, can expect in place of `accepted`.
EXPECTATIONS = (*(name for gate, name in REJECTION.items() if gate != "effect"), "abstained", "review")

_MAX_NAME = 80
_ERASED = "the content of that record has been erased"


class Escaped(NamedTuple):
    contract: str
    arrival: Arrival
    payload: Json
    case: JsonObject


def report(
    journal: Journal,
    ledger: Ledger,
    cluster: Cluster,
    name: str,
    tenants: Collection[str] | None,
    *,
    expected: str,
    reporter: str,
    description: str,
) -> str:
    """Returns the record's id. A record is counted once, however many report it."""
    require_signature(reporter, description)
    if expected not in EXPECTATIONS:
        raise NotAllowed(f"the outcome that it should have had must be one of {', '.join(EXPECTATIONS)}")
    query = select(outcomes.c.record).where(
        or_(*(outcomes.c[column] == name for column in OUTCOME_NAMES)),
        outcomes.c.outcome == "accepted",
        of_tenants(outcomes, tenants),
    )
    with journal.database.transaction() as connection:
        entries = read_entries(connection, connection.scalars(query.limit(5)).all())
    if not entries:
        raise NotAllowed(f"the journal has no accepted record under {name}")
    if len(entries) > 1:
        records = ", ".join(f"{each.labels['record']} ({each.labels['contract']})" for each in entries)
        raise NotAllowed(f"several accepted records go by {name}; name one: {records}")
    (entry,) = entries
    if entry.erased:
        raise NotAllowed(_ERASED)
    outcome = entry.outcomes[-1][1]
    if expected == "review" and any("decision" in step for step in outcome["trail"]):
        raise NotAllowed(
            "that record did go to review, and was approved; name the gate that should have stopped it"
        )
    row = {name: entry.labels[name] for name in ("record", "attempt", "tenant", "contract", "intent")} | {
        "release": outcome["release"],
        "language": outcome["language"],
        "expected": expected,
        "description": description,
        "reporter": reporter,
        "submission": entry.arrival and reopen(cluster, entry.arrival).submission,
        "payload": outcome["payload"],
        "judged_at": parse_time(outcome["trail"][0]["at"]),
        "reported_at": ledger.clock(),
        "person": entry.owner.person,
    }
    try:
        with ledger.turn() as turn:
            # The journal may be a step behind.
            if any(Coverage(turn.connection).of([entry.owner])):
                raise NotAllowed(_ERASED)
            turn.connection.execute(insert(defects).values(row))
    except IntegrityError:
        signed = select(*defects.c["reporter", "description", "expected"])
        with ledger.reading() as (connection, _):
            first = connection.execute(signed.where(defects.c.record == row["record"])).one()
        # The very same report is a double click.
        if tuple(first) != (reporter, description, expected):
            raise NotAllowed("a defect has already been reported in that record") from None
    return str(row["record"])


def listed(ledger: Ledger, within: Slice, most: int, skip: int = 0) -> list[JsonObject]:
    """Newest first."""
    query = select(
        *(column for column in defects.c if column.name not in ("submission", "payload", "person"))
    )
    query = query.where(*within.of(defects, "reported_at")).limit(most).offset(skip)
    with ledger.reading() as (connection, _):
        rows = connection.execute(query.order_by(defects.c.reported_at.desc(), defects.c.record))
        return [as_object(row) for row in rows]


def count(ledger: Ledger, within: Slice) -> int:
    query = select(func.count()).select_from(defects).where(*within.of(defects, "reported_at"))
    with ledger.reading() as (connection, _):
        return connection.scalar(query) or 0


def as_case(ledger: Ledger, record: str, tenants: Collection[str] | None) -> Escaped:
    """Its case, for `cases.jsonl`, fails until the contract is mended."""
    with ledger.reading() as (connection, _):
        query = select(defects).where(defects.c.record == record, of_tenants(defects, tenants))
        defect = connection.execute(query).first()
    if defect is None:
        raise NotAllowed(
            f"no defect has been reported in {record}; `fivegate defect list` shows those that have"
        )
    if defect.erased:
        raise NotAllowed(_ERASED)
    if defect.submission is None:
        raise NotAllowed("the journal did not have the submission's bytes when the defect was reported")
    submission = orjson.loads(defect.submission)
    sources = {source["id"] for source in submission.get("sources") or ()}
    if REFERENCE in set(references_in(defect.payload)) - sources:
        raise NotAllowed(
            "a reviewer supplied values for that record. Judged alone it only abstains, so its case "
            "would test nothing; write one with those values in the output"
        )
    del submission["contract"]
    case = {
        "name": f"escaped {record[:8]}: {' '.join(defect.description.split())[:_MAX_NAME]}",
        "outcome": defect.expected,
        "now": format_time(defect.judged_at),
        "submission": submission,
    }
    arrival = Arrival(Origin("case", 0, 0), defect.judged_at, defect.submission)
    return Escaped(defect.contract, arrival, defect.payload, case)
