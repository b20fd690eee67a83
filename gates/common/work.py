"""How far the lookups and lists of one record, or of one item, have come."""

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct, field

from fivegate.gates.cel.library import Variables
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.rows import BrokenRow, Row, RowKey
from fivegate.schemas.values import JsonObject, digest_json

# The row that a lookup needs, why it cannot ask for one, or None if it does not apply.
Asked: TypeAlias = RowKey | Reason | None
Answers: TypeAlias = Mapping[RowKey, Row | BrokenRow | None]

_DIGESTS_KEPT = 256
_digests: dict[RowKey, tuple[Row | None, JsonObject]] = {}


class Work(Struct):
    """An item shares `rows` and `wanted` with its record."""

    variables: Variables
    # Each row as it was first seen, so that a record never judges two versions of one.
    rows: dict[RowKey, Row | BrokenRow | None] = field(default_factory=dict)
    # For the next round.
    wanted: list[RowKey] = field(default_factory=list)
    # By the lookup's name, until it is answered.
    asked: dict[str, Asked | list[Asked]] = field(default_factory=dict)
    # The variables that have no value, each with its reason unless that is given elsewhere.
    failed: dict[str, Reason | None] = field(default_factory=dict)

    @property
    def failures(self) -> list[Reason]:
        return [reason for reason in self.failed.values() if reason is not None]

    def judged(self) -> dict[RowKey, Row | None]:
        return {key: None if isinstance(row, BrokenRow) else row for key, row in self.rows.items()}


def digests(judged: Mapping[RowKey, Row | None]) -> list[JsonObject]:
    return [_digest(key, row) for key, row in judged.items()]


def _digest(key: RowKey, row: Row | None) -> JsonObject:
    """Records often share a row, and a table gives the very same object until that changes."""
    known = _digests.get(key)
    if known is None or known[0] is not row:
        if len(_digests) >= _DIGESTS_KEPT:
            _digests.clear()
        known = _digests[key] = row, {"table": key.table, "key": key.key, "digest": row and digest_json(row)}
    return known[1]
