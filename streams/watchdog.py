"""Ends a worker that is stuck inside the Kafka client, which can outwait its own timeouts for ever."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


class Watchdog:
    """A crash loses nothing, and the supervisor starts another worker."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._step: list[str] | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def over(self, step: str) -> Iterator[None]:
        # A new list each time, so that two commits in a row are not taken for one.
        self._step = [step]
        try:
            yield
        finally:
            self._step = None

    def _watch(self) -> None:
        # Ticks and not clock time, so that a process that was frozen is not blamed for it.
        seen, ticks = None, 0
        while True:
            time.sleep(1)
            step = self._step
            seen, ticks = step, ticks + 1 if step is seen else 0
            if step is not None and ticks >= self._seconds:
                log.error("The Kafka client has been stuck for %d s while %s; giving up", ticks, step[0])
                os._exit(1)
