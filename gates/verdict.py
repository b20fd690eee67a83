"""What a gate hands back."""

from collections.abc import Collection, Generator, Sequence
from typing import TypeAlias, TypedDict

from msgspec import Struct

from fivegate.schemas.records.outcome import OutcomeName, Reason
from fivegate.schemas.records.plan import Plan
from fivegate.schemas.records.record import Draft, Split
from fivegate.schemas.records.rows import RowKey, Rows
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.values import Json, JsonObject


class Findings(TypedDict, total=False):
    """The fields of a record that a gate can establish."""

    envelope: Envelope
    action_key: str | None
    tool: str | None
    split: Split | None
    payload_json: bytes
    repairs: Sequence[JsonObject]
    rows_packed: bytes
    draft: Draft | None
    command: Json
    plan: Plan | None


class Verdict(Struct):
    """A record passes unless there are reasons. They make it the gate's rejection, or else `outcome`."""

    # The version of everything that the gate used, for the trail.
    used: JsonObject
    reasons: Sequence[Reason] = ()
    outcome: OutcomeName | None = None
    findings: Findings | None = None
    duplicate_of: JsonObject | None = None
    receipt: JsonObject | None = None


# A gate at work on one record. It yields the keys of the rows that it needs, and is sent those rows.
Judging: TypeAlias = Generator[Collection[RowKey], Rows, Verdict]


def rejected(code: str, message: str, path: str = "") -> Verdict:
    return Verdict({}, [Reason(code, path, message)])
