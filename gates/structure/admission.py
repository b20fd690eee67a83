"""Whether a contract's version takes a record at all: is it in effect, and is the producer one of its own?"""

from datetime import datetime
from fnmatch import fnmatchcase

from fivegate.gates.verdict import Verdict, rejected
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.evolution import RetirementTerms
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import format_time


def refusal(
    record: Record, terms: ContractTerms, retirement: RetirementTerms | None, now: datetime
) -> Verdict | None:
    if missing := [field for field in terms.needs if getattr(record.envelope, field) is None]:
        reasons = [Reason("bad_envelope", f"/{field}", f"{field}: is missing") for field in missing]
        # A key without its tenant would be another's.
        return Verdict({}, reasons, None, {"action_key": None} if "tenant" in missing else None)
    if terms.effective_at and now < terms.effective_at:
        message = f"{terms.name} takes effect at {format_time(terms.effective_at)}"
        return rejected("contract_not_in_effect", message, "/contract")
    if retirement and (retired := _if_retired(record, retirement)):
        return retired
    if record.envelope.supersedes is not None and not _takes_edits(terms):
        message = f"supersedes: {terms.name} has no system of record, and no 'effect.edits: consumer'"
        return rejected("edit_not_supported", message, "/supersedes")
    return _if_other_release(record, terms.releases) if terms.releases else None


def _takes_edits(terms: ContractTerms) -> bool:
    """Or both an edit and what it replaces would be accepted. In a chain, the first ledger has decided."""
    return terms.effect.system is not None or terms.effect.edits == "consumer" or terms.follows is not None


def _if_retired(record: Record, terms: RetirementTerms) -> Verdict | None:
    """By the time of arrival, so that a gate's lag cannot turn away what was sent in time."""
    if terms.at is None or record.arrival.received_at < terms.at:
        return None
    advice = f": {terms.advice}" if terms.advice else ""
    message = f"{record.envelope.contract} was retired at {format_time(terms.at)}{advice}"
    return rejected("contract_retired", message, "/contract")


def _if_other_release(record: Record, patterns: list[str]) -> Verdict | None:
    release = record.envelope.release
    if release is not None and any(fnmatchcase(release, pattern) for pattern in patterns):
        return None
    given = "is missing" if release is None else f"is '{release}'"
    message = f"release: {given}, and {record.envelope.contract} takes only {', '.join(patterns)}"
    return rejected("release_not_accepted", message, "/release")
