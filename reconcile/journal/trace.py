"""One response's story, from its raw bytes to the official record, with every attempt at its intent."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from datetime import datetime

import orjson
from sqlalchemy import ColumnElement, Connection, Table, and_, or_, select

from fivegate.reconcile.journal.entries import Entry, read_entries
from fivegate.reconcile.journal.journal import OUTCOME_NAMES, Journal, of_tenants
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.operations import operating
from fivegate.reconcile.review.reviews import Request
from fivegate.reconcile.review.visibility import Viewpoint, VisibleSources
from fivegate.schemas.records.outcome import Original
from fivegate.schemas.records.record import Arrival, Origin, Record, record_id
from fivegate.schemas.values import Json, JsonObject, digest, parse_time
from fivegate.store.database.journal_schema import outcomes, submissions
from fivegate.store.database.schema import decisions, defects, replays
from fivegate.streams.encodings import wire

MOST_RECORDS = 50

_EVERYTHING = VisibleSources([], set(), whole=True)
_ASKING = ("review", "abstained")
_NAMES = {
    submissions: ("record", "attempt", "intent"),
    outcomes: OUTCOME_NAMES,
}


def trace(
    journal: Journal,
    ledger: Ledger,
    name: str,
    tenants: Collection[str] | None = None,
    viewpoint: Viewpoint | None = None,
    most: int = MOST_RECORDS,
) -> JsonObject:
    """`name` is an attempt, intent, action key or system's id. With no viewpoint, nothing is withheld."""
    effects = [each for each in operating.matching(ledger, name) if _is_within(each, tenants)]
    with journal.database.transaction() as connection:
        ids = _related(connection, name, {(e.intent.tenant, e.intent.intent) for e in effects}, tenants, most)
        entries = read_entries(connection, ids[:most])
    # The ledger outlasts the journal, and knows of an effect before that has an outcome.
    wanted = {(entry.labels["tenant"], entry.labels["intent"]) for entry in entries}
    for intent in {intent for _, intent in wanted} - {None, name}:
        effects += [
            e for e in operating.matching(ledger, intent) if (e.intent.tenant, e.intent.intent) in wanted
        ]
    distinct = sorted({each.id: each for each in effects}.values(), key=lambda each: each.intent.reserved_at)
    held = {
        (str(record.arrival.origin), digest(record.arrival.value)): (effect, record)
        for effect in distinct[-most:]
        for record in [wire.decode(effect.intent.record)]
    }
    known = {(entry.labels["origin"], entry.labels["digest"]) for entry in entries}
    entries += [_entry_of(record) for place, (_, record) in held.items() if place not in known]
    entries.sort(key=lambda entry: entry.at)
    records, events = [], []
    for entry in entries:
        effect, record = held.get((entry.labels["origin"], entry.labels["digest"]), (None, None))
        described, visible = _described(entry, record, entries, viewpoint)
        records.append(described)
        its_own = [*_judged(entry, record, visible), *_decided(ledger, entry), *_carried_out(ledger, effect)]
        events += [{"record": entry.labels["record"], **event} for event in _in_order(its_own)]
    events.sort(key=lambda event: event.pop("place"))
    return {"id": name, "complete": len(ids) <= most, "records": records, "timeline": events}


def recent(
    journal: Journal, tenants: Collection[str] | None, outcome: str | None, most: int
) -> list[JsonObject]:
    """The latest outcomes, for somebody who has no id to start from."""
    names = ("record", "at", "attempt", "outcome", "reason", "receipt_id", "contract", "tenant")
    query = select(*outcomes.c[*names]).where(of_tenants(outcomes, tenants)).order_by(outcomes.c.at.desc())
    if outcome is not None:
        query = query.where(outcomes.c.outcome == outcome)
    with journal.database.transaction() as connection:
        return [dict(zip(names, row, strict=True)) for row in connection.execute(query.limit(most))]


def _is_within(effect: Effect, tenants: Collection[str] | None) -> bool:
    return tenants is None or effect.intent.tenant in tenants


def _related(
    connection: Connection,
    name: str,
    intents: set[tuple[str | None, str]],
    tenants: Collection[str] | None,
    most: int,
) -> list[str]:
    """Newest first. Records belong together by intent or by bytes, never by a label that claims a link."""
    found: dict[str, datetime] = {}

    def gather(table: Table, *conditions: ColumnElement[bool]) -> list[tuple[str | None, str | None, str]]:
        query = select(*table.c["record", "at", "tenant", "intent", "digest"])
        # Unordered, or PostgreSQL may walk the index of times in search of a rare name.
        rows = connection.execute(
            query.where(or_(*conditions), of_tenants(table, tenants)).limit(most + 1)
        ).all()
        found.update((row.record, row.at) for row in rows)
        return [(row.tenant, row.intent, row.digest) for row in rows]

    named = [
        row for table, names in _NAMES.items() for row in gather(table, *(table.c[n] == name for n in names))
    ]
    intents = intents | {(tenant, intent) for tenant, intent, _ in named if intent}
    for table in _NAMES if intents else ():
        gather(
            table, *(and_(table.c.tenant == tenant, table.c.intent == intent) for tenant, intent in intents)
        )
    if loose := {(tenant, its_digest) for tenant, intent, its_digest in named if not intent}:
        gather(
            outcomes, *(and_(outcomes.c.tenant == tenant, outcomes.c.digest == it) for tenant, it in loose)
        )
    return sorted(found, key=found.__getitem__, reverse=True)


def _entry_of(record: Record) -> Entry:
    arrival = record.arrival
    origin, its_digest = str(arrival.origin), digest(arrival.value)
    labels = {name: getattr(record.envelope, name) for name in ("tenant", "contract", "intent", "action_key")}
    labels |= {"record": record_id(origin, its_digest), "origin": origin, "digest": its_digest}
    labels |= {"attempt": record.id, "replay_of": arrival.replay_of}
    return Entry(labels, arrival.received_at, arrival, arrival.value)


def _described(
    entry: Entry, record: Record | None, entries: list[Entry], viewpoint: Viewpoint | None
) -> tuple[JsonObject, VisibleSources]:
    last = entry.outcomes[-1][1] if entry.outcomes else {}
    known = {name: last.get(name, getattr(record, name, None)) for name in ("payload", "command")}
    arrival = entry.arrival or (record.arrival if record else None)
    data = arrival.value if arrival else entry.data
    visible = viewpoint.of(arrival, known["payload"]) if viewpoint else _EVERYTHING
    bytes_shown = None
    if data is not None and visible.whole:
        spelt = asdict(Original.of(arrival or Arrival(Origin("", 0, 0), entry.at, data)))
        bytes_shown = spelt | {"digest": entry.labels["digest"], "whole": arrival is not None}
    # Any producer can set the label, so it is believed only between records with the same bytes.
    link = (entry.labels["replay_of"], entry.labels["digest"])
    original = next(
        (each for each in entries if (each.labels["origin"], each.labels["digest"]) == link), None
    )
    return entry.labels | {
        "outcome": last.get("outcome"),
        "receipt": last.get("receipt"),
        "repeats": original and original.labels["record"],
        "submission": bytes_shown,
        "withheld": data is not None and not visible.whole,
        **{name: visible.redacted(value) for name, value in known.items()},
    }, visible


def _judged(entry: Entry, record: Record | None, visible: VisibleSources) -> Iterator[JsonObject]:
    yield _event(entry.at, "received", {"origin": entry.labels["origin"], "digest": entry.labels["digest"]})
    first = entry.outcomes[0][1] if entry.outcomes else {}
    trail = first.get("trail", record.trail if record else [])
    for number, step in enumerate(trail, 1):
        at = parse_time(step["at"])
        for repair in first.get("repairs", record.repairs if record else []) if number == 1 else ():
            yield _event(at, "repair", repair)
        stopped = number == len(trail) and first.get("reasons") and not first.get("ledger")
        yield _event(
            at, "gate", {name: step[name] for name in step if name != "at"} | {"passed": not stopped}
        )
    for at, outcome in entry.outcomes:
        detail = {name: outcome[name] for name in ("outcome", "receipt", "duplicate_of")}
        yield _event(at, "outcome", detail | {"reasons": visible.reasons(outcome["reasons"])})


def _decided(ledger: Ledger, entry: Entry) -> Iterator[JsonObject]:
    """What people did about the record."""
    asked = [Request.of(orjson.dumps(each)).id for _, each in entry.outcomes if each["outcome"] in _ASKING]
    record = entry.labels["record"]
    with ledger.reading() as (connection, _):
        query = select(decisions)
        for row in connection.execute(query.where(decisions.c.request.in_(asked))) if asked else ():
            names = ("request", "approved", "reviewer", "reason", "policy", "supplied")
            yield _event(row.decided_at, "decision", {name: getattr(row, name) for name in names})
        for row in connection.execute(select(replays).where(replays.c.record == record)):
            yield _event(row.at, "replayed", {"operator": row.operator, "reason": row.reason})
        reported = select(*defects.c["reported_at", "reporter", "description", "expected"])
        for row in connection.execute(reported.where(defects.c.record == record)):
            detail = {"reporter": row.reporter, "description": row.description, "expected": row.expected}
            yield _event(row.reported_at, "defect", detail)


def _carried_out(ledger: Ledger, effect: Effect | None) -> Iterator[JsonObject]:
    if effect is None:
        return
    account = operating.account_of(ledger, effect)
    for step in account["history"]:
        detail = {"step": step["event"], "state": step["state"], "system": effect.system, **step["detail"]}
        if step["event"] == "reserved":
            detail |= {"effect": effect.id, "budgets": account["budgets"]}
        yield _event(step["at"], "ledger", detail)


def _event(at: datetime, kind: str, detail: Json) -> JsonObject:
    return {"at": at, "event": kind, "detail": detail}


def _in_order(events: list[JsonObject]) -> Iterator[JsonObject]:
    """Clocks differ, so a record's arrival and gates keep their own order whatever their times say."""
    place = events[0]["at"]
    for event in events:
        if event["event"] in ("repair", "gate"):
            place = max(place, event["at"])
        yield event | {"place": max(place, event["at"])}
