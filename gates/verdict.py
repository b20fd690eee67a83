"""What a gate hands back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fivegate.schemas.outcome import OutcomeName, Reason
from fivegate.schemas.record import Record
from fivegate.schemas.tables import RowKey, Rows
from fivegate.schemas.values import JsonObject


class Verdict(NamedTuple):
    """A record passes unless there are reasons. They make it the gate's rejection, or else `outcome`."""

    record: Record
    # The version of everything that the gate used, for the trail.
    used: JsonObject
    reasons: Sequence[Reason] = ()
    outcome: OutcomeName | None = None


class Inquiry(NamedTuple):
    """The rows that a record needs, and the judgement that waits for them."""

    needs: Sequence[RowKey]
    judge: Callable[[Rows], Verdict]
