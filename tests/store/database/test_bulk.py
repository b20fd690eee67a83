from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from sqlalchemy import JSON, BigInteger, Boolean, Column, Integer, LargeBinary, MetaData, Table, Text, select
from sqlalchemy.exc import IntegrityError

from fivegate.store.database.bulk import insert_all, update_all
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import Time

THINGS = Table(
    "things",
    MetaData(),
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("note", Text),
    Column("units", BigInteger),
    Column("flag", Boolean),
    Column("data", LargeBinary),
    Column("detail", JSON(none_as_null=True)),
    Column("at", Time),
)
EMPTY = dict.fromkeys(["note", "units", "flag", "data", "detail", "at"])
FULL = {
    "note": 'نشتی\'); DROP TABLE things; -- \\x00 "null"',
    "units": 2**63 - 1,
    "flag": False,
    "data": bytes(range(256)),
    "detail": {"text": "a\0\ud800", "numbers": [1.0, 2**70], "none": None},
    "at": datetime(2026, 1, 31, 9, 0, 0, 1, timezone(timedelta(hours=3, minutes=30))),
}
FALSY = {
    "note": "",
    "units": 0,
    "flag": True,
    "data": b"",
    "detail": "",
    "at": datetime(1970, 1, 1, tzinfo=UTC),
}


@pytest.fixture
def connection(database_url):
    with closing(Database(database_url, Path())) as database, database.transaction() as connection:
        THINGS.create(connection)
        yield connection


def rows(*contents):
    return [{"name": "a", "part": part, **content} for part, content in enumerate(contents)]


def stored(connection):
    return [row._asdict() for row in connection.execute(select(THINGS).order_by(THINGS.c.part))]


def test_rows_come_back_as_they_were_written_and_only_those_named_change(connection):
    insert_all(connection, THINGS, rows(EMPTY, FULL, FALSY))
    assert stored(connection) == rows(EMPTY, FULL, FALSY)
    update_all(connection, THINGS, rows(FULL, EMPTY))
    assert stored(connection) == rows(FULL, EMPTY, FALSY)


def test_a_repeated_key_is_refused(connection):
    with pytest.raises(IntegrityError), connection.begin_nested():
        insert_all(connection, THINGS, rows(EMPTY) * 2)
