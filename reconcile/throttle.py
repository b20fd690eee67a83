"""Spares a system that is failing. Until a call succeeds, new ones go singly, after growing pauses."""

import logging
import time
from datetime import timedelta

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0
_LONGEST_REQUEST_SECONDS = 300.0
_REMINDER_SECONDS = 30.0

log = logging.getLogger(__name__)


class Throttle:
    def __init__(self) -> None:
        self._pause = self._probe_at = self._closed_until = 0.0
        self._said_at = -_REMINDER_SECONDS

    def allowance(self, free: int) -> int:
        now = time.monotonic()
        if now < self._closed_until:
            return 0
        return min(free, int(now >= self._probe_at)) if self._pause else free

    def called(self) -> None:
        self._probe_at = time.monotonic() + self._pause

    def succeeded(self) -> None:
        self._pause = 0.0

    def failed(self, why: str, retry_after: timedelta | None = None) -> None:
        self.say(why)
        self._pause = min(1.5 * self._pause or _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        self.called()
        if retry_after:
            wait = min(retry_after.total_seconds(), _LONGEST_REQUEST_SECONDS)
            self._closed_until = max(self._closed_until, time.monotonic() + wait)

    def say(self, why: str) -> None:
        if time.monotonic() - self._said_at >= _REMINDER_SECONDS:
            self._said_at = time.monotonic()
            log.warning("Waiting: %s", why)
