"""What an audit found."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Violation:
    kind: str
    meaning: str
    count: int
    # The first few: origins, action keys or accounts.
    places: list[str]


@dataclass(frozen=True)
class AuditReport:
    counts: dict[str, int]
    violations: list[Violation]
    # Whether a record from before this time had an outcome can no longer be told.
    horizon: datetime | None
    systems_not_asked: list[str]
