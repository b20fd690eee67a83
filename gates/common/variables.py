"""What rules can see of a record."""

from datetime import datetime

from fivegate.gates.cel.library import Variables
from fivegate.gates.common.claims import Claims
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.json_schema.shape import ANYTHING, Shape, of_kind
from fivegate.schemas.records.record import Record

_TEXT = of_kind("string", "null")

# What the application and the contract say. The model has no part in these.
TRUSTED: dict[str, Shape] = {
    **dict.fromkeys(("tenant", "actor", "subject", "person", "intent"), _TEXT),
    **dict.fromkeys(("release", "language", "channel", "contract"), _TEXT),
    # The model's choice, but only among those that the contract lists.
    "tool": _TEXT,
    "context": ANYTHING,
    "risk": Shape(choices=frozenset({"low", "medium", "high", "critical"}), kinds=frozenset({"string"})),
    "now": of_kind("timestamp"),
}


class View:
    """A contract's view of its records."""

    def __init__(self, terms: ContractTerms, shape: Shape, claims: Claims) -> None:
        self.shapes = {**TRUSTED, "payload": shape, "value": claims.value_shape}
        self._id, self._risk, self._shape, self._claims = terms.id, terms.risk, shape, claims
        self._has_fractions = any(each.fractional for each in shape.reachable())

    def of(self, record: Record, now: datetime) -> Variables:
        variables, payload = self.trusted(record, now), record.payload
        if self._has_fractions or b".0" in record.payload_json:
            payload = self._shape.typed(payload)
        variables["payload"], variables["value"] = payload, self._claims.values(payload)
        return variables

    def trusted(self, record: Record, now: datetime) -> Variables:
        envelope = record.envelope
        return {
            "tenant": envelope.tenant,
            "actor": envelope.actor,
            "subject": envelope.on_behalf_of,
            "person": envelope.person,
            "intent": envelope.intent,
            "release": envelope.release,
            "language": envelope.language,
            "channel": envelope.channel,
            "tool": record.tool,
            "context": envelope.context or {},
            "contract": self._id,
            "risk": self._risk,
            "now": now,
        }
