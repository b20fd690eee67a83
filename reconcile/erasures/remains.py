"""What is left of a record once its content has gone.

Each function lists what stays, so a field that is added elsewhere is erased unless it is added here.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import TypeAlias

import orjson
from msgspec.structs import replace

from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.schemas.records.outcome import Original
from fivegate.schemas.records.record import Arrival, Record
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.values import Json, JsonObject, digest, format_time

# In place of a person's words.
ERASED = "(erased)"

# The names that stay, each with the shape of its value, or with None if that stays whole.
_Shape: TypeAlias = Mapping[str, "_Shape | None"]


def _shape(whole: str, **parts: _Shape) -> _Shape:
    return {**dict.fromkeys(whole.split()), **parts}


_ROWS = _shape("table digest")
_STEP = _shape(
    "gate at fivegate validator policy revision follows more_rows more_fragments"
    " contract_digest schema_digest policy_digest command_digest",
    rows=_ROWS,
    fragments=_shape("digest"),
    request=_shape("id round", confirm=_shape("digest seconds")),
    decision=_shape("request approved reviewer at", rows=_ROWS),
    confirmation=_shape("request at"),
    statement=_shape("request reviewer at digest"),
)
_DETAIL = _shape("outcome reasons code cause by receipt receipts operator behind", judged_again=_STEP)
_RECEIPT = _shape("id system confirmed_by answered usage times chain", budgets=_shape("budget units basis"))
_LABELS = ("id", "contract", "tenant", "actor", "on_behalf_of", "intent", "supersedes", "release", "language")
_OUTCOME = _shape(
    " ".join(_LABELS) + " outcome gate origin replay_of action_key duplicate_of ledger tool",
    trail=_STEP,
    submission=_shape("digest length bare"),
)


def mark(erasure: Erasure | None, now: datetime, **held: object) -> JsonObject:
    """For a row's `erased`. With no erasure, retention did it. `held` has what the row held, by name."""
    return {
        "at": format_time(now),
        "erasure": erasure and erasure.id,
        "operator": erasure and erasure.operator,
        "what": [name for name, content in held.items() if content],
    }


def of_record(record: Record) -> Record:
    """Enough to turn away a repeat, and to follow edits and entities."""
    arrival, plan = record.arrival, record.plan and record.plan.copy()
    if plan:
        plan["charges"] = [{**each, "price": None} for each in plan["charges"]]
    return replace(
        Record(
            Arrival(arrival.origin, arrival.received_at, b"", replay_of=arrival.replay_of),
            Envelope(**{name: getattr(record.envelope, name) for name in _LABELS}),
            record.action_key,
        ),
        plan=plan,
        payload_json=b"null",
        entries_json=tuple(orjson.dumps(_kept(step, _STEP)) for step in record.trail),
        tool=record.tool,
        split=record.split,
    )


def of_outcome(outcome: JsonObject) -> JsonObject:
    """Still an outcome in form. It gains the `fingerprint` of the bytes, by which an abstention is known."""
    left: JsonObject = dict.fromkeys(outcome) | _kept(outcome, _OUTCOME)
    left["submission"] |= {"text": None, "base64": None, "whole": False}
    left |= {"reasons": of_reasons(outcome["reasons"]), "receipt": of_receipt(outcome["receipt"])}
    return left | {"repairs": [], "fingerprint": _fingerprint(outcome["submission"])}


def envelope_of(left: JsonObject) -> Envelope:
    """From what `of_outcome` has left."""
    return Envelope(**{name: left.get(name) for name in _LABELS})


def of_reasons(reasons: list[JsonObject]) -> list[JsonObject]:
    """A path can hold a name that the model made up."""
    return [{"code": each["code"], "path": "", "message": ERASED} for each in reasons]


def of_receipt(receipt: JsonObject | None) -> JsonObject | None:
    return receipt and _kept(receipt, _RECEIPT) | {"details": {}}


def of_detail(detail: JsonObject) -> JsonObject:
    """Of a step in an effect's history."""
    left: JsonObject = _kept(detail, _DETAIL)
    return left


def held_by(outcome: JsonObject) -> dict[str, object]:
    """For `mark`."""
    return {
        "submission": outcome["submission"].get("text") or outcome["submission"].get("base64"),
        "payload": outcome.get("payload") is not None,
        "command": outcome.get("command") is not None,
        "messages": outcome["reasons"],
        "details": (outcome["receipt"] or {}).get("details"),
    }


def _fingerprint(submission: JsonObject) -> str | None:
    with suppress(TypeError, ValueError, AttributeError):
        if (original := Original(**submission)).whole:
            return digest((original.envelope or "").encode() + original.to_bytes())
    return None


def _kept(value: Json, shape: _Shape | None) -> Json:
    if shape is None:
        return value
    if isinstance(value, list):
        return [_kept(each, shape) for each in value]
    if isinstance(value, dict):
        return {name: _kept(part, shape[name]) for name, part in value.items() if name in shape}
    return None
