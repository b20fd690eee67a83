"""One system's calls. One thread works the ledger in batches, and a bounded pool does the waiting."""

import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import orjson
from msgspec import structs

from fivegate.reconcile.adapters import Answer, Call, Done, Held, NotSent, Unknown
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.entries import Effect, Intent
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.metering import metered_call
from fivegate.reconcile.systems import Connected, call_for
from fivegate.reconcile.throttle import Throttle
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import Outcome, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import digest_json
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.telemetry.hooks import Telemetry

# Semantics and policy on today's rows. May raise `Unavailable`.
JudgeAgain: TypeAlias = Callable[[list[Record]], list[Record | Outcome]]

_IDLE_SECONDS = 0.1
# Answers that come this close together share a turn at the ledger.
_ROUND_SECONDS = 0.03

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    intent: Intent
    record: Record

    @property
    def call(self) -> Call:
        return call_for(self.intent, self.record.command)


@dataclass(frozen=True, slots=True)
class _Heard:
    job: _Job
    grant_id: str
    answer: Answer


@dataclass(frozen=True, slots=True)
class _Learnt:
    job: _Job
    held: Sequence[Held] | Unknown


class Dispatcher:
    def __init__(
        self, ledger: Ledger, connected: Connected, judge_again: JudgeAgain, stop: Stop, telemetry: Telemetry
    ) -> None:
        self._ledger, self._connected, self._system = ledger, connected, connected.system
        self._judge_again, self._stop = judge_again, stop
        self._pool = ThreadPoolExecutor(self._system.settings.concurrency, f"call {self._system.name}")
        self._busy = 0
        # A result leaves only once the ledger has it.
        self._results: deque[_Heard | _Learnt] = deque()
        self._wake = threading.Event()
        ledger.listeners.append(self._wake)
        self._throttle = Throttle()
        self._telemetry, self._pulse = telemetry, telemetry.pulse(f"dispatch.{self._system.name}")

    def run(self) -> None:
        """On a stop, waits for the calls that are out, so that none is left unknown."""
        backoff = Backoff(self._stop, self._pulse)
        try:
            while not self._stop.requested:
                began = time.monotonic()
                self._wake.clear()
                try:
                    self._round()
                    self._pulse.beat()
                    backoff.succeeded()
                except Unavailable as cause:
                    backoff.wait(cause)
                self._wake.wait(_IDLE_SECONDS)
                time.sleep(max(0, began + _ROUND_SECONDS - time.monotonic()))
        finally:
            self._pool.shutdown()
        try:
            self._record_and_take(list(self._results), [])
        except Unavailable as cause:
            log.warning(
                "%d answers of %s are lost, and count as unknown: %s", self._busy, self._system.name, cause
            )

    def _round(self) -> None:
        results = list(self._results.copy())
        # A command that is done keeps its place in the pool, to be asked about at once.
        done = [
            each.job.intent.id
            for each in results
            if isinstance(each, _Heard) and isinstance(each.answer, Done)
        ]
        free = self._system.settings.concurrency - self._busy + len(results) - len(done)
        new = self._throttle.allowance(free)
        with self._ledger.reading() as (connection, _):
            ids = sending.due(connection, self._system.name, self._ledger.clock(), free, new) if free else []
        to_send = []
        for effect, job in self._record_and_take(results, done + ids):
            if self._system.wants_call(effect, self._ledger.clock()):
                to_send.append(job)
            else:
                self._start(self._ask, job)
        if to_send:
            self._send_all(to_send)

    def _record_and_take(self, results: list[_Heard | _Learnt], ids: list[str]) -> list[tuple[Effect, _Job]]:
        if not (results or ids):
            return []
        with self._ledger.turn() as turn:
            effects = turn.find_again([result.job for result in results])
            for result, effect in zip(results, effects, strict=True):
                if isinstance(result, _Heard):
                    sending.hear(turn, self._system, effect, result.grant_id, result.answer)
                else:
                    sending.learn(turn, self._system, effect, result.held)
            taken = [
                (each, _Job(each.intent, turn.record(each))) for each in sending.take(turn, self._system, ids)
            ]
        for result in results:
            self._results.popleft()
            self._busy -= 1
            self._note(result)
        return taken

    def _send_all(self, jobs: list[_Job]) -> None:
        try:
            results = self._judge_again([record for _, record in jobs])
        except Unavailable as cause:
            self._throttle.failed(str(cause))
            return
        grant_id, began = uuid.uuid4().hex, time.monotonic()
        granted = []
        try:
            with self._ledger.turn() as turn:
                for job, effect, judged in zip(jobs, turn.find_again(jobs), results, strict=True):
                    result = _same_command(job.record, judged)
                    if isinstance(result, Outcome):
                        sending.withdraw(turn, self._system, effect, result)
                        continue
                    new_entries = [*map(orjson.loads, result.entries_json[len(job.record.entries_json) :])]
                    if sending.grant(turn, self._system, effect, grant_id, new_entries):
                        granted.append(job)
        except Unavailable:
            # The grants may stand. We know what nobody else could prove: they were not used.
            self._busy += len(granted)
            self._results.extend(_Heard(job, grant_id, NotSent("internal_error")) for job in granted)
            raise
        for job in granted:
            self._throttle.called()
            self._start(self._send, job, grant_id, began)

    def _start(self, work: Callable[..., _Heard | _Learnt], *arguments: object) -> None:
        def run() -> None:
            self._results.append(work(*arguments))
            self._wake.set()

        self._busy += 1
        self._pool.submit(run)

    def _send(self, job: _Job, grant_id: str, granted_at: float) -> _Heard:
        # After a freeze, the sweeper and then an operator may have moved on without us.
        stale = time.monotonic() - granted_at > sending.GRANT_LIFE.total_seconds()
        if stale:
            return _Heard(job, grant_id, NotSent("timeout"))
        answer = metered_call(
            self._telemetry, self._system.name, "send", self._connected.send, job.call, job.record
        )
        return _Heard(job, grant_id, answer)

    def _ask(self, job: _Job) -> _Learnt:
        held = metered_call(
            self._telemetry, self._system.name, "ask", self._connected.ask, job.call, job.record
        )
        return _Learnt(job, held)

    def _note(self, result: _Heard | _Learnt) -> None:
        name = self._system.name
        match result:
            case _Heard(answer=NotSent(cause, retry_after)):
                self._throttle.failed(f"{name} takes no commands ({cause})", retry_after)
            case _Heard(answer=Unknown(cause)):
                # Each further call to a failing system could leave one more effect in doubt.
                self._throttle.failed(f"{name} gave no usable answer ({cause})")
            case _Heard():
                self._throttle.succeeded()
            case _Learnt(held=Unknown(cause)):
                self._throttle.say(f"{name} cannot be asked what it holds ({cause})")


def _same_command(authorised: Record, judged: Record | Outcome) -> Record | Outcome:
    if isinstance(judged, Outcome) or digest_json(judged.command) == digest_json(authorised.command):
        return judged
    reason = Reason(
        "command_changed", "", "the rows have changed since it was judged, and now give another command"
    )
    return Outcome.of(
        structs.replace(judged, command=authorised.command), "effect", "rejected_effect", [reason]
    )
