"""Transactions with a deadline on PostgreSQL and SQLite, and what their errors prove."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from fivegate.reconcile.adapters.interface import Call, NotSent, Refused, Surroundings
from fivegate.reconcile.adapters.sql.statement import SqlStatement
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.values import Json, JsonObject, format_time
from fivegate.store.database.engines import locate, postgres_engine, sqlite_engine
from fivegate.store.remote.templates import Unfit

FAILURES = (SQLAlchemyError, psycopg.Error, sqlite3.Error, TimeoutError, Unfit)

_MAX_ROWS = 100
# By SQLSTATE, or else by its class.
_POSTGRES: dict[str, Refused | NotSent] = {
    **dict.fromkeys(("22", "42804", "54000"), Refused("invalid_command")),
    **dict.fromkeys(("23", "44", "P0"), Refused()),
    **dict.fromkeys(("28", "42501"), NotSent("unauthorised")),
    **dict.fromkeys(("0A", "21", "3D", "3F", "42"), NotSent("misconfigured")),
    **dict.fromkeys(("40001", "40P01", "53300"), NotSent("throttled")),
    **dict.fromkeys(("55P03", "57014"), NotSent("timeout")),
}
# The classes that PostgreSQL defines. Any other was raised by the user's own code, to turn the command down.
_POSTGRES_CLASSES = frozenset(
    "00 01 02 03 08 09 0A 0B 0F 0L 0P 0Z 10 20 21 22 23 24 25 26 27 28 2B 2D 2F 34 38 39 3B 3D 3F "  # noqa: SIM905
    "40 42 44 53 54 55 57 58 72 F0 HV P0 XX".split()
)
_SQLITE: dict[int, Refused | NotSent] = {
    sqlite3.SQLITE_CONSTRAINT: Refused(),
    **dict.fromkeys((sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG), Refused("invalid_command")),
    **dict.fromkeys((sqlite3.SQLITE_ERROR, sqlite3.SQLITE_NOTADB), NotSent("misconfigured")),
    **dict.fromkeys((sqlite3.SQLITE_BUSY, sqlite3.SQLITE_INTERRUPT), NotSent("timeout")),
    sqlite3.SQLITE_READONLY: NotSent("unauthorised"),
    sqlite3.SQLITE_CANTOPEN: NotSent("unreachable"),
}


class SqlResult(NamedTuple):
    rows: list[JsonObject]
    has_matched: bool


class Transaction:
    def __init__(self, connection: Any, deadline: float) -> None:
        self._connection, self._deadline = connection, deadline
        self._is_sqlite = isinstance(connection, sqlite3.Connection)

    def begin(self, key: str | None, *, read_only: bool) -> None:
        if self._is_sqlite:
            self._connection.set_progress_handler(lambda: time.monotonic() > self._deadline, 100_000)
            self._connection.execute("PRAGMA foreign_keys = ON")
            self._limit()
            # Otherwise a guard's SELECT would run outside the transaction.
            self._connection.execute("BEGIN" if read_only and key is None else "BEGIN IMMEDIATE")
            self._connection.execute(f"PRAGMA query_only = {read_only}")
            return
        if read_only:
            # At any other level, it would see the rows as they were before it waited.
            self._connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED READ ONLY")
        if key is not None:
            self._limit()
            self._connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [key])

    def run(self, statement: SqlStatement, call: Call) -> SqlResult:
        self._limit()
        before = self._connection.total_changes if self._is_sqlite else 0
        cursor = self._connection.execute(statement.sql, statement.parameters(call))
        if cursor.description is None:
            # SQLite gives no count after a WITH, and PostgreSQL none for a CALL.
            changed = self._connection.total_changes - before if self._is_sqlite else cursor.rowcount
            return SqlResult([], changed != 0)
        names, rows = [column[0] for column in cursor.description], cursor.fetchmany(_MAX_ROWS)
        cursor.close()
        return SqlResult([dict(zip(names, map(_as_json, row), strict=True)) for row in rows], bool(rows))

    def commit(self) -> None:
        self._connection.commit()

    def _limit(self) -> None:
        left = math.ceil((self._deadline - time.monotonic()) * 1000)
        if left <= 0:
            raise TimeoutError
        # The last keeps a frozen worker from holding the user's rows locked.
        self._connection.execute(
            f"PRAGMA busy_timeout = {left}"
            if self._is_sqlite
            else f"SET LOCAL statement_timeout = {left}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {left}"
        )


class TargetDatabase:
    def __init__(self, url: str, surroundings: Surroundings) -> None:
        try:
            location = locate(url, surroundings.root, "database")
        except SetupError as error:
            raise Mistake(str(error).removeprefix("database: its database URL "), "database") from None
        self._seconds = surroundings.timeout.total_seconds()
        if isinstance(location, Path):
            self.marker, self._engine = "?", sqlite_engine(location, "rw")
        else:
            self.marker, self._engine = "%s", postgres_engine(location, connections=surroundings.concurrency)

    def deadline(self) -> float:
        return time.monotonic() + self._seconds

    @contextmanager
    def transaction(
        self, deadline: float, key: str | None, *, read_only: bool = False
    ) -> Iterator[Transaction]:
        """Rolled back, unless it is committed. Transactions with the same `key` take turns."""
        pooled = self._engine.raw_connection()
        try:
            transaction = Transaction(pooled.driver_connection, deadline)
            transaction.begin(key, read_only=read_only)
            yield transaction
        finally:
            # The pool would roll back too, but logs the server's own words if that fails.
            try:
                pooled.rollback()
            except FAILURES:
                pooled.invalidate()
            with suppress(*FAILURES):
                pooled.close()

    def close(self) -> None:
        self._engine.dispose()


def meaning(failure: BaseException) -> Refused | NotSent:
    """What a failure means, provided that its transaction did not commit."""
    error = failure.orig if isinstance(failure, DBAPIError) else failure
    if isinstance(error, Unfit):
        return Refused("invalid_command")
    if isinstance(error, TimeoutError):
        return NotSent("timeout")
    if isinstance(error, psycopg.Error) and (state := error.sqlstate):
        other = NotSent("server_error") if state[:2] in _POSTGRES_CLASSES else Refused()
        return _POSTGRES.get(state) or _POSTGRES.get(state[:2], other)
    if code := getattr(error, "sqlite_errorcode", None):
        return _SQLITE.get(code & 0xFF, NotSent("server_error"))
    if isinstance(error, psycopg.DataError):
        # The driver's own, as for a NUL in text.
        return Refused("invalid_command")
    if isinstance(error, psycopg.ProgrammingError | sqlite3.Error):
        return NotSent("misconfigured")
    return NotSent("unreachable")


def undid_the_commit(failure: BaseException) -> bool:
    """Whether the database itself said that it did not commit."""
    if isinstance(failure, psycopg.Error):
        is_refusal = failure.sqlstate is not None and isinstance(meaning(failure), Refused)
        return is_refusal or failure.sqlstate in ("40001", "40P01")
    return getattr(failure, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_BUSY)


def is_a_repeat(failure: BaseException) -> bool:
    repeats = (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY)
    return (
        isinstance(failure, psycopg.errors.UniqueViolation | psycopg.errors.ExclusionViolation)
        or getattr(failure, "sqlite_errorcode", None) in repeats
    )


def _as_json(value: object) -> Json:
    """As a command would write it."""
    match value:
        case None | str() | int() | float() | dict():
            return value
        case Decimal() if value.is_finite():
            return int(value) if value == int(value) else float(value)
        case datetime() if value.tzinfo:
            return format_time(value)
        case date():
            return value.isoformat()
        case bytes():
            return value.hex()
        case list():
            return [_as_json(item) for item in value]
    return str(value)
