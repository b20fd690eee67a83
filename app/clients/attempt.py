"""One submission on its way, and what becomes of it."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TypeVar

from fivegate.clients.feedback import feedback_on
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Origin
from fivegate.schemas.values import JsonObject, parse_time

_T = TypeVar("_T")


class NotDelivered(FivegateError):
    """Kafka did not confirm these attempts. Sending one again is safe, if it has an intent."""

    def __init__(self, message: str, attempts: "list[Attempt]") -> None:
        super().__init__(message)
        self.attempts = attempts


class Progress:
    """Written by the producer's threads. It holds no submission, so one that is forgotten stays small."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self.delivery: Future[Origin] = Future()
        self.first: Future[Outcome] = Future()
        self.settled: Future[Outcome] = Future()
        # A waiter that gives up must not cancel these for the others.
        for future in (self.delivery, self.first, self.settled):
            future.set_running_or_notify_cancel()

    def fail(self, error: FivegateError) -> None:
        for future in (self.delivery, self.first, self.settled):
            if not future.done():
                future.set_exception(error)


class Attempt:
    """Made by `Producer.submit`. A wait that runs out raises `TimeoutError`, and the record goes on."""

    def __init__(
        self,
        envelope: JsonObject,
        number: int,
        progress: Progress,
        send: "Callable[[object, JsonObject, int], Attempt]",
        on_reported: "Callable[[Attempt], None]",
    ) -> None:
        self.number, self.id, self.intent = number, envelope.get("id"), envelope.get("intent")
        self._envelope, self._progress, self._send, self._on_reported = envelope, progress, send, on_reported

    def delivered(self, timeout: float | None = None) -> Origin:
        """Where Kafka put it. Raises `NotDelivered`."""
        with self._reporting():
            return self._progress.delivery.result(timeout)

    def outcome(self, timeout: float | None = None, *, settled: bool = False) -> Outcome:
        """With `settled`, an `indeterminate_effect` is passed over for the outcome that follows it."""
        with self._reporting():
            return self._outcome(settled).result(timeout)

    async def delivered_async(self, timeout: float | None = None) -> Origin:
        return await self._awaited(self._progress.delivery, timeout)

    async def outcome_async(self, timeout: float | None = None, *, settled: bool = False) -> Outcome:
        return await self._awaited(self._outcome(settled), timeout)

    def feedback(self, max_attempts: int = 3) -> str | None:
        """What to tell the model, once the outcome has come.

        None if another answer cannot help, if this was the last attempt, or if the deadline has passed.
        """
        if not self._progress.first.done():
            raise FivegateError("wait for the attempt's outcome before asking for feedback")
        outcome, deadline = self.outcome(), self._envelope.get("deadline")
        if self.number >= max_attempts or (deadline and parse_time(deadline) <= datetime.now(UTC)):
            return None
        return feedback_on(outcome)

    def again(self, response: object, *, id: str | None = None) -> "Attempt":
        """Another response for the same intent, with the same sources and deadline."""
        envelope = {name: value for name, value in self._envelope.items() if name != "id"}
        return self._send(response, envelope | ({"id": id} if id else {}), self.number + 1)

    def _outcome(self, settled: bool) -> Future[Outcome]:
        progress = self._progress
        is_known = progress.settled.done() and progress.settled.exception() is None
        return progress.settled if settled or is_known else progress.first

    async def _awaited(self, future: Future[_T], timeout: float | None) -> _T:
        with self._reporting():
            return await asyncio.wait_for(asyncio.wrap_future(future), timeout)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except NotDelivered:
            self._on_reported(self)
            raise
