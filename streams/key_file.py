"""A worker's copy of the `keys` topic, on local disk. It can be deleted at any time between runs."""

import sqlite3
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    -- A crash may undo the last writes, and with them their checkpoint, so they are read again.
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -32768;
    CREATE TABLE IF NOT EXISTS keys (key BLOB UNIQUE, entry BLOB NOT NULL, written_ms INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS checkpoints (partition INTEGER PRIMARY KEY, next_offset INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS topic (id TEXT NOT NULL);
"""


class KeyFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._database = self._open()
        except sqlite3.DatabaseError:
            self.destroy()
            self._database = self._open()

    def belong_to(self, topic_id: str) -> None:
        """Forget everything if it came from another topic, even one of the same name."""
        if self._database.execute("SELECT id FROM topic").fetchone() != (topic_id,):
            self.clear()
            with self._database:
                self._database.execute("DELETE FROM topic")
                self._database.execute("INSERT INTO topic VALUES (?)", (topic_id,))

    def checkpoint(self, partition: int) -> int:
        query = "SELECT next_offset FROM checkpoints WHERE partition = ?"
        row = self._database.execute(query, (partition,)).fetchone()
        return int(row[0]) if row else 0

    def get(self, keys: Collection[bytes]) -> dict[bytes, bytes]:
        places = ",".join("?" * len(keys))
        return dict(
            self._database.execute(f"SELECT key, entry FROM keys WHERE key IN ({places})", tuple(keys))
        )

    def put(self, entries: Iterable[tuple[bytes, bytes, int]], checkpoints: Mapping[int, int]) -> None:
        """`checkpoints` is read last, so it may move on as `entries` are taken."""
        with self._database:
            self._database.executemany("REPLACE INTO keys VALUES (?, ?, ?)", entries)
            self._database.executemany("REPLACE INTO checkpoints VALUES (?, ?)", checkpoints.items())

    def expire(self, before_ms: int, at_most: int) -> None:
        """Looks only at the rows that were added first, so the cost does not grow with the file."""
        oldest = "SELECT rowid FROM keys ORDER BY rowid LIMIT ?"
        with self._database:
            query = f"DELETE FROM keys WHERE rowid IN ({oldest}) AND written_ms < ?"
            self._database.execute(query, (at_most, before_ms))

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM keys")
            self._database.execute("DELETE FROM checkpoints")

    def close(self) -> None:
        self._database.close()

    def destroy(self) -> None:
        for path in self._path.parent.glob(self._path.name + "*"):
            path.unlink()

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path)
        database.executescript(_SCHEMA)
        return database
