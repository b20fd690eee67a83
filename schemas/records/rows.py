"""How a gate asks for rows of reference tables, and what it gets."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

from msgspec import Struct

from fivegate.schemas.values import JsonObject


class RowKey(Struct, frozen=True, array_like=True, cache_hash=True, gc=False):
    """One row that a record needs. The tenant is None only in a shared table."""

    table: str
    tenant: str | None
    key: tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class BrokenRow:
    """A key that broke its query, or whose row does not fit the table's declaration."""

    message: str


Row: TypeAlias = JsonObject
# A key with no row is left out.
Rows: TypeAlias = dict[RowKey, Row | BrokenRow]
Fetch: TypeAlias = Callable[[Collection[RowKey]], Rows]
