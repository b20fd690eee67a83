"""Reference tables: how the settings declare them, and how a gate asks for rows."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from fivegate.schemas.values import JsonObject, Model

# A trailing "?" lets the column be empty, which rules see as null.
ColumnType = Literal[
    "string", "string?",
    "integer", "integer?",
    "number", "number?",
    "boolean", "boolean?",
    "timestamp", "timestamp?",
    "date", "date?",
    "list", "list?",
]  # fmt: skip

OneOrMore = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1),
]


class TableSettings(Model):
    csv: str | None = None
    query: str | None = None
    database: str | None = Field(default=None, repr=False)
    key: OneOrMore
    columns: dict[str, ColumnType]
    tenant_column: str = "tenant"
    shared: bool = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.csv is None) == (self.query is None):
            raise ValueError("needs either 'csv' or 'query'")
        if self.csv is not None and self.database is not None:
            raise ValueError("has 'database', which goes with 'query' and not with 'csv'")
        for name in self.key:
            if self.columns.get(name) not in ("string", "integer"):
                raise ValueError(f"needs its key '{name}' among its columns, as a string or an integer")
        return self


class RowKey(NamedTuple):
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
