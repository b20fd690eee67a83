"""Ends a worker that is stuck inside the Kafka client.

While a coordinator is down, librdkafka ignores the timeout of `send_offsets_to_transaction`, and may
never notice its return. Closing a producer has no timeout of ours. Neither call can be interrupted.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

_TICKS = 20

log = logging.getLogger(__name__)


class Watchdog(AbstractContextManager["Watchdog"]):
    """A crash loses nothing, and the supervisor starts another worker."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._step: list[str] | None = None
        self._dismissed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._dismissed.set()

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
        while not self._dismissed.wait(self._seconds / _TICKS):
            step = self._step
            seen, ticks = step, ticks + 1 if step is seen else 0
            if step is not None and ticks >= _TICKS:
                log.error(
                    "The Kafka client has been stuck for %g s while %s; giving up", self._seconds, step[0]
                )
                os._exit(1)
