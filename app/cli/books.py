"""The ledger, for commands. Its modules are slow to load, so only the commands that need them import them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fivegate.cli.connect import connect
from fivegate.store import files
from fivegate.streams.cluster import Cluster

if TYPE_CHECKING:
    from fivegate.reconcile.ledger.ledger import Ledger


@contextmanager
def ledger_of(root: Path) -> Iterator["Ledger"]:
    from fivegate.reconcile.ledger.ledger import open_ledger

    with open_ledger(root, files.read_settings(root)) as ledger:
        yield ledger


@contextmanager
def publishing_ledger_of(root: Path) -> Iterator[tuple["Ledger", Cluster]]:
    """For a command that writes to the outbox, where a row added to a restored database would be skipped."""
    from fivegate.reconcile.intake import require_up_to_date

    with ledger_of(root) as ledger, connect(root, ledger.settings) as (cluster, _):
        require_up_to_date(ledger, cluster)
        yield ledger, cluster
