"""Completes an abstention with the values that a reviewer has supplied."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import orjson
from msgspec.structs import replace

from fivegate.gates.cel.expressions import show
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.statements import key_of
from fivegate.gates.verdict import Findings, Judging, Verdict
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.own_tables import Statement
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import Json, digest_json, format_time, pointer

# What a supplied claim cites. Only the trail makes it count, so a model gains nothing by citing it.
REFERENCE = "statement"


def consult(
    record: Record,
    abstention: Verdict,
    claims: Claims,
    violations_of: Callable[[Json], Sequence[Reason]],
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
    if violations := violations_of(payload):
        return Verdict(used, violations)
    payload_json = orjson.dumps(payload)
    verdict = yield from judge(replace(record, payload_json=payload_json))
    findings: Findings = {**(verdict.findings or {}), "payload_json": payload_json}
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
