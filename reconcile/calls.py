"""One system's calls and lookups, each waited for by a thread of a bounded pool."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypeAlias

from fivegate.reconcile.adapters import Answer, Done, Held, NotSent, Unknown
from fivegate.reconcile.ledger.entries import Command
from fivegate.reconcile.ledger.system import GRANT_LIFE
from fivegate.reconcile.metering import metered_call
from fivegate.reconcile.systems import Connected, call_for
from fivegate.streams.telemetry.hooks import Telemetry


class Grant(NamedTuple):
    id: str
    # By the ledger's clock, and by the monotonic one. Both are from before its turn.
    at: datetime
    began: float
    # Why the command's last call failed.
    earlier_cause: str | None


@dataclass(frozen=True, slots=True)
class Heard:
    command: Command
    grant: Grant
    answer: Answer
    # Its thread has gone straight on to ask.
    is_asking: bool = False


@dataclass(frozen=True, slots=True)
class Learnt:
    command: Command
    held: Sequence[Held] | Unknown
    at: datetime
    began: float
    # It only shows whether the system answers.
    is_probe: bool


Result: TypeAlias = Heard | Learnt


class Calls:
    """For one thread, which starts no more than are `free`. So no call waits in a queue with its grant."""

    def __init__(
        self, connected: Connected, clock: Callable[[], datetime], telemetry: Telemetry, wake: threading.Event
    ) -> None:
        self._connected, self._system = connected, connected.system
        self._clock, self._telemetry, self._wake = clock, telemetry, wake
        self._pool = ThreadPoolExecutor(self._system.settings.concurrency, f"call {self._system.name}")
        self._results: deque[Result] = deque()
        self.busy = 0

    @property
    def free(self) -> int:
        return self._system.settings.concurrency - self.busy

    def send(self, command: Command, grant: Grant) -> None:
        self.busy += 1
        self._pool.submit(self._send, command, grant)

    def ask(self, command: Command, *, is_probe: bool = False) -> None:
        self.busy += 1
        self._pool.submit(self._ask, command, is_probe)

    def collect(self) -> list[Result]:
        results = [self._results.popleft() for _ in range(len(self._results))]
        self.busy -= sum(not (isinstance(each, Heard) and each.is_asking) for each in results)
        return results

    def close(self) -> None:
        self._pool.shutdown()

    def _send(self, command: Command, grant: Grant) -> None:
        answer: Answer = NotSent("timeout")
        # After a freeze, the sweeper and then an operator may have moved on without us.
        if time.monotonic() - grant.began <= GRANT_LIFE.total_seconds():
            call, send = (
                call_for(command.intent, command.record.command, command.record.tool),
                self._connected.send,
            )
            answer = metered_call(self._telemetry, self._system.name, "send", send, call, command.record)
        is_asking = isinstance(answer, Done) and self._system.can_be_asked
        self._give(Heard(command, grant, answer, is_asking))
        if is_asking:
            self._ask(command, is_probe=False)

    def _ask(self, command: Command, is_probe: bool) -> None:
        at, began, call = self._clock(), time.monotonic(), call_for(command.intent, command.record.command)
        held = metered_call(
            self._telemetry, self._system.name, "ask", self._connected.ask, call, command.record
        )
        self._give(Learnt(command, held, at, began, is_probe))

    def _give(self, result: Result) -> None:
        self._results.append(result)
        if not self._wake.is_set():
            self._wake.set()
