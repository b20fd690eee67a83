"""Reference tables, as the settings declare them."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.json_schema.rows import RowSchemaReader
from fivegate.schemas.json_schema.shape import ANYTHING, Shape, list_of, object_of, of_kind
from fivegate.schemas.settings.mcp import ToolTable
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
    "json", "json?",
]  # fmt: skip

# In a table that has `many` rows to a key, they travel as one row with this one field.
SEVERAL_ROWS = "rows"

OBJECT_COLUMNS: dict[str, ColumnType] = {
    "reference": "string",
    "tenant": "string",
    "intent": "string?",
    "size": "integer",
    "digest": "string?",
    "media_type": "string?",
    "width": "integer?",
    "height": "integer?",
    "problem": "string?",
    "objection": "string?",
}

OneOrMore = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1),
]


_COLUMN_SHAPES = {
    **{kind: of_kind(kind) for kind in ("string", "integer", "number", "boolean")},
    "timestamp": of_kind("string", format="date-time"),
    "date": of_kind("string", format="date"),
    "list": list_of(of_kind("string")),
}
_KEY_TYPES: dict[frozenset[str] | None, ColumnType] = {
    frozenset({"string"}): "string",
    frozenset({"integer"}): "integer",
}


class TableSettings(Model):
    csv: str | None = None
    json_file: str | None = Field(default=None, alias="json")
    query: str | None = None
    # Its variables are filled in, and its keys checked, only where the table is opened.
    http: JsonObject | None = Field(default=None, repr=False)
    mcp: ToolTable | None = None
    objects: bool = False
    database: str | None = Field(default=None, repr=False)
    key: OneOrMore = []
    many: bool = False
    columns: dict[str, ColumnType] = {}
    # Of one row. In the file it may be another file's name, which the loader replaces by what that holds.
    row_schema: JsonObject | str | None = Field(default=None, alias="schema")
    tenant_column: str = "tenant"
    shared: bool = False

    @property
    def file(self) -> str | None:
        return self.json_file if self.csv is None else self.csv

    @cached_property
    def shape(self) -> Shape:
        """Of one row, as rules see it."""
        described = {}
        if self.row_schema is not None:
            whole = RowSchemaReader(as_meant(self.row_schema)).shape()
            if not self.columns:
                return whole
            described = whole.fields
        shapes = {}
        for name, kind in self.columns.items():
            shape = _COLUMN_SHAPES.get(kind.removesuffix("?")) or described.get(name, ANYTHING)
            shapes[name] = shape.or_null() if kind.endswith("?") else shape
        return object_of(shapes)

    @cached_property
    def key_types(self) -> dict[str, ColumnType]:
        """By column. With no `key`, rows go by their names in a JSON object."""
        return {name: _KEY_TYPES[self._kinds_of(name)] for name in self.key} or {"key": "string"}

    def _kinds_of(self, column: str) -> frozenset[str] | None:
        return self.shape.fields.get(column, ANYTHING).kinds

    @model_validator(mode="before")
    @classmethod
    def _describes_objects(cls, given: object) -> object:
        if not (isinstance(given, dict) and given.get("objects") is True):
            return given
        if others := sorted(map(str, given.keys() - {"objects"})):
            raise ValueError(f"has '{others[0]}', but a table of objects takes no other key")
        return {"objects": True, "key": "reference", "columns": OBJECT_COLUMNS}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        sources = [self.csv, self.json_file, self.query, self.http, self.mcp, self.objects or None]
        if len(sources) - sources.count(None) != 1:
            raise ValueError("needs one of 'csv', 'json', 'query', 'http' and 'mcp', or 'objects: true'")
        if self.query is None and self.database is not None:
            raise ValueError("has 'database', which goes only with 'query'")
        if self.many and self.http is not None:
            raise ValueError("has 'many', but a reply is one row; hold the list in a 'json' column")
        if not self.columns and (self.csv is not None or self.query is not None):
            raise ValueError("needs 'columns'")
        if not self.columns and self.row_schema is None:
            raise ValueError("needs 'schema' or 'columns', to say what a row holds")
        if not self.key and self.json_file is None:
            raise ValueError("needs 'key'")
        for name in self.key:
            if self.columns and self.columns.get(name) not in ("string", "integer"):
                raise ValueError(f"needs its key '{name}' among its columns, as a string or an integer")
            if self._kinds_of(name) not in _KEY_TYPES:
                raise ValueError(f"needs its key '{name}' in its schema, as a string or an integer")
        return self
