"""A row from any source, held to its table's columns and schema."""

from collections.abc import Iterable

import orjson

from fivegate.gates.structure.validator import Validator
from fivegate.schemas.json_schema.inert import as_meant, inert_keywords
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.records.rows import Row
from fivegate.schemas.settings.tables import ColumnType, TableSettings
from fivegate.schemas.values import Json
from fivegate.store.tables.columns import Misfit, plain_json, read_cell


def check_schema(schema: Json) -> None:
    Validator(schema)
    for place, complaint in inert_keywords(SchemaReader(as_meant(schema))):
        raise Mistake(complaint, *place)


class RowReader:
    """Raises `Misfit`."""

    def __init__(self, settings: TableSettings) -> None:
        self._columns, self._shape = settings.columns, settings.shape
        self._validator = None if settings.row_schema is None else Validator(as_meant(settings.row_schema))

    def from_cells(self, cells: Iterable[object]) -> Row:
        """They are in the order of the columns."""
        named = zip(self._columns.items(), cells, strict=True)
        return self.checked({name: read_cell(name, declared, cell) for (name, declared), cell in named})

    def from_json(self, fields: Row) -> Row:
        """As the strict parser gives them. Like other columns, a field that nothing names is left out."""
        if self._columns:
            return self.checked(
                {name: _field(name, it, fields.get(name)) for name, it in self._columns.items()}
            )
        if self._shape.others is None:
            fields = {name: value for name, value in fields.items() if name in self._shape.fields}
        return self.checked(plain_json(fields))

    def checked(self, row: Row) -> Row:
        """With each number of the type that the schema gives it."""
        if self._validator is None:
            return row
        for violation in self._validator.violations(row):
            # The validator's other messages quote the value.
            lack = f": {violation.message}" if violation.message.endswith("is a required property") else ""
            raise Misfit(f"{violation.path or 'the row'} does not fit the table's schema{lack}")
        typed: Row = self._shape.typed(row)
        return typed | {
            name: row[name] for name, kind in self._columns.items() if not kind.startswith("json")
        }


def _field(name: str, declared: ColumnType, value: Json) -> Json:
    if value is not None and declared.startswith("json"):
        return plain_json({name: value})[name]
    return read_cell(name, declared, value)


def in_a_fixed_order(rows: list[Row]) -> list[Row]:
    """By their columns in turn. A database may give any order, and a retry must be the same command."""

    def rank(value: Json) -> tuple[int, Json]:
        if isinstance(value, dict | list):
            return 3, orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
        return (0, 0) if value is None else (2 if isinstance(value, str) else 1, value)

    return sorted(rows, key=lambda row: [*map(rank, row.values())])
