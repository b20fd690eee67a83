"""What telemetry is told of a record. The rest can then be let go as soon as it is encoded."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from fivegate.schemas.records.outcome import Outcome, OutcomeName
from fivegate.schemas.records.record import Arrival, Record
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.values import JsonObject


class Judged(Struct):
    id: str
    arrival: Arrival
    labels: Envelope
    action_key: str | None
    repairs: Sequence[JsonObject]
    # None if the record has passed.
    outcome: OutcomeName | None = None
    # The code of the first.
    reason: str = ""

    @classmethod
    def of(cls, arrival: Arrival, result: Record | Outcome) -> Self:
        if isinstance(result, Record):
            return cls(result.id, arrival, result.envelope, result.action_key, result.repairs)
        labels = Envelope(
            id=result.id,
            contract=result.contract,
            tenant=result.tenant,
            actor=result.actor,
            intent=result.intent,
            release=result.release,
            language=result.language,
            channel=result.channel,
        )
        reason = result.reasons[0].code if result.reasons else ""
        return cls(result.id, arrival, labels, result.action_key, result.repairs, result.outcome, reason)
