"""Whether a contract's version takes a record at all: is it retired, and is the producer one of its own?"""

from fnmatch import fnmatchcase

from fivegate.gates.verdict import Verdict, rejected
from fivegate.schemas.contracts.evolution import RetirementTerms
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import format_time


def if_retired(record: Record, terms: RetirementTerms) -> Verdict | None:
    """By the time of arrival, so that a gate's lag cannot turn away what was sent in time."""
    if terms.at is None or record.arrival.received_at < terms.at:
        return None
    advice = f": {terms.advice}" if terms.advice else ""
    message = f"{record.envelope.contract} was retired at {format_time(terms.at)}{advice}"
    return rejected("contract_retired", message, "/contract")


def if_other_release(record: Record, patterns: list[str]) -> Verdict | None:
    release = record.envelope.release
    if release is not None and any(fnmatchcase(release, pattern) for pattern in patterns):
        return None
    given = "is missing" if release is None else f"is '{release}'"
    message = f"release: {given}, and {record.envelope.contract} takes only {', '.join(patterns)}"
    return rejected("release_not_accepted", message, "/release")
