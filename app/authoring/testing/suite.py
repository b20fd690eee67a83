"""Runs a contract's cases, and the hostile ones that derive from them."""

from collections.abc import Iterator
from dataclasses import dataclass

from fivegate.authoring.folders import Folder
from fivegate.authoring.testing.adapting import try_adapters
from fivegate.authoring.testing.cases import Case, read_cases
from fivegate.authoring.testing.hostile import PLANTED, Deriver, Hostile
from fivegate.project import Project
from fivegate.schemas.json_schema.keywords import spelt
from fivegate.schemas.records.outcome import Outcome

OWN = "own cases"


@dataclass(frozen=True, slots=True)
class CaseResult:
    kind: str
    name: str
    failure: str | None


def run_cases(project: Project, folder: Folder) -> Iterator[CaseResult]:
    """Hostile cases derive from the first case that is accepted, or sent to review, as it expects."""
    contract = folder.load()
    deriver = None
    for case in read_cases(folder).values():
        now = case.time(contract.terms)
        outcome = project.check(case.submission, now=now)
        failure = _unmet(case, outcome)
        yield CaseResult(OWN, case.name, failure)
        if deriver is None and failure is None and outcome.outcome in ("accepted", "review"):
            deriver = Deriver(contract, case.submission, outcome.payload, now)
    yield from (CaseResult("adapters", *each) for each in try_adapters(project, folder))
    if deriver is None:
        return
    for hostile in deriver.derive(project.settings.max_submission_bytes):
        outcome = project.check(hostile.submission, now=deriver.now)
        yield CaseResult(hostile.kind, hostile.name, _survived(hostile, outcome))


def _unmet(case: Case, outcome: Outcome) -> str | None:
    if outcome.outcome != case.outcome or case.reason not in (None, *_codes(outcome)):
        reason = f" ({case.reason})" if case.reason else ""
        return f"expected {case.outcome}{reason}, but got {_told(outcome)}"
    if case.command is not None and spelt(case.command) != spelt(outcome.command):
        return f"expected the command {spelt(case.command)}, but got {spelt(outcome.command)}"
    return None


def _survived(hostile: Hostile, outcome: Outcome) -> str | None:
    # A rule or the schema may well stop a wrong value first.
    if hostile.kind == PLANTED and outcome.outcome.startswith("rejected"):
        return None
    if hostile.reasons:
        stopped = _codes(outcome).intersection(hostile.reasons)
        return None if stopped else f"expected {hostile.reasons[0]}, but got {_told(outcome)}"
    if _codes(outcome) & {"internal_error", "rule_error"}:
        return f"it broke a check: {_told(outcome)}"
    if outcome.payload is not None and outcome.payload != hostile.payload:
        return "the text was altered on its way through"
    return None


def _codes(outcome: Outcome) -> set[str]:
    return {reason.code for reason in outcome.reasons}


def _told(outcome: Outcome) -> str:
    reasons = "; ".join(
        f"{reason.code}{' at ' if reason.path else ''}{reason.path}: {reason.message}"
        for reason in outcome.reasons[:3]
    )
    return f"{outcome.outcome} ({reasons})" if reasons else outcome.outcome
