"""From a committed batch to counts. Records are grouped first, so that each series is touched once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fivegate.gates.structure.gate import UNFINISHED
from fivegate.streams.metering.contracts import UNKNOWN, Contracts
from fivegate.streams.telemetry.judged import Judged
from fivegate.streams.telemetry.metrics import Metrics

_STATES = {code: state for state, (code, _) in UNFINISHED.items()}
# By the structure gate's first reason, once it has found the response complete.
_PAYLOADS = {
    "": "conforms",
    "schema_violation": "violates",
    **dict.fromkeys(["invalid_json", "duplicate_key", "invalid_unicode", "number_out_of_range"], "unparsed"),
    **dict.fromkeys(["no_payload", "multiple_payloads", "unexpected_tool"], "missing"),
}


class Ending(NamedTuple):
    """As much of an outcome as is counted, in columns' order."""

    outcome: str
    reason: str
    contract: str | None
    seconds: float
    release: str | None
    language: str | None
    tenant: str | None
    channel: str | None


def count_outcomes(metrics: Metrics, contracts: Contracts, endings: Sequence[tuple[object, ...]]) -> None:
    """Each is an `Ending`, or a plain tuple like it, which is quicker to make."""
    if not endings:
        return
    outcomes, reasons, names, seconds, *labels = zip(*endings, strict=True)
    named = contracts.name(set(names))
    risks: Counter[tuple[str | None, str]] = Counter()
    for (outcome, reason, name), count in Counter(zip(outcomes, reasons, names, strict=True)).items():
        metrics.outcomes.add((outcome, reason, named[name].id, named[name].version), count)
        risks[named[name].risk, outcome] += count
    metrics.slices.add("risk", risks)
    for slice, values in zip(Ending._fields[-len(labels) :], labels, strict=True):
        metrics.slices.add(slice, Counter(zip(values, outcomes, strict=True)))
    times = defaultdict(list)
    for outcome, each in zip(outcomes, seconds, strict=True):
        times[outcome].append(each)
    for outcome, its_times in times.items():
        metrics.end_to_end.add((outcome,), its_times)


def count_structure(metrics: Metrics, contracts: Contracts, judged: Sequence[Judged]) -> None:
    kinds = Counter(
        (
            it.labels.contract,
            it.reason,
            frozenset(made["repair"] for made in it.repairs) if it.repairs else (),
        )
        for it in judged
    )
    named = contracts.name({name for name, _, _ in kinds})
    for (name, reason, repairs), count in kinds.items():
        contract = id, version = named[name][:2]
        if reason == "unknown_contract":
            metrics.mismatches.add(("unknown_contract" if id == UNKNOWN else "unknown_version", id), count)
        elif reason == "contract_not_in_effect":
            metrics.mismatches.add(("not_in_effect", id), count)
        elif reason in _STATES:
            metrics.terminal_states.add((_STATES[reason], *contract), count)
        elif reason in _PAYLOADS and version != UNKNOWN:
            metrics.terminal_states.add(("complete", *contract), count)
            result = "repaired" if repairs and not reason else _PAYLOADS[reason]
            metrics.payloads.add((result, *contract), count)
        for repair in repairs:
            metrics.repairs.add(("failed" if reason else "passed", repair, *contract), count)
