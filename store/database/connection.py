"""fivegate's own database: its connections, its errors and its migrations."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy
from sqlalchemy import Connection, Row, select, text
from sqlalchemy.exc import DBAPIError, IntegrityError

from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.values import JsonObject
from fivegate.store.database import schema
from fivegate.store.database.engines import CONNECT_SECONDS, locate, postgres_engine, sqlite_engine

_MIGRATION_LOCK = 0x6669766567617465
# A writer that freezes loses its turn, and a commit is on disk before any call depends on it.
_POSTGRES_LIMITS = text(
    "SELECT set_config('idle_in_transaction_session_timeout', '10s', true),"
    " set_config('statement_timeout', '15s', true),"
    " set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"
)
_SQLITE_NEEDS_A_PERSON = (
    "SQLITE_NOTADB",
    "SQLITE_CORRUPT",
    "SQLITE_READONLY",
    "SQLITE_CANTOPEN",
    "SQLITE_ERROR",
)


class Outdated(Unavailable):
    """Another writer has changed what this one read, or is in its way. Nothing was written."""


class Database:
    """Connects to nothing until it is asked to. Safe across threads."""

    def __init__(self, url: str, root: Path) -> None:
        place = locate(url, root, "database")
        self._file = place if isinstance(place, Path) else None
        self._engine = (
            sqlite_engine(place, "rwc", pooled=True) if isinstance(place, Path) else postgres_engine(place)
        )
        if self._file is not None:
            sqlalchemy.event.listen(self._engine, "connect", _overwrite_what_is_deleted)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Raises `Unavailable` or `SetupError`, quoting no data. A failed commit may have happened."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise self._fault(error.orig) from None
        except psycopg.Error as error:
            raise self._fault(error) from None
        except sqlalchemy.exc.TimeoutError:
            raise Unavailable("the database: every connection is in use") from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.transaction() as connection:
            if self._file is None:
                connection.execute(_POSTGRES_LIMITS)
            yield connection

    def revision(self) -> int:
        """0 where fivegate has made no tables yet."""
        if self._file is not None and not self._file.exists():
            return 0
        with self.transaction() as connection:
            return _revision(connection)

    def require_usable(self) -> None:
        revision = self.revision()
        if revision < schema.REVISION:
            raise SetupError(
                f"the database is at migration {revision}, and this release needs {schema.REVISION}; "
                "run `fivegate migrate`"
            )
        with self.transaction() as connection:
            oldest = connection.scalar(select(schema.head.c.oldest_reader))
        if oldest > schema.REVISION:
            raise SetupError(
                f"a newer release has changed the database in a way that this one cannot use (it needs "
                f"migration {oldest}, and this release ends at {schema.REVISION}); upgrade fivegate"
            )

    def migrate(self) -> bool:
        """Safe to run from several processes at once. Returns whether anything changed."""
        if self.revision() >= schema.REVISION:
            return False
        # Slow to import, and seldom needed.
        from alembic import command, config

        with self.transaction() as connection:
            self._lock_for_migration(connection)
            if _revision(connection) >= schema.REVISION:
                return False
            settings = config.Config(attributes={"connection": connection})
            folder = str(files("fivegate.store.database.migrations"))
            settings.set_main_option("script_location", folder.replace("%", "%%"))
            command.upgrade(settings, "head")
        return True

    def drop_leftovers(self, *, rewrite: bool = False) -> bool:
        """SQLite's log holds old pages. Until a `rewrite`, a page can also keep scraps of a row that moved.

        Returns False if a reader was in the way. PostgreSQL vacuums by itself.
        """
        if self._file is None:
            return True
        with self.transaction() as connection:
            if rewrite:
                connection.exec_driver_sql("VACUUM")
            # Writers wait for as long as this does.
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {2000 if rewrite else 50}")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {CONNECT_SECONDS * 1000}")

    def close(self) -> None:
        self._engine.dispose()

    def _lock_for_migration(self, connection: Connection) -> None:
        if self._file is not None:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return
        if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
            raise SetupError(f"the database's encoding is {encoding}; create one with ENCODING 'UTF8'")
        connection.execute(select(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def _fault(self, error: BaseException | None) -> FivegateError:
        if isinstance(error, sqlite3.Error):
            lasting = getattr(error, "sqlite_errorname", "").startswith(_SQLITE_NEEDS_A_PERSON)
            return (SetupError if lasting else Unavailable)(f"the database {self._file}: {error}")
        if not isinstance(error, psycopg.Error) or error.sqlstate is None:
            return Unavailable(f"the database: {str(error).partition(chr(10))[0]}")
        if isinstance(error, psycopg.errors.DivisionByZero | psycopg.errors.LockNotAvailable):
            return Outdated("the database: another writer came first")
        # Whoever needs the tables has seen them, at its start.
        if isinstance(error, psycopg.errors.UndefinedTable):
            return Unavailable(f"the database: {error.diag.message_primary}; is it being restored?")
        # Class 42 is about rights and names. Other messages can quote a row.
        if error.sqlstate.startswith(("42", "3F")):
            return SetupError(f"the database cannot be used: {error.diag.message_primary}")
        return Unavailable(f"the database: {type(error).__name__} (SQLSTATE {error.sqlstate})")


def as_object(row: Row[*tuple[Any, ...]]) -> JsonObject:
    """SQLAlchemy's names are a subclass of `str`, which orjson refuses as keys."""
    return {str(name): value for name, value in row._asdict().items()}


def _overwrite_what_is_deleted(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA secure_delete = ON")


def _revision(connection: Connection) -> int:
    if not sqlalchemy.inspect(connection).has_table(schema.VERSION_TABLE):
        return 0
    return int(connection.scalar(text(f"SELECT version_num FROM {schema.VERSION_TABLE}")) or 0)
