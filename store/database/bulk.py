"""Writes many rows of one table at once. PostgreSQL takes them as one statement, in one JSON text."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import orjson
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Insert,
    Integer,
    LargeBinary,
    Table,
    Text,
    Update,
    bindparam,
    cast,
    column,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from fivegate.store.database.script import Step, is_postgres

_TableRows = Sequence[Mapping[str, Any]]


def insert_all(connection: Connection, table: Table, rows: _TableRows) -> None:
    for step in inserting(connection, table, rows):
        connection.execute(*step)


def update_all(connection: Connection, table: Table, rows: _TableRows) -> None:
    for step in updating(connection, table, rows):
        connection.execute(*step)


def inserting(
    connection: Connection, table: Table, rows: _TableRows, *, after: ColumnElement[int] | None = None
) -> list[Step]:
    """In their order. All rows have the same columns. `after` is added to each one's primary key."""
    if not rows:
        return []
    if is_postgres(connection):
        return [Step(_insertion(table, after, *rows[0]), _document(table, rows))]
    if after is None:
        return [Step(insert(table), rows)]
    (key,) = table.primary_key
    return [Step(insert(table).values({key: after + bindparam(f"its_{key.name}")}), _by_keys(table, rows))]


def updating(connection: Connection, table: Table, rows: _TableRows) -> list[Step]:
    """Each row has its primary key, and the same other columns."""
    if not rows:
        return []
    if is_postgres(connection):
        return [Step(_change(table, *rows[0]), _document(table, rows))]
    its_own = (key == bindparam(f"its_{key.name}") for key in table.primary_key)
    return [Step(update(table).where(*its_own), _by_keys(table, rows))]


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insertion that can be told what to do on a conflict."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def _by_keys(table: Table, rows: _TableRows) -> _TableRows:
    keys = table.primary_key.columns
    return [{f"its_{name}" if name in keys else name: cell for name, cell in row.items()} for row in rows]


def _document(table: Table, rows: _TableRows) -> dict[str, str | bytes]:
    """Bytes go beside the JSON, end to end, and it says where each cell's are."""
    copies, data, start = [{**row} for row in rows], [], 1
    for name in rows[0]:
        kind = table.c[name].type
        for row in copies if isinstance(kind, JSON | LargeBinary) else ():
            if (cell := row[name]) is None:
                continue
            if isinstance(kind, JSON):
                # As text, which may then hold an escaped NUL, as a json column can.
                row[name] = json.dumps(cell)
            else:
                row[name], row[f"{name} length"] = start, len(cell)
                data.append(cell)
                start += len(cell)
    return {"all_rows": orjson.dumps(copies).decode(), "all_bytes": b"".join(data)}


def _given(table: Table, names: Sequence[str]) -> dict[str, ColumnElement[Any]]:
    binary = [name for name in names if isinstance(table.c[name].type, LargeBinary)]
    columns = [column(name, Text) for name in (*names, *(f"{name} length" for name in binary))]
    rows = func.json_to_recordset(cast(bindparam("all_rows", type_=Text), JSON))
    texts = rows.table_valued(*columns).render_derived(with_types=True).c
    data = bindparam("all_bytes", type_=LargeBinary)
    return {
        name: func.substr(data, cast(texts[name], Integer), cast(texts[f"{name} length"], Integer))
        if name in binary
        else cast(texts[name], table.c[name].type)
        for name in names
    }


@cache
def _insertion(table: Table, after: ColumnElement[int] | None, *names: str) -> Insert:
    given = _given(table, names)
    if after is not None:
        given |= {key.name: after + given[key.name] for key in table.primary_key}
    return insert(table).from_select(names, select(*given.values()))


@cache
def _change(table: Table, *names: str) -> Update:
    given, keys = _given(table, names), table.primary_key.columns
    return (
        update(table)
        .where(*(key == given[key.name] for key in keys))
        .values({name: cell for name, cell in given.items() if name not in keys})
    )
