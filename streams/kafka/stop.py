"""Stopping cleanly, and waiting until then."""

import logging
import signal
import time
from collections.abc import Callable
from typing import Self, TypeVar

from fivegate.schemas.errors import Unavailable
from fivegate.streams.telemetry.health import Pulse

_T = TypeVar("_T")
_LONGEST_PAUSE_SECONDS = 2.0
_REMINDER_SECONDS = 30.0

log = logging.getLogger(__name__)


class Stop:
    """A plain flag, since a signal handler must take no lock and raise nothing into a Kafka call."""

    requested = False

    def on_signals(self) -> Self:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: setattr(self, "requested", True))
        return self

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))


class Backoff:
    """Waits out an outage with growing pauses, and says so without flooding the log."""

    def __init__(self, stop: Stop, pulse: Pulse | None = None) -> None:
        self._stop, self._pulse = stop, pulse
        self._pause = 0.0
        self._said_at = 0.0

    def wait(self, cause: Unavailable) -> None:
        if self._pulse:
            self._pulse.wait()
        if not self._pause or time.monotonic() - self._said_at > _REMINDER_SECONDS:
            log.warning("Waiting: %s", cause)
            self._said_at = time.monotonic()
        self._pause = min(2 * self._pause or 0.05, _LONGEST_PAUSE_SECONDS)
        self._stop.sleep(self._pause)

    def succeeded(self) -> None:
        if self._pause:
            log.info("Working again")
            self._pause = 0.0

    def retry(self, action: Callable[[], _T]) -> _T | None:
        """None if a stop came first."""
        while not self._stop.requested:
            try:
                return action()
            except Unavailable as cause:
                self.wait(cause)
        return None
