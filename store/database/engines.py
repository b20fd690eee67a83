"""Connections to PostgreSQL and SQLite that never wait for ever, and never show a password."""

import re
import sqlite3
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, TypeAlias

import psycopg
import sqlalchemy
from psycopg.conninfo import make_conninfo
from sqlalchemy import URL, Engine, NullPool, QueuePool
from sqlalchemy.exc import ArgumentError

from fivegate.schemas.errors import SetupError

CONNECT_SECONDS = 5
ANSWER_SECONDS = 20.0

_SEVERAL_HOSTS = re.compile(r"(postgres[^:]*://(?:[^@]*@)?)([^@/?]*,[^@/?]*)([/?][^@]*)?")
_HOST = re.compile(r"(?:\[([\da-fA-F:.]+)\]|([^:\[\]]+))(?::(\d+))?")

# A PostgreSQL server, or a SQLite file.
Location: TypeAlias = URL | Path


def locate(text: str, root: Path, what: str) -> Location:
    """`what` names the URL's owner, for the error."""
    try:
        url = _parse(text)
        backend = url.get_backend_name()
        if backend == "sqlite" and not url.host and url.database and url.database != ":memory:":
            return root.absolute() / url.database
        if backend in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
            make_conninfo(**dict.fromkeys(url.query, ""))
            return url.set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError, psycopg.Error):
        # The libraries' own messages can quote the password.
        pass
    raise SetupError(
        f"{what}: its database URL must look like sqlite:///file.db or "
        "postgresql://user:password@host:5432/name, with only libpq's options, "
        "and with any @ in the password written as %40"
    )


def _parse(text: str) -> URL:
    """libpq takes a list of hosts before the path, and SQLAlchemy only after it."""
    several = _SEVERAL_HOSTS.fullmatch(text)
    if several is None:
        return sqlalchemy.make_url(text)
    hosts = [match for host in several[2].split(",") if (match := _HOST.fullmatch(host))]
    if len(hosts) <= several[2].count(","):
        raise ValueError
    listed = {
        "host": ",".join(host[1] or host[2] for host in hosts),
        "port": ",".join(host[3] or "5432" for host in hosts),
    }
    return sqlalchemy.make_url(several[1] + (several[3] or "")).update_query_dict(listed)


def sqlite_engine(path: Path, mode: str, *, pooled: bool = False) -> Engine:
    """`mode` is SQLite's: ro, rw, or rwc to create the file."""

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(
            f"{path.as_uri()}?mode={mode}", uri=True, timeout=CONNECT_SECONDS, check_same_thread=False
        )

    # A kept connection saves a checkpoint at each close, but would go on using a replaced file.
    pool = QueuePool if pooled else NullPool
    return sqlalchemy.create_engine("sqlite://", creator=connect, poolclass=pool, hide_parameters=True)


def postgres_engine(url: URL, *, read_only: bool = False, connections: int = 5) -> Engine:
    def connect(_dialect: object, _record: object, _args: object, given: dict[str, Any]) -> object:
        timeouts = {
            "connect_timeout": CONNECT_SECONDS,
            "tcp_user_timeout": round(ANSWER_SECONDS * 1000),
            "keepalives_idle": 30,
        }
        # A prepared statement breaks when a column's type changes, and behind many poolers.
        fixed = {"client_encoding": "utf8", "prepare_threshold": None}
        connection = _ImpatientConnection.connect(**{**timeouts, **given, **fixed})
        connection.read_only = read_only or None
        connection.adapters.register_loader("bpchar", _UnpaddedChar)
        return connection

    engine = sqlalchemy.create_engine(url, pool_pre_ping=True, pool_size=connections, hide_parameters=True)
    sqlalchemy.event.listen(engine, "do_connect", connect)
    return engine


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a frozen server, whose kernel still satisfies every TCP timeout."""

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._until_deadline(gen), *args, **kwargs)

    def _until_deadline(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        deadline = time.monotonic() + ANSWER_SECONDS
        try:
            awaited = next(exchange)
            while time.monotonic() < deadline:
                awaited = exchange.send((yield awaited))
        except StopIteration as finished:
            return finished.value
        self.close()
        raise psycopg.OperationalError("the server does not answer")


class _UnpaddedChar(psycopg.adapt.Loader):
    """The padding of char(n) means nothing to PostgreSQL, and would defeat an exact match."""

    def load(self, data: psycopg.abc.Buffer) -> str:
        return bytes(data).decode().rstrip(" ")
