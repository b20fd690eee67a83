"""The rows of a JSON file: an object of them by key, or a list."""

import codecs
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from fivegate.gates.structure import strict_json
from fivegate.schemas.settings.tables import ColumnType, TableSettings
from fivegate.schemas.values import Json, JsonObject
from fivegate.store.tables.columns import Misfit, read_cell
from fivegate.store.tables.rows import RowReader
from fivegate.store.tables.saved.index import Entry, Flawed, Identity, Index
from fivegate.store.tables.saved.keys import check_key


def read(path: Path, settings: TableSettings) -> Index:
    index = Index(_entries(_parsed(path), settings), settings)
    if clash := index.clash():
        index.close()
        raise Flawed(f"repeats the key of row {clash.first} with other content", f"row {clash.second}")
    return index


def _parsed(path: Path) -> Json:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        data.decode()
        return strict_json.parse(data)
    except UnicodeDecodeError:
        raise Flawed("is not UTF-8; save the file as UTF-8") from None
    except strict_json.Flaw as flaw:
        raise Flawed(flaw.message) from None


def _entries(document: Json, settings: TableSettings) -> Iterator[Entry]:
    reader = RowReader(settings)
    for number, (name, fields) in enumerate(_rows(document, settings), 1):
        try:
            if not isinstance(fields, dict):
                raise Misfit("must be an object; the file holds its rows by key, or a list of them")
            if name is not None and len(settings.key) == 1:
                fields = _with_key(name, fields, *next(iter(settings.key_types.items())))
            yield _identity(name, fields, settings), number, reader.from_json(fields)
        except Misfit as misfit:
            raise Flawed(str(misfit), f"row {number}" if name is None else f"row {name[:100]!r}") from None


def _rows(document: Json, settings: TableSettings) -> Iterator[tuple[str | None, Json]]:
    if isinstance(document, dict):
        for name, held in document.items():
            yield from (
                (name, each) for each in (held if settings.many and isinstance(held, list) else [held])
            )
    elif not isinstance(document, list):
        raise Flawed("must hold an object of rows by key, or a list of rows")
    elif document and not settings.key:
        raise Flawed("holds a list, so the table needs a 'key'")
    else:
        yield from ((None, each) for each in document)


def _with_key(name: str, fields: JsonObject, column: str, declared: ColumnType) -> JsonObject:
    """A row need not repeat the key that it stands under, but must not contradict it."""
    key = _part(column, declared, name)
    if column in fields and _part(column, declared, fields[column]) != key:
        raise Misfit(f"column '{column}' is not the key that the row stands under")
    return {column: key} | fields


def _identity(name: str | None, fields: JsonObject, settings: TableSettings) -> Identity:
    tenant = (
        []
        if settings.shared
        else [_part(settings.tenant_column, "string", fields.get(settings.tenant_column))]
    )
    given = fields if settings.key else {"key": name}
    return (*tenant, *(_part(column, kind, given.get(column)) for column, kind in settings.key_types.items()))


def _part(column: str, declared: ColumnType, value: Json) -> Json:
    if value is None or isinstance(value, str | Decimal):
        check_key(column, "" if value is None else str(value))
    return read_cell(column, declared, value)
