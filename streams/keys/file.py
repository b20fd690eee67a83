"""A worker's copy of the `keys` topic, on local disk. It can be deleted at any time between runs."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeAlias

# A key, its entry, when it was written, in milliseconds, and its partition, which 0.1.0 did not note.
Entry: TypeAlias = tuple[bytes, bytes, int, int | None]

_INDEXED_BYTES = 10
_MAX_RECENT = 100_000
# Sorting takes 50 bytes of memory a row.
_MAX_SORTED = 500_000
_SAVE_SECONDS = 2
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    -- A crash may undo the last writes, and with them their checkpoint, so they are read again.
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA temp_store = MEMORY;
    -- A log, in which a key's last row counts.
    CREATE TABLE IF NOT EXISTS keys (key BLOB NOT NULL, entry BLOB NOT NULL, written_ms INTEGER NOT NULL);
    -- The log's index, as far as `indexed` says. It may still name rows that have expired.
    CREATE TABLE IF NOT EXISTS places (beginning BLOB, row INT, PRIMARY KEY (beginning, row)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS indexed (first_row INTEGER NOT NULL, last_row INTEGER NOT NULL);
    INSERT OR IGNORE INTO indexed (rowid, first_row, last_row) VALUES (1, 1, 0);
    CREATE TABLE IF NOT EXISTS checkpoints (partition INTEGER PRIMARY KEY, next_offset INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS topic (id TEXT NOT NULL);
"""
_SORTED_PLACES = f"""
    SELECT substr(key, 1, {_INDEXED_BYTES}), rowid FROM keys WHERE rowid > ? AND rowid <= ? ORDER BY 1
"""


def is_corrupt(error: sqlite3.DatabaseError) -> bool:
    return error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def destroy(path: Path) -> None:
    for part in path.parent.glob(path.name + "*"):
        part.unlink()


def topic_of(path: Path) -> str | None:
    """What the file belongs to, if it can be read."""
    with suppress(sqlite3.DatabaseError), _opened(path) as database:
        return next((str(topic) for (topic,) in database.execute("SELECT id FROM topic")), None)
    return None


def read_copy(path: Path) -> Iterator[Entry]:
    """In the order in which they were written."""
    with _opened(path) as database:
        partition = "partition" if _has_partitions(database) else "NULL"
        yield from database.execute(f"SELECT key, entry, written_ms, {partition} FROM keys ORDER BY rowid")


def _opened(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))


def _has_partitions(database: sqlite3.Connection) -> bool:
    return any(name == "partition" for _, name, *_ in database.execute("PRAGMA table_info(keys)"))


class KeyFile:
    """Keys are random, so each would rewrite a page of the index. They join it in bulk, in sorted order."""

    def __init__(self, path: Path) -> None:
        self._path, self._saved_at = path, 0.0
        # The row of each key that is not yet in the index.
        self._recent: dict[bytes, int] = {}
        self._database = sqlite3.connect(path)
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            self._database.close()
            if not is_corrupt(error):
                raise
            destroy(path)
            self._database = sqlite3.connect(path)
            self._prepare()

    def belong_to(self, topic: str) -> Path | None:
        """Keys of another topic, even of the same name, may be the only copy. Returns where they are kept."""
        if self._database.execute("SELECT id FROM topic").fetchone() == (topic,):
            return None
        former = None if self._ends() == (0, 0) else self._path.with_name(f"former-{self._path.name}")
        self.close()
        if former is not None:
            destroy(former)
            self._path.rename(former)
        destroy(self._path)
        self._recent.clear()
        self._database = sqlite3.connect(self._path)
        self._prepare()
        with self._database:
            self._database.execute("INSERT INTO topic VALUES (?)", (topic,))
        return former

    def checkpoint(self, partition: int) -> int:
        query = "SELECT next_offset FROM checkpoints WHERE partition = ?"
        row = self._database.execute(query, (partition,)).fetchone()
        return int(row[0]) if row else 0

    def get(self, keys: Set[bytes]) -> dict[bytes, bytes]:
        recent = [self._recent[key] for key in keys if key in self._recent]
        places = f"SELECT row FROM places WHERE beginning IN ({','.join('?' * len(keys))})"
        indexed = self._database.execute(places, [key[:_INDEXED_BYTES] for key in keys])
        found: dict[bytes, bytes] = {}
        for row in sorted([row for (row,) in indexed] + recent):
            found.update(self._database.execute("SELECT key, entry FROM keys WHERE rowid = ?", (row,)))
        return {key: entry for key, entry in found.items() if key in keys}

    def put(self, entries: Sequence[Entry], checkpoints: Mapping[int, int]) -> None:
        """Batches in quick succession share one write to disk. What a crash loses is read again."""
        self._append(entries, checkpoints)
        first_row = self._ends()[1] + 1 - len(entries)
        self._recent.update((key, row) for row, (key, *_) in enumerate(entries, first_row))
        if len(self._recent) >= _MAX_RECENT:
            self._index()
        if time.monotonic() > self._saved_at + _SAVE_SECONDS:
            self._database.commit()
            self._saved_at = time.monotonic()

    def restore(self, entries: Iterable[Entry], checkpoints: Mapping[int, int]) -> None:
        """All or nothing. `checkpoints` is read last, so it may move on as `entries` are taken."""
        self._database.commit()
        with self._database:
            self._append(entries, checkpoints)
            self._index()

    def expire(self, before_ms: int, at_most: int) -> None:
        """Only from the beginning of the log, so that no earlier row of a key comes to count again."""
        fresh = "SELECT rowid FROM keys WHERE rowid < :end AND written_ms >= :before ORDER BY rowid LIMIT 1"
        self._database.execute(
            f"DELETE FROM keys WHERE rowid < coalesce(({fresh}), :end)",
            {"end": self._ends()[0] + at_most, "before": before_ms},
        )
        if self._ends() == (0, 0):
            self._empty()

    def close(self) -> None:
        with suppress(sqlite3.DatabaseError):
            self._database.commit()
        self._database.close()

    def _append(self, entries: Iterable[Entry], checkpoints: Mapping[int, int]) -> None:
        self._database.executemany("INSERT INTO keys VALUES (?, ?, ?, ?)", entries)
        self._database.executemany("REPLACE INTO checkpoints VALUES (?, ?)", checkpoints.items())

    def _ends(self) -> tuple[int, int]:
        """The log's first and last rows."""
        query = "SELECT (SELECT min(rowid) FROM keys), (SELECT max(rowid) FROM keys)"
        first, last = self._database.execute(query).fetchone()
        return first or 0, last or 0

    def _empty(self) -> None:
        """An empty log numbers its rows from 1 again, so the index starts again with it."""
        self._database.execute("DELETE FROM keys")
        self._database.execute("DELETE FROM places")
        self._database.execute("UPDATE indexed SET first_row = 1, last_row = 0")
        self._recent.clear()

    def _index(self) -> None:
        """Bring the index up to the log, at both ends."""
        execute = self._database.execute
        first_indexed, last_indexed = execute("SELECT first_row, last_row FROM indexed").fetchone()
        first, last = self._ends()
        if last > last_indexed:
            if first > first_indexed:
                execute("DELETE FROM places WHERE row < ?", (first,))
            for after in range(last_indexed, last, _MAX_SORTED):
                new = execute(_SORTED_PLACES, (after, after + _MAX_SORTED))
                # Row by row: for one large insert, SQLite would keep a copy of every page that it changes.
                self._database.executemany("INSERT INTO places VALUES (?, ?)", new)
            execute("UPDATE indexed SET first_row = ?, last_row = ?", (first, last))
        self._recent.clear()

    def _prepare(self) -> None:
        self._database.executescript(_SCHEMA)
        if not _has_partitions(self._database):
            self._database.execute("ALTER TABLE keys ADD COLUMN partition INTEGER")
        with self._database:
            self._index()
