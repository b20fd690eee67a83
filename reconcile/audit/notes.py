"""What the auditor has read, in a temporary SQLite file, so that memory does not grow with the topics."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

# Times are milliseconds since 1970. An origin is topic:partition:offset.
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -32768;
    PRAGMA temp_store = FILE;
    -- `taken`: the structure gate had consumed it when the audit began.
    CREATE TABLE inputs (origin, time, taken);
    -- The offset from which every input that was ever written has been read.
    CREATE TABLE spans (topic, partition, first, PRIMARY KEY (topic, partition));
    CREATE TABLE travelling (origin);
    -- Set aside until a table answers.
    CREATE TABLE waiting (origin);
    -- Deleted or made again, and not yet adopted.
    CREATE TABLE replaced (topic);
    CREATE TABLE commands (origin, action_key, time);
    -- `early`: published before the ledger was read.
    CREATE TABLE outcomes (
        origin, topic, partition, offset, name, time, early, action_key, ledger_id, settles, receipt_id
    );
    -- More of each outcome whose contract names a system of record.
    CREATE TABLE intents (origin, name, ledger_id, system, action_key, contract, tenant, intent, command);
    -- `command` is null once it has been erased.
    CREATE TABLE effects (
        id PRIMARY KEY, origin, state, watched, settled_at, receipt_id, charges,
        system, action_key, contract, tenant, intent, command
    );
    CREATE TABLE outbox (ledger_id);
    CREATE TABLE charges (id, budget, tenant, scope, period, estimate, units);
    CREATE TABLE accounts (budget, tenant, scope, period, reserved, spent);
    -- `held` is null where the system gave no answer.
    CREATE TABLE answers (system, action_key, held, receipt_id, PRIMARY KEY (system, action_key));
"""
_INDEXES = """
    CREATE INDEX inputs_origin ON inputs (origin);
    CREATE INDEX outcomes_origin ON outcomes (origin, name, settles);
    CREATE INDEX travelling_origin ON travelling (origin);
    CREATE INDEX waiting_origin ON waiting (origin);
    CREATE INDEX effects_origin ON effects (origin);
    CREATE INDEX effects_key ON effects (action_key);
    CREATE INDEX outbox_id ON outbox (ledger_id);
    CREATE INDEX charges_id ON charges (id);
"""


class Notes:
    def __init__(self) -> None:
        # With no name, SQLite makes a file that only this process can open, and that goes with it.
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def add(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        width = len(self.query(f"PRAGMA table_info({table})").fetchall())
        self._database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * width)})", rows)

    def index(self) -> None:
        self._database.executescript(_INDEXES)

    def query(self, sql: str, **parameters: object) -> sqlite3.Cursor:
        return self._database.execute(sql, parameters)

    def close(self) -> None:
        self._database.close()
