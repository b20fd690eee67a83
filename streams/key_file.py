"""A worker's copy of the `keys` topic, on local disk. It can be deleted at any time between runs."""

import sqlite3
import time
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from pathlib import Path

_INDEXED_BYTES = 10
_SAVE_SECONDS = 5
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    -- A crash may undo the last writes, and with them their checkpoint, so they are read again.
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192;
    -- A log, in which a key's last row counts.
    CREATE TABLE IF NOT EXISTS keys (key BLOB NOT NULL, entry BLOB NOT NULL, written_ms INTEGER NOT NULL);
    -- Keys are random, so a batch rewrites a page of the index for nearly each. A small one has fewer pages.
    CREATE INDEX IF NOT EXISTS beginnings ON keys (substr(key, 1, {_INDEXED_BYTES}));
    CREATE TABLE IF NOT EXISTS checkpoints (partition INTEGER PRIMARY KEY, next_offset INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS topic (id TEXT NOT NULL);
"""


class KeyFile:
    def __init__(self, path: Path) -> None:
        self._path, self._saved_at = path, 0.0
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

    def get(self, keys: Set[bytes]) -> dict[bytes, bytes]:
        beginnings = [key[:_INDEXED_BYTES] for key in keys]
        among = f"substr(key, 1, {_INDEXED_BYTES}) IN ({','.join('?' * len(keys))})"
        rows = self._database.execute(f"SELECT key, entry FROM keys WHERE {among} ORDER BY rowid", beginnings)
        return {key: entry for key, entry in rows if key in keys}

    def put(self, entries: Iterable[tuple[bytes, bytes, int]], checkpoints: Mapping[int, int]) -> None:
        """Batches in quick succession share one write to disk. What a crash loses is read again."""
        self._append(entries, checkpoints)
        if time.monotonic() > self._saved_at + _SAVE_SECONDS:
            self._database.commit()
            self._saved_at = time.monotonic()

    def restore(self, entries: Iterable[tuple[bytes, bytes, int]], checkpoints: Mapping[int, int]) -> None:
        """All or nothing. `checkpoints` is read last, so it may move on as `entries` are taken."""
        self._database.commit()
        with self._database:
            self._append(entries, checkpoints)

    def expire(self, before_ms: int, at_most: int) -> None:
        """Only from the beginning of the log, so that no earlier row of a key comes to count again."""
        (first,) = self._database.execute("SELECT min(rowid) FROM keys").fetchone()
        fresh = "SELECT rowid FROM keys WHERE rowid < :end AND written_ms >= :before ORDER BY rowid LIMIT 1"
        self._database.execute(
            f"DELETE FROM keys WHERE rowid < coalesce(({fresh}), :end)",
            {"end": (first or 0) + at_most, "before": before_ms},
        )

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM keys")
            self._database.execute("DELETE FROM checkpoints")

    def close(self) -> None:
        with suppress(sqlite3.DatabaseError):
            self._database.commit()
        self._database.close()

    def destroy(self) -> None:
        for path in self._path.parent.glob(self._path.name + "*"):
            path.unlink()

    def _append(self, entries: Iterable[tuple[bytes, bytes, int]], checkpoints: Mapping[int, int]) -> None:
        self._database.executemany("INSERT INTO keys VALUES (?, ?, ?)", entries)
        self._database.executemany("REPLACE INTO checkpoints VALUES (?, ?)", checkpoints.items())

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path)
        database.executescript(_SCHEMA)
        return database
