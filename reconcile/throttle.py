"""Spares a system that is failing, and the commands that it would leave in doubt.

After a failure, the system is asked until it answers, if it can be asked. Then one call is out at a time,
until one succeeds. Times are on the monotonic clock, and `began` is when a call or a lookup did.
"""

import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import timedelta

from fivegate.reconcile.adapters import Answer, NotSent, Unknown
from fivegate.reconcile.ledger.sending import OUTAGES
from fivegate.reconcile.ledger.system import System

# Between probes that cost nothing.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
# After a probe that left a new command in doubt. Such a doubt is cheaper where it settles itself.
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_CHEAP_WAIT = 0.05, 300.0, 30.0
# A system that has just answered a lookup is less likely to be down.
_GROWTH, _GROWTH_AFTER_A_LOOKUP = 3, 1.5
# So many commands in a row must be turned away, before the fault is taken for the system's.
_IN_A_ROW = 3
# Right after so many successes within so many seconds, one failure is no outage.
_BUSY_CALLS, _BUSY_SECONDS = 8, 0.5
# A lookup that fails in any other way has been answered.
_SILENCES = ("unreachable", "timeout", "reply_lost", "server_error", "throttled")
_REMINDER_SECONDS = 30.0
_HINTS = {"incomplete": "; set ask.pages or ask.absent"}

log = logging.getLogger(__name__)


class Throttle:
    def __init__(self, system: System, clock: Callable[[], float] = time.monotonic) -> None:
        self._system, self._clock = system, clock
        self._growth = _GROWTH_AFTER_A_LOOKUP if system.can_be_asked else _GROWTH
        self._longest_wait = _LONGEST_CHEAP_WAIT if system.honours_key_for else _LONGEST_WAIT
        if system.conclusive_after:
            self._longest_wait = min(system.conclusive_after.total_seconds(), _LONGEST_CHEAP_WAIT)
        self._failing_since: float | None = None
        self._calls_fail = self._lookups_fail = self._must_ask = False
        self._is_calling = self._is_asking = False
        self._probe_at = self._new_at = self._closed_until = self._wait = 0.0
        self._turned_away = 0
        self._successes: deque[float] = deque(maxlen=_BUSY_CALLS)
        self._said_at = -_REMINDER_SECONDS

    @property
    def is_failing(self) -> bool:
        return self._failing_since is not None

    @property
    def is_closed(self) -> bool:
        """To lookups too."""
        return self._clock() < self._closed_until

    def allowance(self, free: int, *, new: bool) -> int:
        """How many calls may begin. A repeat is not `new`: its command is in doubt already."""
        if self.is_closed or not self.is_failing:
            return 0 if self.is_closed else free
        not_before = max(self._probe_at, self._new_at if new else 0)
        return min(free, int(not (self._must_ask or self._is_calling) and self._clock() >= not_before))

    def wants_lookup(self) -> bool:
        return self._must_ask and not (self._is_asking or self.is_closed) and self._clock() >= self._probe_at

    def calling(self) -> None:
        self._is_calling = self.is_failing

    def probing(self) -> None:
        self._is_asking = True

    def heard(self, answer: Answer, began: float, earlier_cause: str | None) -> None:
        """`earlier_cause` is why this command's last call failed."""
        is_probe = self._failing_since is not None and began >= self._failing_since
        self._is_calling &= not is_probe
        if not isinstance(answer, NotSent | Unknown) or (isinstance(answer, Unknown) and answer.receipt):
            self._turned_away = 0
            self._successes.append(self._clock())
            # An earlier call's success says nothing of how the system is now.
            if is_probe:
                self._reopen()
            return
        is_general, is_news = answer.cause in OUTAGES, answer.cause != earlier_cause
        if is_general or isinstance(answer, Unknown):
            self.close_for(answer.retry_after)
        is_busy = len(self._successes) == _BUSY_CALLS and self._clock() - self._successes[0] < _BUSY_SECONDS
        if is_busy and not self.is_failing:
            self._successes.clear()
        elif isinstance(answer, NotSent):
            self._turned_away += is_news
            if is_probe or is_general or (is_news and self._turned_away >= _IN_A_ROW):
                self.close_for(answer.retry_after)
                self.say(f"{self._system.name} takes no commands ({answer.cause})")
                self.suspect()
            else:
                self.say(f"{self._system.name} does not take a command ({answer.cause})")
        elif is_probe or (is_news and not self.is_failing):
            self.say(f"{self._system.name} gave no usable answer ({answer.cause})")
            self.suspect()
            if is_news or not self._system.honours_key_for:
                self._wait = min(self._growth * self._wait or _FIRST_WAIT, self._longest_wait)
                self._new_at = self._clock() + self._wait

    def learnt(self, failure: Unknown | None, began: float, *, is_probe: bool) -> None:
        self._is_asking &= not is_probe
        if failure and not failure.receipt:
            hint = _HINTS.get(failure.cause, "")
            self.say(f"{self._system.name} cannot be asked what it holds ({failure.cause}){hint}")
            self.close_for(failure.retry_after)
        if failure and failure.cause in _SILENCES:
            self._lookups_fail = True
            self._fail()
        elif self._failing_since is not None and began >= self._failing_since:
            if not self._calls_fail:
                self._reopen()
            elif self._lookups_fail:
                # It is back.
                self._probe_at = self._new_at = 0.0
            self._must_ask = self._lookups_fail = False

    def found(self, began: float) -> None:
        """A call that began then got no usable answer, but a lookup shows that the system took it."""
        if self._failing_since is not None and began >= self._failing_since:
            self._reopen()

    def suspect(self) -> None:
        self._calls_fail = True
        self._fail()

    def close_for(self, time: timedelta | None) -> None:
        if time:
            seconds = min(time.total_seconds(), _LONGEST_WAIT)
            self._closed_until = max(self._closed_until, self._clock() + seconds)

    def say(self, why: str) -> None:
        if self._clock() - self._said_at >= _REMINDER_SECONDS:
            self._said_at = self._clock()
            log.warning("Waiting: %s", why)

    def _fail(self) -> None:
        now = self._clock()
        self._failing_since = now if self._failing_since is None else self._failing_since
        self._must_ask = self._system.can_be_asked
        self._probe_at = now + min(max((now - self._failing_since) / 8, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _reopen(self) -> None:
        self._failing_since, self._wait, self._new_at = None, 0.0, 0.0
        self._calls_fail = self._lookups_fail = self._must_ask = self._is_calling = False
