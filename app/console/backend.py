"""What the pages work with."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from fivegate.gates.catalog import Catalog
from fivegate.reconcile.intake import require_up_to_date
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.visibility import Viewpoint
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.records.rows import Fetch
from fivegate.streams.admin.progress import GateProgress
from fivegate.streams.kafka.cluster import Cluster

Lags = dict[str, GateProgress]

_FRESH_SECONDS = 3
_WAIT_SECONDS = 2


@dataclass(frozen=True)
class Backend:
    root: Path
    cluster: Cluster
    ledger: Ledger
    journal: Journal
    fetch: Fetch
    catalog: Callable[[], Catalog]
    lags: Callable[[], Lags | None]

    def require_up_to_date(self) -> None:
        """Before any write to the outbox, where a row added to a restored database would be skipped."""
        require_up_to_date(self.ledger, self.cluster)

    def viewpoint(self, name: str) -> Viewpoint:
        return Viewpoint(name, self.catalog, self.fetch)


class LagGauge:
    """Many viewers share one measurement, and none waits long for a broker that is down."""

    def __init__(self, measure: Callable[[], Lags], pool: ThreadPoolExecutor) -> None:
        self._measure, self._pool, self._lock = measure, pool, threading.Lock()
        self._latest: Future[Lags] | None = None
        self._stale_at = 0.0

    def __call__(self) -> Lags | None:
        with self._lock:
            if self._latest is None or (self._latest.done() and time.monotonic() > self._stale_at):
                self._latest = self._pool.submit(self._measured)
            latest = self._latest
        try:
            return latest.result(_WAIT_SECONDS)
        except (TimeoutError, FivegateError):
            return None

    def _measured(self) -> Lags:
        try:
            return self._measure()
        finally:
            self._stale_at = time.monotonic() + _FRESH_SECONDS


def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]
