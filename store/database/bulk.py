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


def inserting(connection: Connection, table: Table, rows: _TableRows) -> list[Step]:
    """In their order. All rows have the same columns."""
    if not rows:
        return []
    if is_postgres(connection):
        return [Step(_insertion(table, *rows[0]), _document(table, rows))]
    return [Step(insert(table), rows)]


def updating(
    connection: Connection, table: Table, rows: _TableRows, *, adding: tuple[str, ...] = ()
) -> list[Step]:
    """Each row has its primary key, and the same other columns. Those in `adding` grow by its cells."""
    if not rows:
        return []
    if is_postgres(connection):
        return [Step(_change(table, adding, *rows[0]), _document(table, rows))]
    given: dict[str, ColumnElement[Any]] = {
        name: bindparam(f"its_{name}", type_=table.c[name].type) for name in rows[0]
    }
    values = [{f"its_{name}": cell for name, cell in row.items()} for row in rows]
    return [Step(_setting(table, adding, given), values)]


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insertion that can be told what to do on a conflict."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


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
def _insertion(table: Table, *names: str) -> Insert:
    return insert(table).from_select(names, select(*_given(table, names).values()))


@cache
def _change(table: Table, adding: tuple[str, ...], *names: str) -> Update:
    return _setting(table, adding, _given(table, names))


def _setting(table: Table, adding: Sequence[str], given: dict[str, ColumnElement[Any]]) -> Update:
    keys, sums = table.primary_key.columns, {name: table.c[name] + given[name] for name in adding}
    return (
        update(table)
        .where(*(key == given[key.name] for key in keys))
        .values({name: cell for name, cell in given.items() if name not in keys} | sums)
    )
