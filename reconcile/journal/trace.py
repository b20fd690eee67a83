"""One response's story, from its raw bytes to the official record, with every attempt at its intent."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from datetime import datetime

from sqlalchemy import select

from fivegate.reconcile.journal import erased, relatives
from fivegate.reconcile.journal.entries import Entry, read_entries
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.operations import operating
from fivegate.reconcile.review import attempts, reviews
from fivegate.reconcile.review.request import Kind, asked_by
from fivegate.reconcile.review.visibility import Viewpoint, VisibleSources
from fivegate.schemas.records.outcome import Original
from fivegate.schemas.records.record import Arrival, Origin, Record, record_id
from fivegate.schemas.values import Json, JsonObject, digest, parse_time
from fivegate.store.database.connection import as_object
from fivegate.store.database.schema import decisions, defects, replays
from fivegate.streams.encodings import wire

MOST_RECORDS = 50

_EVERYTHING = VisibleSources([], set(), whole=True)
# What says most about an intent. None is a record that has no outcome yet.
_TELLING = {"accepted": 4, "indeterminate_effect": 3, None: 2, "duplicate": 0}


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
        intents = {(each.intent.tenant, each.intent.intent) for each in effects}
        ids = relatives.of(connection, name, intents, tenants, most)
        entries = read_entries(connection, ids[:most])
    # The ledger outlasts the journal, and knows of an effect before that has an outcome.
    wanted = {(entry.labels["tenant"], entry.labels["intent"]) for entry in entries}
    for intent in {intent for _, intent in wanted} - {None, name}:
        effects += [
            e for e in operating.matching(ledger, intent) if (e.intent.tenant, e.intent.intent) in wanted
        ]
    distinct = sorted({each.id: each for each in effects}.values(), key=lambda each: each.intent.reserved_at)
    held = {
        (str(record.arrival.origin), _digest_of(effect, record)): (effect, record)
        for effect in [*(each for each in distinct[:-most] if each.state != "void"), *distinct[-most:]]
        for record in [wire.decode(effect.intent.record)]
    }
    known = {(entry.labels["origin"], entry.labels["digest"]) for entry in entries}
    entries += [_entry_of(*its) for place, its in held.items() if place not in known]
    entries.sort(key=lambda entry: entry.at)
    records, events = [], []
    for entry in entries:
        effect, record = held.get((entry.labels["origin"], entry.labels["digest"]), (None, None))
        whole = record if effect and not effect.intent.erased else None
        described, visible = _described(entry, whole, entries, viewpoint)
        if effect and described["outcome"] in (None, "indeterminate_effect"):
            with ledger.reading() as (connection, _):
                in_ledger = attempts.outcome_in_ledger(connection, effect)
            described |= {name: in_ledger[name] for name in ("outcome", "receipt")}
        erasures = erased.of(ledger, entry, effect)
        records.append(described | {"effect": effect and effect.id, "erased": erasures})
        its_own = [*_judged(entry, record, visible), *_decided(ledger, entry), *_carried_out(ledger, effect)]
        its_own += [_event(parse_time(each["at"]), "erased", each) for each in erasures]
        events += [{"record": entry.labels["record"], **event} for event in _in_order(its_own)]
    events.sort(key=lambda event: event.pop("place"))
    return {
        "id": name,
        "complete": len(ids) <= most,
        "standings": _standings(records),
        "records": records,
        "timeline": events,
    }


def _standings(records: list[JsonObject]) -> list[JsonObject]:
    """How each intent stands under each contract: a retry does not undo what was accepted.

    Records of one `story` belong together. A name may be that of several, such as two tenants' intents.
    """
    first: dict[str, str | None] = {}
    stories: dict[object, int] = {}
    telling: dict[tuple[int, str], JsonObject] = {}
    for record in records:
        first[record["record"]] = first.get(record["repeats"], record["record"])
        kin = (record["tenant"], record["intent"]) if record["intent"] else first[record["record"]]
        story = stories.setdefault(kin, len(stories) + 1)
        key = story, (record["contract"] or "").partition("@")[0]
        if _TELLING.get(record["outcome"], 1) >= _TELLING.get(telling.get(key, record)["outcome"], 1):
            telling[key] = record
    names = ("record", "effect", "attempt", "tenant", "contract", "intent", "outcome", "receipt")
    return [
        {"story": story} | {name: record[name] for name in names} for (story, _), record in telling.items()
    ]


def _is_within(effect: Effect, tenants: Collection[str] | None) -> bool:
    return tenants is None or effect.intent.tenant in tenants


def _digest_of(effect: Effect, record: Record) -> str:
    return effect.intent.erased["digest"] if effect.intent.erased else digest(record.arrival.value)


def _entry_of(effect: Effect, record: Record) -> Entry:
    arrival = record.arrival
    origin, its_digest = str(arrival.origin), _digest_of(effect, record)
    labels = {name: getattr(record.envelope, name) for name in ("tenant", "contract", "intent", "action_key")}
    labels |= {"record": record_id(origin, its_digest), "origin": origin, "digest": its_digest}
    labels |= {"attempt": record.id, "replay_of": arrival.replay_of}
    return Entry(labels, arrival.received_at, *(() if effect.intent.erased else (arrival, arrival.value)))


def _described(
    entry: Entry, record: Record | None, entries: list[Entry], viewpoint: Viewpoint | None
) -> tuple[JsonObject, VisibleSources]:
    last = entry.outcomes[-1][1] if entry.outcomes else {}
    # The ledger keeps an open effect whole, after the journal has lost its copy.
    kept = {} if entry.erased and record else last
    known = {name: kept.get(name, getattr(record, name, None)) for name in ("payload", "command")}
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
        "request": next(iter(_requests(entry)), None),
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


def _requests(entry: Entry) -> dict[str, Kind]:
    return dict(filter(None, (asked_by(each) for _, each in entry.outcomes)))


def _decided(ledger: Ledger, entry: Entry) -> Iterator[JsonObject]:
    """What people did about the record."""
    asked, record = _requests(entry), entry.labels["record"]
    with ledger.reading() as (connection, _):
        query = select(decisions)
        for row in connection.execute(query.where(decisions.c.request.in_(asked))) if asked else ():
            names = ("request", "approved", "verdict", "reviewer", "reason", "policy", "supplied")
            decision = reviews.described(as_object(row), asked[row.request])
            yield _event(row.decided_at, "decision", {name: decision[name] for name in names})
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
