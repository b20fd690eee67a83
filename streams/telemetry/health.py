"""Whether each of a worker's loops is still going round."""

import time
from collections.abc import Callable
from typing import NamedTuple

# Several times the longest that any call to Kafka may take.
STALLED_SECONDS = 120
# Longer than the pause between two tries, so that an outage does not seem to end with each.
_CALM_SECONDS = 5


class LoopState(NamedTuple):
    name: str
    silent_seconds: float
    waiting: bool
    started: bool


class Pulse:
    """A loop that waits out an outage is alive: to restart it would mend nothing."""

    def __init__(self, name: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._name, self._clock = name, clock
        self._beat_at = self._waited_at = clock()
        self._waiting = False
        self.started = False

    def beat(self) -> None:
        self._beat_at = self._clock()
        self._waiting &= self._beat_at - self._waited_at < _CALM_SECONDS

    def wait(self) -> None:
        self._beat_at = self._waited_at = self._clock()
        self._waiting = True

    def state(self) -> LoopState:
        return LoopState(self._name, self._clock() - self._beat_at, self._waiting, self.started)
