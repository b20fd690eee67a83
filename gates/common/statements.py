"""Values that a reviewer supplies where the model abstained. The statement is those claims' evidence."""

import copy
from collections.abc import Callable, Mapping
from typing import cast

import orjson
from msgspec.structs import replace

from fivegate.gates.cel.expressions import show
from fivegate.gates.common.claims import Claims
from fivegate.gates.structure.gate import Structure
from fivegate.gates.verdict import Findings, Judging, Verdict
from fivegate.schemas.records.own_tables import STATEMENTS, Statement
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.values import Json, JsonObject, digest_json, format_time, pointer

# What a supplied claim cites. Only the trail makes it count, so a model gains nothing by citing it.
REFERENCE = "statement"


def key_of(record: Record) -> RowKey:
    """A statement holds for the very bytes that its author saw."""
    return RowKey(STATEMENTS, record.envelope.tenant, (record.arrival.fingerprint,))


def cited(record: Record) -> JsonObject | None:
    """The statement that the semantics gate applied, if it did."""
    return next((entry["statement"] for entry in record.trail if "statement" in entry), None)


def author(record: Record) -> str | None:
    return statement["reviewer"] if (statement := cited(record)) else None


def consult(
    record: Record,
    abstention: Verdict,
    claims: Claims,
    structure: Structure,
    judge: Callable[[Record], Judging],
) -> Judging:
    """`judge` is the semantics gate, which the completed payload must pass like any other."""
    key = key_of(record)
    rows = yield [key]
    statement = cast(Statement | None, rows.get(key))
    if statement is None or statement["values"].keys() != {each.path for each in abstention.reasons}:
        return abstention
    payload = completed(record.payload, claims, statement["values"])
    used = {
        "statement": {
            "request": statement["request"],
            "reviewer": statement["reviewer"],
            "at": format_time(statement["decided_at"]),
            "paths": list(statement["values"]),
            "digest": digest_json(statement["values"]),
        }
    }
    if violations := structure.violations(payload):
        return Verdict(used, violations)
    supplied: Findings = {
        "payload_json": orjson.dumps(payload),
        "parsed_payload": payload,
        "may_hold_floats": True,
    }
    verdict = yield from judge(replace(record, **supplied))
    findings: Findings = {**(verdict.findings or {}), **supplied}
    return replace(verdict, used=verdict.used | used, findings=findings)


def completed(payload: Json, claims: Claims, values: Mapping[str, Json]) -> Json:
    """A copy, in which the claim at each of the paths is supported by the statement."""
    payload = copy.deepcopy(payload)
    for place, _, body in claims.of(payload):
        if (path := pointer(place)) not in values:
            continue
        holder = payload
        for step in place[:-1]:
            if isinstance(step, str) and holder.get(step) is None:
                holder[step] = {}
            holder = holder[step]
        body = body or {}
        optional = {"quote": show(values[path]), "reason_code": None}
        holder[place[-1]] = (
            body
            | {"status": "supported", "value": values[path], "evidence_refs": [REFERENCE]}
            | {name: part for name, part in optional.items() if name in body}
        )
    return payload
