"""Erasing with no broker, and a search for a marker that knows none of the tables."""

import subprocess
import uuid
from contextlib import closing
from pathlib import Path

from sqlalchemy import inspect, text

from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.reconcile.erasures.owners import subject
from fivegate.reconcile.erasures.topic import note
from fivegate.reconcile.forgetting import keeper
from fivegate.store.database.connection import Database

from support.maintenance import drafted

MARKER = "JANEROE"


def marked(name, change=None, marker=MARKER, **envelope):
    """A submission of the maintenance example, with the marker in a source and in its context."""

    def mark(draft):
        draft.source("note")["text"] += f" {marker}"
        draft.envelope["context"] = draft.envelope.get("context", {}) | {"remark": marker}
        return change and change(draft)

    return drafted(name, mark, **envelope)


def erasure_of(books, end=10**9, **named):
    """Of all that came before the offset `end`."""
    kind, tenant = next(iter(named)), named.get("tenant")
    ends = {"raw:0": end, "resubmissions:0": 0}
    names = subject(named[kind]), tenant and subject(tenant)
    return Erasure(uuid.uuid4().hex[:16], kind, *names, "dpo-1", books.now, ends)


def begin(books, end=10**9, **named):
    note(books.database, [erasure := erasure_of(books, end, **named)], "ticket 7")
    return erasure


def erase(books, root, end=10**9, **named):
    begin(books, end, **named)
    published(books)
    assert keeper.apply_erasures(root, books.ledger)


def sweep(books, root):
    """What the workers do now and then."""
    published(books)
    with keeper.open_sweeps(root, books.ledger) as sweeps:
        for each in sweeps:
            list(each.run())
            each.database.drop_leftovers()
    list(keeper.images_of(root, books.ledger).run())


def published(books):
    with books.database.transaction() as connection:
        connection.execute(text("DELETE FROM fivegate_outbox"))


def configure(books, **settings):
    books.ledger.settings = books.ledger.settings.model_copy(update=settings)


def in_tables(marker, url):
    """Each `table.column` that has it, in any letter case."""
    found = set()
    with closing(Database(url, Path())) as database, database.transaction() as connection:
        for table in inspect(connection).get_table_names():
            for row in connection.execute(text(f"SELECT * FROM {table}")):
                for name, cell in row._asdict().items():
                    data = bytes(cell) if isinstance(cell, bytes | memoryview) else str(cell).encode()
                    if marker.lower().encode() in data.lower():
                        found.add(f"{table.removeprefix('fivegate_')}.{name}")
    return found


def in_files(marker, folder, *patterns):
    """The raw bytes, so also what SQLite has freed, and its log."""
    paths = [path for pattern in patterns for path in folder.rglob(pattern) if path.is_file()]
    # In another process, since closing any file of a database would drop this one's locks on it.
    found = subprocess.run(["grep", "-laiF", marker, "/dev/null", *paths], capture_output=True, text=True)
    return {Path(line).name for line in found.stdout.splitlines()}
