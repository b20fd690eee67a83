"""The ledger, for commands. Its modules are slow to load, so only the commands that need them import them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fivegate.cli.connect import connect
from fivegate.gates.catalog import Catalog
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.records.rows import Fetch
from fivegate.store import files
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

if TYPE_CHECKING:
    from fivegate.reconcile.journal.journal import Journal
    from fivegate.reconcile.ledger.ledger import Ledger
    from fivegate.store.database.connection import Database


@contextmanager
def ledger_of(root: Path) -> Iterator["Ledger"]:
    from fivegate.reconcile.ledger.ledger import open_ledger

    with open_ledger(root, files.read_settings(root)) as ledger:
        yield ledger


@contextmanager
def journal_of(root: Path, *, create: bool = False) -> Iterator["Journal"]:
    from fivegate.reconcile.journal.journal import open_journal

    with open_journal(root, files.read_settings(root), create=create) as journal:
        yield journal


@contextmanager
def journal_if_any(root: Path) -> Iterator["Database | None"]:
    """Reviews need no journal, but only it knows of outcomes that the ledger did not give."""
    with ExitStack() as resources:
        try:
            database = resources.enter_context(journal_of(root)).database
        except FivegateError:
            database = None
        yield database


@contextmanager
def judging_in(root: Path, cluster: Cluster) -> Iterator[tuple[Catalog, Fetch]]:
    """What has been published, and the project's tables."""
    with Reader(cluster) as reader, closing(files.open_tables(root, cluster.settings)) as tables:
        yield Registry(cluster, reader).catalog(), tables.fetch


@contextmanager
def publishing_ledger_of(root: Path) -> Iterator[tuple["Ledger", Cluster]]:
    """For a command that writes to the outbox, where a row added to a restored database would be skipped."""
    from fivegate.reconcile.intake import require_up_to_date

    with ledger_of(root) as ledger, connect(root, ledger.settings) as (cluster, _):
        require_up_to_date(ledger, cluster)
        yield ledger, cluster
