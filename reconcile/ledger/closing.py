"""The outcomes that the ledger gives, each written in the same turn as the change that it reports."""

from collections.abc import Sequence
from dataclasses import replace

import orjson
from sqlalchemy import func, select

from fivegate.reconcile.ledger.accounts import cost, place_of
from fivegate.reconcile.ledger.entries import Effect, personal_hold, plan_of
from fivegate.reconcile.ledger.states import Event
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.records.outcome import BEGINNING_BYTES, Original, Outcome, OutcomeName, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import Json, JsonObject, digest, format_time
from fivegate.store.database import schema
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import INPUT, RESUBMISSIONS
from fivegate.streams.stages.gates import SLACK_BYTES

# Among the headers of an outbox row. It is for telemetry, and the relay leaves it out.
RECEIVED_AT = "received_at"

_CARRIED_ON = {
    "tenant",
    "actor",
    "on_behalf_of",
    "intent",
    "supersedes",
    "context",
    "release",
    "language",
    "channel",
}


def outcome_of(
    turn: LedgerTurn, effect: Effect, name: OutcomeName, code: str = "", message: str = ""
) -> Outcome:
    reasons = [Reason(code, "", message)] if code else []
    return Outcome.of(turn.record(effect), "policy" if name == "rejected_policy" else "effect", name, reasons)


def void(turn: LedgerTurn, effect: Effect, event: Event, outcome: Outcome | None, **detail: Json) -> None:
    """Only on proof that nothing happened. With no `outcome`, it has been published already."""
    record, was_reserved = turn.record(effect), effect.state != "new"
    codes = [reason.code for reason in outcome.reasons] if outcome else []
    turn.move(effect, event, **detail, outcome=outcome and outcome.outcome, reasons=codes)
    if was_reserved:
        _settle_budgets(turn, effect, [{"units": 0, "basis": "released"}] * len(plan_of(record)["charges"]))
        _hand_down(turn, effect, turn.let_go(effect))
    _close(turn, effect, event)
    if outcome is not None:
        # Before the outcome, so that whoever retries on seeing it finds the key free.
        turn.publish(INPUT["effect"], wire.key_of(record), wire.encode_release(record), {})
        _publish(turn, effect, outcome)


def confirm(
    turn: LedgerTurn, effect: Effect, event: Event, by: str, *, publish: bool = True, **detail: Json
) -> None:
    """`effect.receipt` is the receipt that stands. `by` says what it rests on."""
    record, heard = turn.record(effect), effect.receipt or {"details": {}, "usage": None}
    plan, answered = plan_of(record), effect.state == "sent"
    turn.move(effect, event, **detail, by=by, receipt=effect.receipt_id)
    costs = [cost(charge, heard["usage"]) for charge in plan["charges"]]
    _settle_budgets(turn, effect, costs)
    _close(turn, effect, event)
    outcome = outcome_of(turn, effect, "accepted")
    outcome.receipt = {
        "id": effect.receipt_id,
        "system": effect.system,
        "confirmed_by": by,
        "answered": answered,
        "details": heard["details"],
        "usage": heard["usage"],
        "budgets": [
            {"budget": charge["budget"], **its_cost, "price": charge["price"]}
            for charge, its_cost in zip(plan["charges"], costs, strict=True)
        ],
        "times": _spelt(accepted=effect.intent.reserved_at, dispatched=effect.sent_at, confirmed=turn.now),
        "chain": _chain(turn, effect),
    }
    follow_up = plan["then"] and _follow_up(
        record, plan["then"], {**heard["details"], "id": effect.receipt_id}
    )
    effect.follow_up = digest(follow_up) if follow_up else None
    if publish:
        _publish(turn, effect, outcome)
    if publish and follow_up:
        turn.publish(
            RESUBMISSIONS,
            effect.intent.intent.encode(),
            follow_up,
            {"traceparent": record.arrival.traceparent},
        )


def report(turn: LedgerTurn, effect: Effect, code: str, message: str) -> None:
    """Ask for an operator. An effect that is still open is `indeterminate_effect`, once."""
    attention = f"{code}: {message}"
    if effect.attention != attention:
        effect.attention = attention
        turn.note(effect, "reported", code=code, message=message)
    if not effect.reported and effect.settled_at is None:
        _publish(turn, effect, outcome_of(turn, effect, "indeterminate_effect", code, message))
        effect.reported = True


def _close(turn: LedgerTurn, effect: Effect, event: Event) -> None:
    """A call that was found absent may yet land, so the system is asked again. An operator has looked."""
    is_watched = effect.first_sent_at is not None and not event.startswith("operator")
    effect.due_at, effect.attention, effect.settled_at = turn.now if is_watched else None, None, turn.now


def _hand_down(turn: LedgerTurn, effect: Effect, names: list[str]) -> None:
    """A further edit shares the entity and the line of edits that `effect` held, and may outlive it."""
    seen = {effect.id}
    while names := [name for name in names if not (name.startswith("key ") or turn.holders([name]))]:
        edit = personal_hold("edit", effect.intent.action_key, effect.intent.person)
        heir = turn.holders([edit]).get(edit)
        if heir is None or heir.id in seen:
            return
        for name in names:
            if name.startswith("edit ") or name == f"entity {plan_of(turn.record(heir))['entity']}":
                turn.hold(name, heir)
        seen.add(heir.id)
        effect = heir


def _settle_budgets(turn: LedgerTurn, effect: Effect, costs: Sequence[JsonObject]) -> None:
    for charge, its_cost in zip(plan_of(turn.record(effect))["charges"], costs, strict=True):
        place = place_of(charge, effect.intent.tenant, effect.intent.reserved_at)
        turn.accounts.settle(place, charge, its_cost["units"])
        turn.append(schema.settlements, id=effect.id, budget=charge["budget"], **its_cost)


def _publish(turn: LedgerTurn, effect: Effect, outcome: Outcome) -> None:
    arrival = turn.record(effect).arrival
    outcome.ledger = {"id": effect.id, "system": effect.system, "settles_indeterminate": effect.reported}
    value = outcome.to_json()
    # The gates left room for `accepted`. Any other also holds the bytes, and may have been judged twice.
    room = turn.settings.max_message_bytes - SLACK_BYTES - len(arrival.key or b"")
    if len(value) > room:
        trail = [{"gate": entry["gate"], "at": entry["at"]} for entry in outcome.trail]
        beginning = Original.of(arrival, 0 if outcome.outcome == "accepted" else BEGINNING_BYTES)
        outcome = replace(outcome, submission=beginning, trail=trail)
        if len(value := outcome.to_json()) > room and outcome.receipt:
            value = replace(outcome, receipt=outcome.receipt | {"details": {}}).to_json()
    headers = {"traceparent": arrival.traceparent, RECEIVED_AT: str(arrival.received_at.timestamp())}
    turn.publish(outcome.outcome, arrival.key, value, headers)


def _follow_up(record: Record, contract: str, receipt: JsonObject) -> bytes:
    """The sources stay behind: what the first contract cited is no evidence for the second."""
    carried = {name: it for name in _CARRIED_ON if (it := getattr(record.envelope, name)) is not None}
    output = {"command": record.command, "receipt": receipt}
    return orjson.dumps({"contract": contract, **carried, "output": output}, option=orjson.OPT_SORT_KEYS)


def _chain(turn: LedgerTurn, effect: Effect) -> JsonObject | None:
    """The four times of a chain, on the outcome of its second effect."""
    key = effect.intent.follows
    first = next((each for each in turn.attempts([key])[key] if each.follow_up), None) if key else None
    if first is None:
        return None
    requests = schema.requests.c
    reviewed_from = turn.connection.scalar(
        select(func.min(requests.requested_at)).where(requests.review_key == effect.intent.action_key)
    )
    times = _spelt(
        accepted=first.intent.reserved_at,
        dispatched=first.sent_at,
        validated=reviewed_from or effect.intent.reserved_at,
        attached=turn.now,
    )
    return {"follows": key, "times": times}


def _spelt(**times: Json) -> JsonObject:
    return {name: time and format_time(time) for name, time in times.items()}
