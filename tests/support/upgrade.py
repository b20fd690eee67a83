"""The deployment that is stored with records in flight. Nothing in it depends on the date."""

from fivegate.schemas.records.record import GATES
from fivegate.streams.kafka.cluster import INPUT, LEDGER_INPUT, RESUBMISSIONS

from support import ROOT
from support.projects import STRING, claim_of, closed, source, submission, supported

SAMPLES = ROOT / "tests/formats/in_flight"
PREFIX = "in-flight."
GROUPS = {**INPUT, **LEDGER_INPUT, RESUBMISSIONS: RESUBMISSIONS}
# What each round's records wait for.
STEPS = ("nothing", "reconcile", *reversed(GATES))

_COMMAND = {"tenant": "tenant", "site": "'leeds'", "asset": "value.asset", "action": "'repair'"}
_CMMS = {
    "adapter": "http",
    "url": "${CMMS_URL}/work-orders",
    "add": {"external_ref": "{action_key}"},
    "ask": {"url": "${CMMS_URL}/work-orders?external_ref={action_key}"},
}
PROJECT = {
    "fivegate.yaml": {
        "kafka": {"prefix": PREFIX, "partitions": 2},
        "database": "sqlite:///ledger.db",
        "key_window": "36500d",
        "systems": {"cmms": _CMMS},
    },
    "contracts/ticket/1.0.0/contract.yaml": {
        "id": "ticket",
        "version": "1.0.0",
        "owner": "maintenance",
        "policy": "allow-everyone",
        "structure": {"schema": closed(asset=claim_of(STRING)) | {"required": ["asset"]}},
        "claims": {"asset": {"value_in_source": True}},
        "effect": {"system": "cmms", "command": _COMMAND},
    },
}
OUTCOME_OF = {"right": "accepted", "wrong": "rejected_evidence", "repeat": "duplicate"}


def submissions(step):
    """Each repeat is of the very first intent, which was carried out before the upgrade."""
    kinds = {"right": ("P-101", step), "wrong": ("P-102", f"not {step}"), "repeat": ("P-101", STEPS[0])}
    return [
        submission(
            {"asset": supported(asset, "note")},
            id=f"{kind} {step}",
            intent=intent,
            sources=[source("P-101 leaks")],
        )
        for kind, (asset, intent) in kinds.items()
    ]
