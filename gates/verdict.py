"""What a gate hands back."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from msgspec import Struct

from fivegate.schemas.effect import Plan
from fivegate.schemas.outcome import OutcomeName, Reason
from fivegate.schemas.tables import Row, RowKey, Rows
from fivegate.schemas.values import Json, JsonObject


class Findings(TypedDict, total=False):
    """The fields of a record that a gate can establish."""

    payload: Json
    may_hold_floats: bool
    repairs: Sequence[JsonObject]
    rows: Mapping[RowKey, Row | None]
    command: Json
    plan: Plan | None


class Verdict(Struct):
    """A record passes unless there are reasons. They make it the gate's rejection, or else `outcome`."""

    # The version of everything that the gate used, for the trail.
    used: JsonObject
    reasons: Sequence[Reason] = ()
    outcome: OutcomeName | None = None
    findings: Findings | None = None


class Inquiry(Struct):
    """The rows that a record needs, and the judgement that waits for them. It may ask for more."""

    needs: Sequence[RowKey]
    judge: Callable[[Rows], "Verdict | Inquiry"]


def then(step: Verdict | Inquiry, next_step: Callable[[Verdict], Verdict | Inquiry]) -> Verdict | Inquiry:
    """Go on from a step's verdict, however many rounds of rows it takes to reach it."""
    if isinstance(step, Verdict):
        return next_step(step)
    return Inquiry(step.needs, lambda rows: then(step.judge(rows), next_step))


def rejected(code: str, message: str, path: str = "") -> Verdict:
    return Verdict({}, [Reason(code, path, message)])
