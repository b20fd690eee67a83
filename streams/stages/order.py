"""Which attempts at each intent are waiting, and where. On disk, so that memory does not grow with them."""

import sqlite3
import threading
from collections.abc import Iterable

import orjson

from fivegate.streams.admin.waiting import Lane, Ticket

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -8192;
    PRAGMA temp_store = FILE;
    CREATE TABLE attempts (
        action_key, number, turn, lane, PRIMARY KEY (action_key, number, turn)
    ) WITHOUT ROWID;
"""


class Order:
    """A record with no action key has no place in any order. A `number` is a partition's."""

    def __init__(self) -> None:
        # With no name, SQLite makes a file only once its cache is full, and the file goes with the process.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._lock = threading.Lock()

    def put(self, tickets: Iterable[tuple[int, Ticket]]) -> None:
        rows = [(it.action_key, number, it.turn, orjson.dumps(it.lane)) for number, it in tickets]
        with self._lock:
            self._database.executemany(
                "REPLACE INTO attempts VALUES (?, ?, ?, ?)", [row for row in rows if row[0]]
            )

    def remove(self, number: int, ticket: Ticket) -> None:
        query = "DELETE FROM attempts WHERE action_key = ? AND number = ? AND turn = ?"
        with self._lock:
            self._database.execute(query, (ticket.action_key, number, ticket.turn))

    def lane_ahead(self, number: int, action_key: str | None, turn: int) -> Lane | None:
        """Where the attempt before this turn waits, if one does."""
        query = """
            SELECT lane FROM attempts WHERE action_key = ? AND number = ? AND turn < ?
            ORDER BY turn DESC LIMIT 1"""
        with self._lock:
            row = self._database.execute(query, (action_key, number, turn)).fetchone()
        return tuple(orjson.loads(row[0])) if row else None

    def close(self) -> None:
        with self._lock:
            self._database.close()
