"""A contract that follows another takes only what fivegate itself submitted for it."""

from msgspec.structs import replace

from fivegate.gates.verdict import Judging, rejected
from fivegate.schemas.records.own_tables import FOLLOW_UPS
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.records.submission import action_key
from fivegate.schemas.values import digest


def judge(record: Record, earlier_contract: str, rest: Judging) -> Judging:
    """`rest` is the remainder of the semantics gate, whose entry in the trail gains the link."""
    tenant, intent = record.envelope.tenant, record.envelope.intent or ""
    earlier = action_key(tenant, earlier_contract, intent)
    key = RowKey(FOLLOW_UPS, tenant, (earlier,))
    rows = yield [key]
    if rows.get(key) != {"digest": digest(record.arrival.value)}:
        return rejected("not_chained", f"no confirmed effect of {earlier_contract} made this submission")
    verdict = yield from rest
    return replace(verdict, used=verdict.used | {"follows": earlier})
