"""Runs the sweeps: all of them to their end, or again and again beside a worker's other work."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

from fivegate.reconcile.erasures.coverage import Coverage
from fivegate.reconcile.erasures.topic import ErasureTopic
from fivegate.reconcile.forgetting.answers import erase_answers
from fivegate.reconcile.forgetting.images import Images
from fivegate.reconcile.forgetting.place import Place
from fivegate.reconcile.forgetting.sweep import Sweep
from fivegate.reconcile.journal.journal import NoJournal, open_journal
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.errors import FivegateError, describe_bug
from fivegate.store.database.connection import Database
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.stop import Stop

_PAUSE_SECONDS = 5.0
# Only a restore, or an `erase` that was cut short, leaves the database behind the topic.
_TOPIC_SECONDS = 60.0

log = logging.getLogger(__name__)


@contextmanager
def open_sweeps(root: Path, ledger: Ledger) -> Iterator[list[Sweep]]:
    """The ledger's, and the journal's if there is one."""
    with ExitStack() as resources:
        sweeps = [Sweep.of_ledger(ledger)]
        try:
            journal = resources.enter_context(open_journal(root, ledger.settings))
            sweeps.append(Sweep.of_journal(ledger, journal.database))
        except NoJournal:
            pass
        yield sweeps


@contextmanager
def open_places(root: Path, ledger: Ledger) -> Iterator[Sequence[Place]]:
    with open_sweeps(root, ledger) as sweeps:
        yield [place for sweep in sweeps for place in sweep.places]


def images_of(root: Path, ledger: Ledger) -> Images:
    return Images(root, ledger, partial(open_places, root, ledger))


def apply_erasures(root: Path, ledger: Ledger) -> bool:
    """Every erasure that the ledger has, everywhere. False if a reader keeps old pages in SQLite's log."""
    with ledger.database.transaction() as connection:
        if not Coverage(connection):
            return True
    with open_sweeps(root, ledger) as sweeps:
        for _ in chain.from_iterable(each.run(by_age=False) for each in sweeps):
            pass
        erase_answers(root, ledger)
        are_clean = [sweep.database.drop_leftovers(rewrite=True) for sweep in sweeps]
    # Last, so that a store which is down holds up nothing else.
    for _ in images_of(root, ledger).run(by_age=False):
        pass
    return all(are_clean)


def keep_ledger(root: Path, ledger: Ledger, cluster: Cluster, stop: Stop, leads: Callable[[], bool]) -> None:
    """With the object store. Work until `stop`. `leads` only saves replicas the same work."""

    def sweep() -> Iterator[None]:
        erase_answers(root, ledger)
        if leads():
            yield from Sweep.of_ledger(ledger).run()
            yield from images_of(root, ledger).run()

    _keep(ledger, ledger.database, cluster, stop, sweep)


def keep_journal(ledger: Ledger, journal: Database, cluster: Cluster, stop: Stop) -> None:
    _keep(ledger, journal, cluster, stop, lambda: Sweep.of_journal(ledger, journal).run())


def _keep(
    ledger: Ledger, swept: Database, cluster: Cluster, stop: Stop, sweep: Callable[[], Iterator[None]]
) -> None:
    """No fault here may stop the worker, whose other work does not need this."""
    topic, read_at, fault = ErasureTopic(cluster, ledger.database), 0.0, None
    while not stop.requested:
        try:
            if time.monotonic() >= read_at:
                topic.catch_up()
                read_at = time.monotonic() + _TOPIC_SECONDS
            if any(stop.requested for _ in sweep()):
                return
            if _is_forgetting(ledger):
                swept.drop_leftovers()
            fault = None
        except Exception as error:
            cause = str(error) if isinstance(error, FivegateError) else describe_bug(error)
            if cause != fault:
                log.warning("Erasures and retention are held up: %s", fault := cause)
        stop.sleep(_PAUSE_SECONDS)


def _is_forgetting(ledger: Ledger) -> bool:
    with ledger.database.transaction() as connection:
        return bool(ledger.settings.retention or Coverage(connection))
