"""A table that is the user's own SELECT, on PostgreSQL or SQLite."""

import re
import sqlite3
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import psycopg
import sqlalchemy
from sqlalchemy import URL, Connection, Engine
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.rows import BrokenRow, Row, RowKey, Rows
from fivegate.schemas.settings.tables import SEVERAL_ROWS, TableSettings
from fivegate.store.database.engines import Location, locate, postgres_engine, sqlite_engine
from fivegate.store.tables.columns import Misfit, read_cell
from fivegate.store.tables.rows import RowReader, in_a_fixed_order

STATEMENT_SECONDS = 15.0

_TOKEN = re.compile(
    r"""(?P<filler> --[^\n]* | /\*.*?\*/ | [\s;]+ )
      | [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | (?P<tag>\$\w*\$).*?(?P=tag) | \w+ | .""",
    re.VERBOSE | re.DOTALL,
)

# The tenant, unless the table is shared, and then the key's parts.
_Identity: TypeAlias = tuple[str | int | None, ...]
_Found: TypeAlias = dict[_Identity, Row | BrokenRow]
# Drivers raise the last two unwrapped, for a key that they cannot send.
_FAILURES = (SQLAlchemyError, psycopg.Error, Misfit, OverflowError, UnicodeError)


class _Cause(NamedTuple):
    """A failure in words that are safe to log. Most of a database's own words can quote data."""

    words: str
    may_be_a_key: bool = False


class _Database(ABC):
    engine: Engine
    placeholder: str
    max_parameters: int
    max_spellings: int
    # The time to plan a filter grows with the square of its ORs.
    max_alternatives: int

    @abstractmethod
    def escape(self, sql: str) -> str:
        """Keep the driver from finding placeholders in a piece of SQL."""

    @abstractmethod
    def spellings(self, part: str | int | None) -> Sequence[object]:
        """The values to bind so that a key's part is found, whatever the type of its column."""

    @abstractmethod
    def configure(self, connection: Connection, *, probing: bool) -> None:
        """Set the limits of the transaction that has just begun."""

    @abstractmethod
    def _explain(self, error: BaseException | None) -> _Cause: ...

    def cause(self, error: Exception) -> _Cause:
        if isinstance(error, Misfit):
            return _Cause(str(error), may_be_a_key=True)
        if isinstance(error, OverflowError | UnicodeError):
            return _Cause("a value cannot be encoded", may_be_a_key=True)
        if isinstance(error, sqlalchemy.exc.TimeoutError):
            return _Cause("every connection is in use")
        return self._explain(error.orig if isinstance(error, DBAPIError) else error)


class _Sqlite(_Database):
    placeholder = "?"
    max_parameters, max_spellings, max_alternatives = 32766, 2, 500
    _INTEGER = re.compile(r"-?[0-9]{1,18}")
    _ABOUT_THE_QUERY = re.compile(
        r"no such (table|column|function|collation)|ambiguous column|.*syntax error$|incomplete input"
    )

    def __init__(self, path: Path) -> None:
        self._path = path
        self.engine = sqlite_engine(path, "ro")

    def escape(self, sql: str) -> str:
        return sql

    def spellings(self, part: str | int | None) -> Sequence[object]:
        # In a computed or untyped column, 7 does not equal '7'.
        text = str(part)
        return (text, int(text)) if self._INTEGER.fullmatch(text) else (part,)

    def configure(self, connection: Connection, *, probing: bool) -> None:
        deadline = time.monotonic() + STATEMENT_SECONDS
        connection.connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)

    def _explain(self, error: BaseException | None) -> _Cause:
        code = getattr(error, "sqlite_errorcode", None)
        if isinstance(error, sqlite3.ProgrammingError) or self._ABOUT_THE_QUERY.match(str(error)):
            return _Cause(str(error))
        if code is None:
            return _Cause("a value cannot be decoded", may_be_a_key=True)
        if code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_MISMATCH):
            return _Cause("SQLite cannot evaluate the query", may_be_a_key=True)
        if code == sqlite3.SQLITE_INTERRUPT:
            return _Cause("the query timed out")
        return _Cause(f"{self._path}: {error}")


class _Postgres(_Database):
    placeholder = "%s"
    max_parameters, max_spellings, max_alternatives = 65535, 1, 5000
    # Cardinality, data, a domain's constraint, what functions raise, and a value's size.
    _CLASSES_THAT_A_KEY_CAN_CAUSE = ("21", "22", "23", "2F", "38", "39", "P0", "54")

    def __init__(self, url: URL) -> None:
        self.engine = postgres_engine(url, read_only=True)

    def escape(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def spellings(self, part: str | int | None) -> Sequence[object]:
        # A string is sent with no type, so it takes its column's, and the index applies.
        return (part,)

    def configure(self, connection: Connection, *, probing: bool) -> None:
        # Compiling a long filter takes longer than running it.
        settings = f"SET LOCAL statement_timeout = {round(STATEMENT_SECONDS * 1000)}; SET LOCAL jit = off"
        if probing:
            # Otherwise the planner sees that NULL matches nothing, and skips the query.
            settings += "; SET LOCAL plan_cache_mode = force_generic_plan"
        connection.exec_driver_sql(settings)

    def _explain(self, error: BaseException | None) -> _Cause:
        if not isinstance(error, psycopg.Error):
            return _Cause(type(error).__name__)
        state = error.sqlstate
        if state is None:
            if isinstance(error, psycopg.DataError):
                return _Cause("a value cannot be sent or read", may_be_a_key=True)
            return _Cause(str(error).partition("\n")[0])
        words = f"{type(error).__name__} (SQLSTATE {state})"
        names_only_the_query = state.startswith("42") and (error.diag.statement_position or state == "42501")
        if names_only_the_query or state == psycopg.errors.QueryCanceled.sqlstate:
            words += f": {error.diag.message_primary}"
        return _Cause(words, state.startswith(self._CLASSES_THAT_A_KEY_CAN_CAUSE))


class Databases:
    """One engine for each database, however many tables use it. None connects until it is asked to."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[Location, _Database] = {}

    def at(self, url: str, table: str) -> _Database:
        place = locate(url, self._root, f"table '{table}'")
        if place not in self._known:
            self._known[place] = _Sqlite(place) if isinstance(place, Path) else _Postgres(place)
        return self._known[place]

    def close(self) -> None:
        for database in self._known.values():
            database.engine.dispose()


class SqlTable:
    def __init__(self, name: str, settings: TableSettings, database: _Database) -> None:
        assert settings.query is not None
        self._name, self._settings, self._database = name, settings, database
        self._identifying = [(column, settings.columns[column]) for column in settings.key]
        if not settings.shared:
            self._identifying.insert(0, (settings.tenant_column, "string"))
        self._filtered = [database.escape(_qualified(column)) for column, _ in self._identifying]
        self._reader = RowReader(settings)
        selected = [
            *self._filtered,
            *(database.escape(_selected(*each)) for each in settings.columns.items()),
        ]
        query = database.escape(_without_ending(settings.query))
        self._head = f"SELECT {', '.join(selected)} FROM (\n{query}\n) AS fivegate WHERE "
        self._keys_a_query = database.max_parameters // (len(self._filtered) * database.max_spellings)

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        if self._settings.shared:
            asked = {key: key.key for key in keys}
        else:
            asked = {key: (key.tenant, *key.key) for key in keys if key.tenant is not None}
        if not asked:
            return {}
        found: _Found = {}
        try:
            with self._database.engine.connect() as connection:
                for chunk in self._chunks(dict.fromkeys(asked.values())):
                    found |= self._bisect(connection, chunk)
        except _FAILURES as error:
            raise Unavailable(f"table '{self._name}': {self._database.cause(error).words}") from None
        return {key: found[identity] for key, identity in asked.items() if identity in found}

    def _chunks(self, identities: Iterable[_Identity]) -> Iterator[list[_Identity]]:
        chunk: list[_Identity] = []
        beginnings: set[_Identity] = set()
        for identity in identities:
            beginnings.add(identity[:-1])
            if len(chunk) == self._keys_a_query or len(beginnings) > self._database.max_alternatives:
                yield chunk
                chunk, beginnings = [], {identity[:-1]}
            chunk.append(identity)
        yield chunk

    def _bisect(self, connection: Connection, identities: list[_Identity], *, probed: bool = False) -> _Found:
        """Select rows. If some keys break the query, halve the batch until each stands alone."""
        try:
            return self._match(identities, self._select(connection, identities))
        except _FAILURES as error:
            cause = self._database.cause(error)
            if not cause.may_be_a_key:
                raise
        if not probed:
            # A key of NULLs fits any column and matches no row, so if that fails too, no key is to blame.
            self._select(connection, [(None,) * len(self._filtered)], probing=True)
        if len(identities) == 1:
            return {identities[0]: BrokenRow(f"the key breaks table '{self._name}': {cause.words}")}
        middle = len(identities) // 2
        first_half = self._bisect(connection, identities[:middle], probed=True)
        return first_half | self._bisect(connection, identities[middle:], probed=True)

    def _select(
        self, connection: Connection, identities: list[_Identity], *, probing: bool = False
    ) -> Sequence[Sequence[object]]:
        condition, parameters = self._condition(identities)
        with connection.begin():
            self._database.configure(connection, probing=probing)
            return connection.exec_driver_sql(self._head + condition, tuple(parameters)).all()

    def _condition(self, identities: list[_Identity]) -> tuple[str, list[object]]:
        """Ask for just these keys, with one IN list for all that differ only in their last part."""
        endings: dict[_Identity, list[str | int | None]] = defaultdict(list)
        for identity in identities:
            endings[identity[:-1]].append(identity[-1])
        alternatives: list[str] = []
        parameters: list[object] = []
        for beginning, last_parts in endings.items():
            tests = []
            for column, parts in zip(self._filtered, [*zip(beginning), last_parts], strict=True):
                values = [value for part in parts for value in self._database.spellings(part)]
                tests.append(f"{column} IN ({', '.join([self._database.placeholder] * len(values))})")
                parameters += values
            alternatives.append(" AND ".join(tests))
        return _any_of(alternatives), parameters

    def _match(self, identities: list[_Identity], results: Iterable[Sequence[object]]) -> _Found:
        """Keep only exact matches: the database may ignore letter case, or read '07' as 7."""
        wanted, width = set(identities), len(self._identifying)
        found: defaultdict[_Identity, list[Sequence[object]]] = defaultdict(list)
        for cells in results:
            identity = tuple(
                read_cell(column, declared, cell)
                for (column, declared), cell in zip(self._identifying, cells[:width], strict=True)
            )
            if identity in wanted:
                found[identity].append(cells[width:])
        return {identity: self._read(its) for identity, its in found.items()}

    def _read(self, results: list[Sequence[object]]) -> Row | BrokenRow:
        if len(results) > 1 and not self._settings.many:
            return BrokenRow(f"table '{self._name}' has more than one row for the key")
        try:
            rows = [*map(self._reader.from_cells, results)]
        except Misfit as misfit:
            return BrokenRow(f"in table '{self._name}', {misfit}")
        return {SEVERAL_ROWS: in_a_fixed_order(rows)} if self._settings.many else rows[0]


def _selected(column: str, declared: str) -> str:
    # A driver would parse JSON leniently, and its strings could then not be told from text to be parsed.
    return f"CAST({_qualified(column)} AS TEXT)" if declared.startswith("json") else _qualified(column)


def _qualified(column: str) -> str:
    # Unqualified, a quoted name that SQLite does not know would be taken for a string.
    return 'fivegate."' + column.replace('"', '""') + '"'


def _without_ending(query: str) -> str:
    """Drop the semicolons and comments after a query's last word, so that it can be a subquery."""
    return query[: max((token.end() for token in _TOKEN.finditer(query) if not token["filler"]), default=0)]


def _any_of(conditions: list[str]) -> str:
    """Join with OR as a balanced tree, because SQLite limits the depth of an expression."""
    if len(conditions) == 1:
        return conditions[0]
    middle = len(conditions) // 2
    return f"({_any_of(conditions[:middle])} OR {_any_of(conditions[middle:])})"
