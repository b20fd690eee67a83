"""What a gate hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from fivegate.schemas.outcome import OutcomeName, Reason
from fivegate.schemas.tables import Row, RowKey, Rows
from fivegate.schemas.values import Json, JsonObject


class Findings(TypedDict, total=False):
    """The fields of a record that a gate can establish."""

    payload: Json
    repairs: Sequence[JsonObject]
    rows: Mapping[RowKey, Row | None]
    command: Json


@dataclass(slots=True)
class Verdict:
    """A record passes unless there are reasons. They make it the gate's rejection, or else `outcome`."""

    # The version of everything that the gate used, for the trail.
    used: JsonObject
    reasons: Sequence[Reason] = ()
    outcome: OutcomeName | None = None
    findings: Findings | None = None


@dataclass(slots=True)
class Inquiry:
    """The rows that a record needs, and the judgement that waits for them."""

    needs: Sequence[RowKey]
    judge: Callable[[Rows], Verdict]


def rejected(code: str, message: str, path: str = "") -> Verdict:
    return Verdict({}, [Reason(code, path, message)])
