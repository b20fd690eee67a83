"""A file's rows by their keys, in SQLite's memory. Python's objects would take 25 times the file's size."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from msgspec import msgpack

from fivegate.schemas.records.rows import Row
from fivegate.schemas.settings.tables import SEVERAL_ROWS, TableSettings
from fivegate.schemas.values import Json

# The tenant, unless the table is shared, and then the key's parts.
Identity: TypeAlias = tuple[str | int | None, ...]
# A row's identity, its line or number in the file, and its values: in the order of the columns, or by name.
Entry: TypeAlias = tuple[Identity, int, list[Json] | Row]

_ROWS_KEPT_DECODED = 2048
_encode, _decode = msgpack.Encoder(order="deterministic").encode, msgpack.Decoder().decode


class Clash(NamedTuple):
    """The places of two rows that have one key, and differ."""

    first: int
    second: int


class Flawed(Exception):
    """A mistake in a table's file. Its message follows the file's name."""

    def __init__(self, cause: str, where: str | None = None) -> None:
        super().__init__(f": {cause}" if where is None else f", {where}: {cause}")


class Index:
    """For one thread at a time."""

    def __init__(self, entries: Iterable[Entry], settings: TableSettings) -> None:
        self._columns, self._many = list(settings.columns), settings.many
        self._decoded: dict[Identity, Row | None] = {}
        self._rows = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            self._rows.execute("CREATE TABLE rows (key, place, row, PRIMARY KEY (key, place)) WITHOUT ROWID")
            encoded = ((_encode(identity), place, _encode(values)) for identity, place, values in entries)
            with self._rows:
                self.count = self._rows.executemany("INSERT INTO rows VALUES (?, ?, ?)", encoded).rowcount
        except BaseException:
            self.close()
            raise

    def clash(self) -> Clash | None:
        if self._many:
            return None
        found = self._rows.execute(
            """SELECT first.place, other.place
               FROM (SELECT key, min(place) AS place FROM rows GROUP BY key HAVING count(*) > 1) AS repeated
               JOIN rows AS first USING (key, place)
               JOIN rows AS other ON other.key = first.key AND other.row != first.row
               ORDER BY other.place LIMIT 1"""
        ).fetchone()
        return found and Clash(*found)

    def row(self, identity: Identity) -> Row | None:
        """Records often share a row, and then get the very same object."""
        if identity not in self._decoded:
            if len(self._decoded) >= _ROWS_KEPT_DECODED:
                self._decoded.clear()
            self._decoded[identity] = self._read(identity)
        return self._decoded[identity]

    def close(self) -> None:
        self._rows.close()

    def _read(self, identity: Identity) -> Row | None:
        query = "SELECT row FROM rows WHERE key = ? ORDER BY place LIMIT ?"
        found = self._rows.execute(query, (_encode(identity), -1 if self._many else 1)).fetchall()
        rows = [self._named(_decode(data)) for (data,) in found]
        if not rows:
            return None
        return {SEVERAL_ROWS: rows} if self._many else rows[0]

    def _named(self, values: list[Json] | Row) -> Row:
        return values if isinstance(values, dict) else dict(zip(self._columns, values, strict=True))
