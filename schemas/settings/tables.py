"""Reference tables, as the settings declare them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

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


def _unless_of_objects(schema: JsonObject) -> None:
    """For editors: a table of objects has its key and columns filled in."""
    schema["if"], schema["else"] = {"required": ["objects"]}, {"required": schema.pop("required")}


class TableSettings(Model):
    model_config = ConfigDict(json_schema_extra=_unless_of_objects)

    csv: str | None = None
    query: str | None = None
    objects: bool = False
    database: str | None = Field(default=None, repr=False)
    key: OneOrMore
    columns: dict[str, ColumnType]
    tenant_column: str = "tenant"
    shared: bool = False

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
        if not self.objects and (self.csv is None) == (self.query is None):
            raise ValueError("needs either 'csv' or 'query', or 'objects: true'")
        if self.csv is not None and self.database is not None:
            raise ValueError("has 'database', which goes with 'query' and not with 'csv'")
        for name in self.key:
            if self.columns.get(name) not in ("string", "integer"):
                raise ValueError(f"needs its key '{name}' among its columns, as a string or an integer")
        return self
