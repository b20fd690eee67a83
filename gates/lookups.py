"""Named lookups in reference tables, always within the submission's tenant."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fivegate.gates.expressions import Expression, Failure, Group, Scope, Variables, show
from fivegate.schemas.contract import LookupTerms
from fivegate.schemas.mistakes import Mistake, at, suggestion
from fivegate.schemas.outcome import Reason
from fivegate.schemas.record import Found
from fivegate.schemas.shape import FieldPath, Shape
from fivegate.schemas.tables import BrokenRow, RowKey, Rows, TableSettings
from fivegate.schemas.values import JsonObject, digest_json

_KEY_TYPES = {"string": str, "integer": int}


class _Lookup(NamedTuple):
    name: str
    terms: LookupTerms
    table: TableSettings
    key_types: list[type]
    # Where its condition and its key's parts stand in the group of expressions.
    span: slice


class Answers(NamedTuple):
    found: dict[str, Found]
    # By lookup: a row that had to exist and does not, or a fault.
    failures: dict[str, Reason]
    # For the trail.
    digests: list[JsonObject]


def declared_table(name: str, tables: Mapping[str, TableSettings]) -> TableSettings:
    if name not in tables:
        raise Mistake(f"fivegate.yaml declares no table '{name}'{suggestion(name, tables)}")
    return tables[name]


class Lookups:
    """Keys cannot depend on other lookups, which is what keeps a batch to one query a table."""

    def __init__(self, terms: Mapping[str, LookupTerms], scope: Scope, tables: Mapping[str, TableSettings]):
        self.shapes: dict[str, Shape] = {}
        self.reads: dict[str, list[FieldPath]] = {}
        self._lookups: list[_Lookup] = []
        expressions: list[Expression] = []
        for name, lookup in terms.items():
            with at(name):
                if name in scope.variables:
                    raise Mistake("is already the name of a variable")
                with at("table"):
                    table = declared_table(lookup.table, tables)
                with at("when"):
                    when = scope.condition(lookup.when or "true")
                with at("key"):
                    if len(lookup.key) != len(table.key):
                        raise Mistake(f"needs one expression for each of: {', '.join(table.key)}")
                    key = [scope.compile(part) for part in lookup.key]
            span = slice(len(expressions), len(expressions) + 1 + len(key))
            expressions += [when, *key]
            types = [_KEY_TYPES[table.columns[column]] for column in table.key]
            self._lookups.append(_Lookup(name, lookup, table, types, span))
            self.shapes[name] = Shape.of(table.columns)
            self.reads[name] = [path for part in key for path in part.reads]
        self._group = Group(scope, expressions)

    def keys(self, variables: Variables) -> list[RowKey | Reason | None]:
        """For each lookup: the row that it needs, why it cannot ask, or None if it does not apply."""
        values = self._group.evaluate(variables)
        return [_key(lookup, variables["tenant"], *values[lookup.span]) for lookup in self._lookups]

    def answers(self, keys: list[RowKey | Reason | None], rows: Rows) -> Answers:
        answers = Answers({}, {}, [])
        for lookup, key in zip(self._lookups, keys, strict=True):
            if not isinstance(key, RowKey):
                answers.found[lookup.name] = Found(None, None)
                if key is not None:
                    answers.failures[lookup.name] = key
                continue
            row = rows.get(key)
            if isinstance(row, BrokenRow):
                answers.failures[lookup.name] = _fault(lookup, row.message)
                row = None
            elif row is None and lookup.terms.missing:
                answers.failures[lookup.name] = _missing(lookup, key.key)
            answers.found[lookup.name] = Found(key, row)
            digest = None if row is None else digest_json(row)
            answers.digests.append({"table": key.table, "key": list(key.key), "digest": digest})
        return answers


def _key(lookup: _Lookup, tenant: str | None, applies: Any, *parts: Any) -> RowKey | Reason | None:
    if applies is not True:
        return None if applies is False else _fault(lookup, describe_non_boolean(applies))
    for part, wanted in zip(parts, lookup.key_types, strict=True):
        if type(part) is wanted:
            continue
        if lookup.terms.missing and (part is None or (isinstance(part, Failure) and part.missing_field)):
            return _missing(lookup, parts)
        if part is None:
            return None
        if isinstance(part, Failure):
            return _fault(lookup, part.message)
        return _fault(lookup, f"the key {show(part)} is not of the type that the table declares")
    if lookup.table.shared:
        return RowKey(lookup.terms.table, None, parts)
    if tenant is None:
        return _fault(lookup, "the table is divided by tenant, and the submission has none")
    return RowKey(lookup.terms.table, tenant, parts)


def describe_non_boolean(value: Any) -> str:
    return value.message if isinstance(value, Failure) else "the result is neither true nor false"


def _missing(lookup: _Lookup, parts: tuple[Any, ...]) -> Reason:
    key = ", ".join(
        f"{source.strip()}, which is not given" if part is None or isinstance(part, Failure) else show(part)
        for source, part in zip(lookup.terms.key, parts, strict=True)
    )
    return Reason(lookup.terms.missing or "", "", f"the table {lookup.terms.table} has no row for {key}")


def _fault(lookup: _Lookup, message: str) -> Reason:
    return Reason("rule_error", "", f"lookup {lookup.name}: {message}")
