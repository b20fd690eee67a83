"""The journal's door. It has its own connections, and never takes the ledger's lock."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Delete, Table, delete, select, true, tuple_, update

from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import JsonObject, digest_json
from fivegate.store import files
from fivegate.store.database.bulk import upsert
from fivegate.store.database.connection import Database
from fivegate.store.database.engines import locate
from fivegate.store.database.journal_schema import counts, field_counts, outcomes, submissions

MINUTE, HOUR, DAY = 60, 3600, 86_400
FILTERS = ("contract", "release", "tenant", "language")
LABELS = ("tenant", "contract", "release", "language", "outcome", "gate", "reason")
# The columns by which a person may name an outcome.
OUTCOME_NAMES = ("record", "attempt", "intent", "action_key", "receipt_id")

# The finer counts serve only the shorter periods of the overview.
_KEPT_FOR = {MINUTE: timedelta(hours=2), HOUR: timedelta(days=2), DAY: timedelta.max}
_PRUNED_AT_ONCE = 5000
_COUNTED_AT_ONCE = 200


class NoJournal(SetupError):
    pass


class Journal:
    """Safe across threads and processes."""

    def __init__(self, database: Database, retention: timedelta) -> None:
        self.database, self.retention = database, retention

    def store(self, new_submissions: Sequence[JsonObject], new_outcomes: Sequence[JsonObject]) -> int:
        """Rows that it holds already change nothing, counts included. Returns how many were new."""
        oldest = datetime.now(UTC) - self.retention
        with self.database.transaction() as connection:
            added = _add(connection, submissions, [row for row in new_submissions if row["at"] >= oldest])
            counted = _add(connection, outcomes, [row for row in new_outcomes if row["at"] >= oldest])
            _count(connection, counted, 1)
        return len(added) + len(counted)

    def count_fields(self, fields_of: Callable[[bytes, datetime], str]) -> None:
        """For the outcomes that 0.1.0 stored. They can be many, so no migration waits for this."""
        key, last = outcomes.c["record", "outcome"], ("", "")
        lacking = select(*key).where(outcomes.c.fields.is_(None), outcomes.c.reason != "").order_by(*key)
        while True:
            with self.database.transaction() as connection:
                some = connection.execute(lacking.where(tuple_(*key) > last).limit(_COUNTED_AT_ONCE)).all()
                rows = []
                for last in map(tuple, some):
                    its_own = tuple_(*key) == last, outcomes.c.fields.is_(None)
                    if row := connection.execute(select(outcomes).where(*its_own)).first():
                        fields = fields_of(row.value, row.at)
                        changed = connection.execute(update(outcomes).where(*its_own).values(fields=fields))
                        rows += [row._asdict() | {"fields": fields}] * changed.rowcount
                _count_fields(connection, rows, 1)
            if not some:
                return

    def prune(self, now: datetime) -> bool:
        """Delete a little of what is past its retention. Returns whether there may be more."""
        oldest = now - self.retention
        with self.database.transaction() as connection:
            dropped = connection.execute(_dropping(submissions, oldest)).rowcount
            uncounted = _dropping(outcomes, oldest).returning(*outcomes.c["at", "fields", *LABELS])
            rows = [row._asdict() for row in connection.execute(uncounted)]
            # A count leads to its records, so it must not outlast them.
            _count(connection, rows, -1)
            for table in (counts, field_counts):
                for seconds, kept in _KEPT_FOR.items():
                    first = floor(now - min(kept, self.retention), seconds)
                    is_spent = (table.c.start < first) | (table.c.total <= 0)
                    those = table.c.seconds == seconds, table.c.start <= first
                    connection.execute(delete(table).where(*those, is_spent))
        return max(dropped, len(rows)) >= _PRUNED_AT_ONCE


@contextmanager
def open_journal(root: Path, settings: Settings, *, create: bool = False) -> Iterator[Journal]:
    with closing(Database(url := _url(root, settings), root)) as database:
        # `fivegate migrate` knows only of the ledger's database, and the journal may have its own.
        if create or (url != files.database_url(settings) and database.revision()):
            database.migrate()
        elif not database.revision():
            raise NoJournal(
                "there is no journal yet; `fivegate run console` or `fivegate journal rebuild` makes it"
            )
        database.require_usable()
        yield Journal(database, settings.console.retention)


def of_tenants(table: Table, tenants: Collection[str] | None) -> ColumnElement[bool]:
    """None stands for all, and only that sees the records with no tenant."""
    return true() if tenants is None else table.c.tenant.in_(tenants)


def floor(time: datetime, seconds: int) -> datetime:
    return datetime.fromtimestamp(time.timestamp() // seconds * seconds, UTC)


def _url(root: Path, settings: Settings) -> str:
    """SQLite has one writer to a file, so there the journal has a file of its own."""
    if settings.console.database:
        return settings.console.database
    url = files.database_url(settings)
    return f"{url}.journal" if isinstance(locate(url, root, "database"), Path) else url


def _dropping(table: Table, oldest: datetime) -> Delete:
    is_old = table.c.at < oldest
    some = select(table.c.record).where(is_old).order_by(table.c.at).limit(_PRUNED_AT_ONCE)
    return delete(table).where(is_old, table.c.record.in_(some))


def _add(connection: Connection, table: Table, rows: Sequence[JsonObject]) -> list[JsonObject]:
    key = table.primary_key.columns
    keyed = {tuple(row[column.name] for column in key): row for row in rows}
    if not keyed:
        return []
    # In one order, here and below, so that two writers cannot deadlock.
    ordered = [keyed[each] for each in sorted(keyed)]
    added = connection.execute(upsert(connection, table).on_conflict_do_nothing().returning(*key), ordered)
    return [keyed[tuple(row)] for row in added]


def uncount_fields(connection: Connection, rows: Sequence[JsonObject]) -> None:
    """For outcomes that are erased. The model may have made up a field's name."""
    _count_fields(connection, rows, -1)
    if starts := {floor(row["at"], seconds) for row in rows for seconds in _KEPT_FOR}:
        those = field_counts.c.seconds.in_(_KEPT_FOR), field_counts.c.start.in_(starts)
        connection.execute(delete(field_counts).where(*those, field_counts.c.total <= 0))


def _count(connection: Connection, rows: Sequence[JsonObject], each: int) -> None:
    """`each` is 1 for outcomes that come, and -1 for those that go."""
    _tally(connection, counts, LABELS, rows, each)
    _count_fields(connection, rows, each)


def _count_fields(connection: Connection, rows: Sequence[JsonObject], each: int) -> None:
    faults = [row | {"field": field} for row in rows for field in (row["fields"] or "").split("\n") if field]
    _tally(connection, field_counts, (*FILTERS, "field"), faults, each)


def _tally(
    connection: Connection, table: Table, names: Sequence[str], rows: Sequence[JsonObject], each: int
) -> None:
    totals = Counter(
        (seconds, floor(row["at"], seconds), tuple(row[name] or "" for name in names))
        for row in rows
        for seconds in _KEPT_FOR
    )
    if not totals:
        return
    insert = upsert(connection, table)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=list(table.primary_key), set_={"total": table.c.total + insert.excluded.total}
        ),
        [
            {"seconds": seconds, "start": start, "labels": digest_json(labels)[:32], "total": each * total}
            | dict(zip(names, labels, strict=True))
            for (seconds, start, labels), total in sorted(totals.items())
        ],
    )
