"""A contract that follows another takes only what fivegate itself submitted for it."""

from collections.abc import Callable

from msgspec.structs import replace

from fivegate.gates.verdict import Inquiry, Verdict, rejected, then
from fivegate.schemas.own_tables import FOLLOW_UPS
from fivegate.schemas.record import Record
from fivegate.schemas.submission import action_key
from fivegate.schemas.tables import RowKey, Rows
from fivegate.schemas.values import digest


def ask(record: Record, earlier_contract: str, rest: Callable[[], Inquiry | Verdict]) -> Inquiry:
    """`rest` is the remainder of the semantics gate, whose entry in the trail gains the link."""
    tenant, intent = record.envelope.tenant, record.envelope.intent or ""
    earlier = action_key(tenant, earlier_contract, intent)
    key = RowKey(FOLLOW_UPS, tenant, (earlier,))

    def judge(rows: Rows) -> Inquiry | Verdict:
        if rows.get(key) == {"digest": digest(record.arrival.value)}:
            return then(rest(), lambda verdict: replace(verdict, used=verdict.used | {"follows": earlier}))
        return rejected("not_chained", f"no confirmed effect of {earlier_contract} made this submission")

    return Inquiry([key], judge)
