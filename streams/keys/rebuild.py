"""Fills a `keys` topic that has lost its records, from whatever else knows of the keys."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from confluent_kafka.admin import OffsetSpec
from msgspec.structs import replace
from sqlalchemy import select

from fivegate.gates.effect.gate import entry_of
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.record import KeyEntry, Origin
from fivegate.schemas.values import digest_json
from fivegate.store import files
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import effects, intents
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import KEYS, Cluster
from fivegate.streams.kafka.identity import Identity
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.sender import publish
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.keys.file import read_copy, topic_of
from fivegate.streams.keys.held import owner

# An empty entry is a key that was released.
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    CREATE TABLE keys (key PRIMARY KEY, entry, written_ms, partition, source) WITHOUT ROWID;
"""
# A worker's copy may be out of date for a partition that it once had.
_FROM_COPY = """
    INSERT INTO keys VALUES (?, ?, ?, ?, 'copies') ON CONFLICT DO UPDATE
    SET entry = excluded.entry, written_ms = excluded.written_ms, partition = excluded.partition
    WHERE excluded.written_ms >= written_ms"""
# A copy's entry says more, so it stays.
_FROM_ELSEWHERE = """
    INSERT INTO keys VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
    SET entry = iif(length(entry), entry, excluded.entry),
        source = iif(length(entry), source, excluded.source),
        written_ms = max(written_ms, excluded.written_ms),
        partition = coalesce(partition, excluded.partition)"""
_ROWS = 100


class Rebuilt(NamedTuple):
    copies: list[Path]
    # How many keys came from each of `copies`, `ledger` and `outcomes`.
    counts: dict[str, int]


def rebuild(root: Path, cluster: Cluster, history: Sequence[Identity], named: Sequence[Path] = ()) -> Rebuilt:
    """The effect gate must be stopped. It takes the `named` copies, and this folder's of that history."""
    own = {each.mark(each.topic_id) for each in history}
    nearby = (files.state_folder(root) / "workers").glob("effect-*/*.db")
    copies = [*named, *(path for path in sorted(nearby) if topic_of(path) in own)]
    since = datetime.now(UTC) - cluster.settings.key_retention
    with closing(sqlite3.connect("")) as notes, Reader(cluster) as reader:
        notes.executescript(_SCHEMA)
        keys = _Keys(cluster, reader, notes, since)
        for path in copies:
            keys.add_copy(path)
        if cluster.settings.systems:
            with closing(Database(files.database_url(cluster.settings), root)) as database:
                keys.add_ledger(database)
        keys.add_accepted()
        return Rebuilt(copies, keys.write_missing())


class _Keys:
    def __init__(self, cluster: Cluster, reader: Reader, notes: sqlite3.Connection, since: datetime) -> None:
        self._cluster, self._reader, self._notes, self._since = cluster, reader, notes, since
        self._partitions = cluster.partitions([KEYS])

    def add_copy(self, path: Path) -> None:
        try:
            self._notes.executemany(_FROM_COPY, read_copy(path))
        except sqlite3.DatabaseError as error:
            raise SetupError(f"{path} cannot be read as a copy of the keys: {error}") from None

    def add_ledger(self, database: Database) -> None:
        database.require_usable()
        query = (
            select(*intents.c["action_key", "record", "command_digest", "reserved_at"], effects.c.state)
            .join_from(intents, effects)
            .where(intents.c.reserved_at >= self._since)
            # Releases first, since a later attempt may have taken the key again.
            .order_by(effects.c.state != "void")
        )
        with database.transaction() as connection:
            for row in connection.execute(query.execution_options(yield_per=_ROWS)):
                record = wire.decode(row.record)
                if row.state == "void":
                    self._release(row.action_key.encode(), record.arrival.origin)
                else:
                    entry = replace(entry_of(record, row.reserved_at), command_digest=row.command_digest)
                    self._add(row.action_key, entry, wire.key_of(record) or b"", "ledger")

    def add_accepted(self) -> None:
        cluster, partitions = self._cluster, self._cluster.partitions(["accepted"])
        ends = cluster.offsets(partitions)
        firsts = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(self._since)))
        for message in self._reader.read({each: at for each, at in firsts.items() if at >= 0}, ends):
            outcome = cluster.outcomes.read(message)
            if outcome["action_key"]:
                entry = KeyEntry(
                    digest_json(outcome["command"]),
                    outcome["id"],
                    Origin(**outcome["origin"]),
                    wire.from_milliseconds(message.timestamp()[1]),
                    outcome.get("tool"),
                )
                self._add(outcome["action_key"], entry, outcome["intent"].encode(), "outcomes")

    def write_missing(self) -> dict[str, int]:
        """Whatever the topic says of a key stands."""
        execute, ends = self._notes.execute, self._cluster.offsets(self._partitions)
        present = ((each.key(),) for each in self._reader.read(dict.fromkeys(ends, 0), ends))
        self._notes.executemany("DELETE FROM keys WHERE key = ?", present)
        execute(
            "DELETE FROM keys WHERE NOT length(entry) OR written_ms < ?", (wire.to_milliseconds(self._since),)
        )
        writes = self._writes(execute("SELECT key, entry, partition FROM keys"))
        _, failures = publish(self._cluster, enumerate(writes))
        if failures:
            raise Unavailable(f"Kafka did not take {len(failures)} keys: {min(failures.values())}")
        return dict(execute("SELECT source, count(*) FROM keys GROUP BY source"))

    def _writes(self, rows: Iterable[tuple[bytes, bytes, int | None]]) -> Iterator[Write]:
        for key, entry, number in rows:
            # Release 0.1.0 did not note a key's partition, so each gets it.
            for topic, each in self._partitions if number is None else [self._partitions[number]]:
                yield Write(topic, key, entry, None, each)

    def _add(self, key: str, entry: KeyEntry, intent: bytes, source: str) -> None:
        place = wire.to_milliseconds(entry.taken_at), owner(intent, len(self._partitions))
        self._notes.execute(_FROM_ELSEWHERE, (key.encode(), wire.encode_key(entry), *place, source))

    def _release(self, key: bytes, origin: Origin) -> None:
        row = self._notes.execute("SELECT entry FROM keys WHERE key = ?", (key,)).fetchone()
        if row and row[0] and wire.decode_key(row[0]).origin == origin:
            self._notes.execute("DELETE FROM keys WHERE key = ?", (key,))
