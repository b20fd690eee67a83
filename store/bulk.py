"""Writes many rows of one table at once. PostgreSQL takes them as one statement, with one JSON parameter."""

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

Rows = Sequence[Mapping[str, Any]]


def insert_all(connection: Connection, table: Table, rows: Rows) -> None:
    """In their order. All rows have the same columns."""
    if rows and connection.dialect.name == "postgresql":
        connection.execute(_insertion(table, *rows[0]), _document(table, rows))
    elif rows:
        connection.execute(insert(table), rows)


def update_all(connection: Connection, table: Table, rows: Rows) -> None:
    """Each row has its primary key, and the same other columns."""
    if rows and connection.dialect.name == "postgresql":
        connection.execute(_change(table, *rows[0]), _document(table, rows))
    elif rows:
        keys = table.primary_key.columns
        connection.execute(
            update(table).where(*(key == bindparam(f"its_{key.name}") for key in keys)),
            [{f"its_{name}" if name in keys else name: cell for name, cell in row.items()} for row in rows],
        )


def _document(table: Table, rows: Rows) -> dict[str, str]:
    # JSON goes as text inside it, which may then hold an escaped NUL, as a json column can.
    if nested := [name for name in rows[0] if isinstance(table.c[name].type, JSON)]:
        rows = [
            {**row, **{name: json.dumps(row[name]) for name in nested if row[name] is not None}}
            for row in rows
        ]
    return {"rows": orjson.dumps(rows, default=lambda data: "\\x" + data.hex()).decode()}


def _given(table: Table, names: Sequence[str]) -> dict[str, ColumnElement[Any]]:
    rows = func.json_to_recordset(cast(bindparam("rows", type_=Text), JSON))
    texts = rows.table_valued(*(column(name, Text) for name in names)).render_derived(with_types=True)
    return {name: cast(texts.c[name], table.c[name].type) for name in names}


@cache
def _insertion(table: Table, *names: str) -> Insert:
    return insert(table).from_select(names, select(*_given(table, names).values()))


@cache
def _change(table: Table, *names: str) -> Update:
    given, keys = _given(table, names), table.primary_key.columns
    return (
        update(table)
        .where(*(key == given[key.name] for key in keys))
        .values({name: cell for name, cell in given.items() if name not in keys})
    )
