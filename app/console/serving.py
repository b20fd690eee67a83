"""The `console` role: the journal's loop and the web server, in one process."""

import errno
import logging
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from fivegate import web
from fivegate.console import sessions
from fivegate.console.backend import Backend, LagGauge
from fivegate.console.sign_in import LocalDoor, OidcDoor
from fivegate.console.site import build
from fivegate.gates.catalog import Catalog
from fivegate.reconcile.forgetting.keeper import keep_journal
from fivegate.reconcile.forgetting.sieve import feeder
from fivegate.reconcile.journal.feeding import lags
from fivegate.reconcile.journal.journal import open_journal
from fivegate.reconcile.ledger.ledger import open_ledger
from fivegate.reconcile.review import queue
from fivegate.schemas.errors import FivegateError, SetupError
from fivegate.schemas.settings.console import ConsoleSettings
from fivegate.store import files
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import JOURNAL, Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.threads import run_in_threads
from fivegate.streams.stages.worker import take_slot, transactional_id

# A long queue is tidied less often, so that it takes a small share of the time.
_TIDY_SECONDS, _LONGEST_PAUSE = 60, 900
_TIDY_SHARE = 0.02

log = logging.getLogger(__name__)


def print_link(link: str) -> None:
    """Not through the log, which may be sent elsewhere, and is never to hold a secret."""
    print(f"Sign in to the console with this one-time link: {link}", flush=True)


def run_console(
    root: Path,
    cluster: Cluster,
    stop: Stop,
    names: Sequence[str] = (),
    show: Callable[[str], None] = print_link,
) -> None:
    """Work until `stop`. `names` are suggested to whoever signs in by link, and `show` is given each link."""
    settings, oidc = cluster.settings, files.oidc_settings(root, cluster.settings)
    with ExitStack() as resources:
        name = transactional_id(cluster, resources.enter_context(take_slot(root, "console")))
        listener = resources.enter_context(_listen(settings.console))
        ledger = Backoff(stop).retry(lambda: resources.enter_context(open_ledger(root, settings)))
        journal = Backoff(stop).retry(
            lambda: resources.enter_context(open_journal(root, settings, create=True))
        )
        if ledger is None or journal is None:
            return
        registry, reading = Registry(cluster, resources.enter_context(Reader(cluster))), threading.Lock()

        def catalog() -> Catalog:
            with reading:
                return registry.catalog()

        lag_reader = resources.enter_context(Reader(cluster))
        backend = Backend(
            root,
            cluster,
            ledger,
            journal,
            resources.enter_context(closing(files.open_tables(root, settings, on_demand=True))).fetch,
            catalog,
            LagGauge(lambda: lags(cluster, lag_reader), resources.enter_context(ThreadPoolExecutor(1))),
        )
        port = listener.getsockname()[1]
        address = settings.console.url or f"http://{settings.console.host}:{port}"
        if oidc is None:
            local = LocalDoor(lambda path: show(address + path), names)
            app = build(backend, local, port)
            local.announce()
        else:
            app = build(backend, OidcDoor(settings.console, oidc), port)
            log.info("The console is at %s", address)
        loop = feeder(journal, ledger, cluster).loop(f"{name}.{JOURNAL}", stop)
        chores = (
            lambda: _keep_tidy(backend, stop),
            lambda: keep_journal(ledger, journal.database, cluster, stop),
        )
        run_in_threads([*web.server_tasks(app, listener, stop), loop.run, *chores], stop)


def _keep_tidy(backend: Backend, stop: Stop) -> None:
    ledger, journal = backend.ledger, backend.journal
    while not stop.requested:
        began = time.monotonic()
        try:
            queue.tidy(ledger, journal.database)
            sessions.prune(ledger)
        except FivegateError as error:
            # The pages say what is wrong with the ledger, and the journal goes on without it.
            log.warning("The review queue was not tidied: %s", error)
        pause = max(_TIDY_SECONDS, (time.monotonic() - began) / _TIDY_SHARE)
        while not stop.requested and Backoff(stop).retry(lambda: journal.prune(ledger.clock())):
            pass
        stop.sleep(min(pause, _LONGEST_PAUSE))


def _listen(settings: ConsoleSettings) -> socket.socket:
    try:
        return web.listen(settings.host, settings.port)
    except OSError as error:
        # A provider sends people back to one address. A link can name any.
        if error.errno == errno.EADDRINUSE and settings.oidc is None:
            return web.listen(settings.host, 0)
        raise SetupError(
            f"the console cannot listen on {settings.host}:{settings.port}: {error.strerror}"
        ) from None
