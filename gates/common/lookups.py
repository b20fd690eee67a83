"""Named lookups in reference tables, always within the submission's tenant."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fivegate.gates.cel.expressions import Scope, evaluator, show
from fivegate.gates.cel.library import Failure, Variables
from fivegate.gates.common.work import Asked, Work
from fivegate.schemas.contracts.contract import LookupTerms
from fivegate.schemas.json_schema.shape import ANYTHING, Shape, list_of
from fivegate.schemas.mistakes import Mistake, at, distrust, suggestion
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.rows import BrokenRow, RowKey
from fivegate.schemas.settings.tables import SEVERAL_ROWS, TableSettings
from fivegate.schemas.values import Json

_KEY_TYPES = {"string": str, "integer": int}


def declared_table(name: str, tables: Mapping[str, TableSettings]) -> TableSettings:
    if name not in tables:
        raise Mistake(f"fivegate.yaml declares no table '{name}'{suggestion(name, tables)}")
    return tables[name]


class Lookup:
    """Asks for its rows in one round, and takes them in the next. `earlier` may be null for want of a row."""

    def __init__(
        self,
        name: str,
        terms: LookupTerms,
        scope: Scope,
        tables: Mapping[str, TableSettings],
        earlier: Collection[str],
    ) -> None:
        with at("table"):
            table = declared_table(terms.table, tables)
        with at("when"):
            when = None if terms.when is None else scope.condition(terms.when)
        with at("key" if terms.key else "keys"):
            key = [scope.compile(source) for source in terms.key or [terms.keys or ""]]
            shapes = [part.shape for part in key] if terms.key else _parts_of_each(key[0].shape, table)
            self._sources = [part.source.strip() for part in key] * (1 if terms.key else len(shapes))
            _check_key(self._sources, shapes, table)
        self.name, self._table, self._missing = name, terms.table, terms.missing
        self._shared, self._many, self._is_listed = table.shared, table.many, terms.key is None
        self._when, self._key = evaluator([when]) if when else None, evaluator(key)
        self._key_types = [_KEY_TYPES[kind] for kind in table.key_types.values()]
        self.reads = [path for part in key for path in part.reads]
        self.needs = frozenset().union(*(each.needs for each in (*key, when) if each))
        self._follows = [each for each in earlier if any(each in part.needs for part in key)]
        found = list_of(table.shape) if table.many else table.shape
        self.shape = (list_of(found.or_null()) if self._is_listed else found).or_null()

    def ask(self, work: Work) -> None:
        if work.failed and not self.needs.isdisjoint(work.failed):
            # It would only repeat that failure.
            work.failed[self.name] = work.asked[self.name] = None
            return
        work.asked[self.name] = asked = self._asked(work.variables)
        if type(asked) is RowKey:
            work.wanted.append(asked)
        elif isinstance(asked, list):
            work.wanted += [key for key in asked if isinstance(key, RowKey)]

    def answer(self, work: Work) -> None:
        asked = work.asked.pop(self.name)
        if isinstance(asked, list):
            found = [self._found(each, work) for each in asked]
            work.variables[self.name] = None if self.name in work.failed else found
        else:
            work.variables[self.name] = self._found(asked, work)

    def _found(self, asked: Asked, work: Work) -> Json:
        if isinstance(asked, RowKey):
            row = work.rows[asked]
            if isinstance(row, dict):
                return row[SEVERAL_ROWS] if self._many else row
            if isinstance(row, BrokenRow):
                asked = self._fault(row.message)
            elif self._missing:
                asked = self._no_row(asked.key)
            else:
                return [] if self._many else None
        if asked is not None:
            work.failed.setdefault(self.name, asked)
        return None

    def _asked(self, variables: Variables) -> Asked | list[Asked]:
        if self._when is not None:
            (applies,) = self._when(variables)
            if applies is not True:
                return None if applies is False else self._fault(describe_non_boolean(applies))
        parts = self._key(variables)
        if not self._is_listed:
            return self._row_key(parts, variables)
        if not isinstance(keys := parts[0], list):
            if keys is None or isinstance(keys, Failure):
                return self._unusable([keys] * len(self._key_types), variables)
            return self._fault("'keys' does not give a list")
        if len(self._key_types) == 1:
            return [self._row_key([key], variables) for key in keys]
        if not all(isinstance(key, list) and len(key) == len(self._key_types) for key in keys):
            return self._fault(f"each of the keys must be a list of {len(self._key_types)} parts")
        return [self._row_key(key, variables) for key in keys]

    def _row_key(self, parts: list[Any], variables: Variables) -> Asked:
        if [*map(type, parts)] != self._key_types:
            return self._unusable(parts, variables)
        tenant = None if self._shared else variables["tenant"]
        if tenant is None and not self._shared:
            return self._fault("the table is divided by tenant, and the submission has none")
        return RowKey(self._table, tenant, tuple(parts))

    def _unusable(self, parts: list[Any], variables: Variables) -> Reason | None:
        # A row that is null leads to no other.
        follows_null = any(variables.get(name, True) is None for name in self._follows)
        for part, wanted in zip(parts, self._key_types, strict=True):
            if isinstance(part, Failure):
                # A key that is not given finds no row, but only where no row is a rejection anyway.
                if not (follows_null or (part.missing_field and self._missing)):
                    return self._fault(part.message)
            elif part is not None and type(part) is not wanted:
                return self._fault(f"the key {show(part)} is not of the type that the table declares")
        return self._no_row(parts) if self._missing else None

    def _no_row(self, parts: Sequence[Any]) -> Reason:
        key = ", ".join(
            f"{source}, which is not given" if part is None or isinstance(part, Failure) else show(part)
            for source, part in zip(self._sources, parts, strict=True)
        )
        return Reason(self._missing or "", "", f"the table {self._table} has no row for {key}")

    def _fault(self, message: str) -> Reason:
        return Reason("rule_error", "", f"lookup {self.name}: {message}")


def _parts_of_each(keys: Shape, table: TableSettings) -> list[Shape]:
    if keys.kinds is not None and "array" not in keys.kinds:
        raise Mistake("must give a list; for one row, write 'key'")
    return [keys.items or ANYTHING] if len(table.key_types) == 1 else [ANYTHING] * len(table.key_types)


def _check_key(sources: list[str], shapes: list[Shape], table: TableSettings) -> None:
    if len(shapes) != len(table.key_types):
        raise Mistake(f"needs one expression for each of: {', '.join(table.key_types)}")
    for source, shape, (column, declared) in zip(sources, shapes, table.key_types.items(), strict=True):
        if (kinds := shape.kinds) and declared not in kinds and kinds != {"null"}:
            convert = "string()" if declared == "string" else "int()"
            remedy = "for several rows, write 'keys'" if "array" in kinds else f"use {convert}"
            distrust(f"{source} is never of the type of '{column}', which is {declared}; {remedy}")


def describe_non_boolean(value: Any) -> str:
    return value.message if isinstance(value, Failure) else "the result is neither true nor false"
