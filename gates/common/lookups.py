"""Named lookups in reference tables, always within the submission's tenant."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from fivegate.gates.cel.expressions import Expression, Scope, evaluator, show
from fivegate.gates.cel.library import Failure, Variables
from fivegate.gates.cel.shortcut import Evaluator
from fivegate.schemas.contracts.contract import LookupTerms
from fivegate.schemas.json_schema.shape import FieldPath, Shape, list_of, object_of, of_kind
from fivegate.schemas.mistakes import Mistake, at, distrust, suggestion
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.rows import BrokenRow, Row, RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import JsonObject, digest_json

_KEY_TYPES = {"string": str, "integer": int}
_COLUMN_SHAPES = {
    **{kind: of_kind(kind) for kind in ("string", "integer", "number", "boolean")},
    "timestamp": of_kind("string", format="date-time"),
    "date": of_kind("string", format="date"),
    "list": list_of(of_kind("string")),
}
_DIGESTS_KEPT = 256
_digests: dict[RowKey, tuple[Row | None, JsonObject]] = {}


@dataclass(frozen=True, slots=True)
class _Lookup:
    name: str
    terms: LookupTerms
    table: str
    shared: bool
    when: Evaluator | None
    key: Evaluator
    key_types: list[type]


# The row that a lookup needs, why it cannot ask for one, or None if it does not apply.
Asked: TypeAlias = RowKey | Reason | None
Answers: TypeAlias = Mapping[RowKey, Row | BrokenRow | None]


def declared_table(name: str, tables: Mapping[str, TableSettings]) -> TableSettings:
    if name not in tables:
        raise Mistake(f"fivegate.yaml declares no table '{name}'{suggestion(name, tables)}")
    return tables[name]


def row_shape(table: TableSettings) -> Shape:
    shapes = {name: _COLUMN_SHAPES[kind.removesuffix("?")] for name, kind in table.columns.items()}
    return object_of(
        {name: it.or_null() if table.columns[name].endswith("?") else it for name, it in shapes.items()}
    )


def refuse_taken_name(name: str, variables: Collection[str]) -> None:
    # Published contracts may have a lookup or an item named `tool`, which then hides that variable.
    if (name in variables and name != "tool") or name == "each":
        raise Mistake("is already the name of a variable")


def row_digest(key: RowKey, row: Row | None) -> JsonObject:
    """Records often share a row, and a table gives the very same object until that changes."""
    known = _digests.get(key)
    if known is None or known[0] is not row:
        if len(_digests) >= _DIGESTS_KEPT:
            _digests.clear()
        known = _digests[key] = row, {"table": key.table, "key": key.key, "digest": row and digest_json(row)}
    return known[1]


class Lookups:
    """Keys cannot depend on other lookups, which is what keeps a batch to one query a table."""

    def __init__(self, terms: Mapping[str, LookupTerms], scope: Scope, tables: Mapping[str, TableSettings]):
        self.shapes: dict[str, Shape] = {}
        self.reads: dict[str, list[FieldPath]] = {}
        self._lookups: list[_Lookup] = []
        for name, lookup in terms.items():
            with at(name):
                refuse_taken_name(name, scope.variables)
                with at("table"):
                    table = declared_table(lookup.table, tables)
                with at("when"):
                    when = None if lookup.when is None else scope.condition(lookup.when)
                with at("key"):
                    if len(lookup.key) != len(table.key):
                        raise Mistake(f"needs one expression for each of: {', '.join(table.key)}")
                    key = [scope.compile(part) for part in lookup.key]
                    for part, column in zip(key, table.key, strict=True):
                        _check_key(part, column, table.columns[column])
            types = [_KEY_TYPES[table.columns[column]] for column in table.key]
            applies = evaluator([when]) if when else None
            self._lookups.append(
                _Lookup(name, lookup, lookup.table, table.shared, applies, evaluator(key), types)
            )
            self.shapes[name] = row_shape(table).or_null()
            self.reads[name] = [path for part in key for path in part.reads]

    def ask(self, variables: Variables) -> list[Asked]:
        return [_ask(lookup, variables) for lookup in self._lookups]

    def answer(
        self, asked: list[Asked], rows: Answers, variables: Variables, digests: list[JsonObject] | None = None
    ) -> dict[str, Reason]:
        """Add each row to `variables` and to `digests`. Returns the lookups that failed, and why."""
        failures = {}
        for lookup, key in zip(self._lookups, asked, strict=True):
            row = None
            if isinstance(key, RowKey):
                row = rows.get(key)
                if isinstance(row, BrokenRow):
                    failures[lookup.name], row = _fault(lookup, row.message), None
                elif row is None and lookup.terms.missing:
                    failures[lookup.name] = _missing(lookup, key.key)
                if digests is not None:
                    digests.append(row_digest(key, row))
            elif key is not None:
                failures[lookup.name] = key
            variables[lookup.name] = row
        return failures


def _check_key(part: Expression, column: str, declared: str) -> None:
    if (kinds := part.shape.kinds) and declared not in kinds and kinds != {"null"}:
        convert = "string()" if declared == "string" else "int()"
        distrust(
            f"{part.source.strip()} is never of the type of '{column}', which is {declared}; use {convert}"
        )


def _ask(lookup: _Lookup, variables: Variables) -> Asked:
    if lookup.when is not None:
        (applies,) = lookup.when(variables)
        if applies is not True:
            return None if applies is False else _fault(lookup, describe_non_boolean(applies))
    parts = lookup.key(variables)
    if [*map(type, parts)] != lookup.key_types:
        return _unusable(lookup, parts)
    tenant = None if lookup.shared else variables["tenant"]
    if tenant is None and not lookup.shared:
        return _fault(lookup, "the table is divided by tenant, and the submission has none")
    return RowKey(lookup.table, tenant, tuple(parts))


def _unusable(lookup: _Lookup, parts: list[Any]) -> Reason | None:
    for part, wanted in zip(parts, lookup.key_types, strict=True):
        if isinstance(part, Failure):
            # A key that is not given finds no row, but only where no row is a rejection anyway.
            if not (part.missing_field and lookup.terms.missing):
                return _fault(lookup, part.message)
        elif part is not None and type(part) is not wanted:
            return _fault(lookup, f"the key {show(part)} is not of the type that the table declares")
    return _missing(lookup, parts) if lookup.terms.missing else None


def describe_non_boolean(value: Any) -> str:
    return value.message if isinstance(value, Failure) else "the result is neither true nor false"


def _missing(lookup: _Lookup, parts: Sequence[Any]) -> Reason:
    key = ", ".join(
        f"{source.strip()}, which is not given" if part is None or isinstance(part, Failure) else show(part)
        for source, part in zip(lookup.terms.key, parts, strict=True)
    )
    return Reason(lookup.terms.missing or "", "", f"the table {lookup.terms.table} has no row for {key}")


def _fault(lookup: _Lookup, message: str) -> Reason:
    return Reason("rule_error", "", f"lookup {lookup.name}: {message}")
