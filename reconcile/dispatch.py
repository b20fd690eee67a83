"""One system's work at the ledger. A round has one turn, to record what has come and grant what is due.

Commands are read, decoded and judged again before that turn, so that it is short.
"""

import random
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TypeAlias

import orjson
from msgspec import structs
from sqlalchemy import Connection

from fivegate.reconcile.adapters import Done, NotSent, Unknown
from fivegate.reconcile.calls import Calls, Grant, Heard, Learnt, Result
from fivegate.reconcile.horizon import Horizon
from fivegate.reconcile.judging import Judge, JudgeAgain
from fivegate.reconcile.ledger import due, sending
from fivegate.reconcile.ledger.entries import Command, Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.reconcile.systems import Connected
from fivegate.reconcile.throttle import Throttle
from fivegate.reconcile.unrecorded import Unrecorded, UnrecordedAnswers
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import Outcome, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import JsonObject, digest_json
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.stages.lookups import Lookups
from fivegate.streams.telemetry.hooks import Telemetry

# The trail's new entries; or why the command must not be sent; or None, if it could not be judged.
_Judged: TypeAlias = list[JsonObject] | Outcome | None

_IDLE_SECONDS, _FAILING_SECONDS = 0.1, 0.02
# Under load, answers that come this close together share a turn.
_ROUND_SECONDS, _BUSY_RESULTS = 0.03, 4
# A kill between a turn and its calls leaves those in doubt, so a turn grants few: at first one, and then
# twice as many each time, up to this or a quarter of the pool.
_USUAL_GRANTS = 16
_PROBE_CHOICES = 8
_UNAVAILABLE_PAUSE = timedelta(milliseconds=500)
_LAST_TRY_SECONDS = 5


class Dispatcher:
    def __init__(
        self,
        ledger: Ledger,
        connected: Connected,
        judge_again: JudgeAgain,
        lookups: Lookups,
        stop: Stop,
        telemetry: Telemetry,
        horizon: Horizon,
        folder: Path,
    ) -> None:
        self._ledger, self._system, self._stop, self._horizon = ledger, connected.system, stop, horizon
        self._wake = threading.Event()
        horizon.listeners.append(self._wake)
        self._calls = Calls(connected, ledger.clock, telemetry, self._wake)
        self._throttle = Throttle(self._system)
        self._judge = Judge(judge_again, lookups, self._throttle.say)
        self._pulse = telemetry.pulse(f"dispatch.{self._system.name}")
        self._file = UnrecordedAnswers(
            folder / f"{self._system.name}.answers", self._system.settings.concurrency
        )
        # These leave only once the ledger has them: an earlier process's, and our own.
        self._inherited = self._file.load()
        self._results: list[Result] = []
        self._taken_at: datetime | None = None
        # The latest calls that got no usable answer, and when each began.
        self._doubted: deque[tuple[str, float]] = deque(maxlen=_PROBE_CHOICES)
        self._most_grants = max(_USUAL_GRANTS, self._system.settings.concurrency // 4)
        self._grants, self._sweep_at = 1, 0.0
        # The offsets up to which no command was left waiting, when we last looked.
        self._exhausted: object = None

    def run(self) -> None:
        backoff = Backoff(self._stop, self._pulse)
        try:
            backoff.retry(self._recall_trouble)
            while not self._stop.requested:
                began = time.monotonic()
                self._wake.clear()
                try:
                    may_rest = self._round()
                except Unavailable as cause:
                    self._save()
                    backoff.wait(cause)
                    continue
                self._pulse.beat()
                backoff.succeeded()
                self._wake.wait(_FAILING_SECONDS if self._throttle.is_failing else _IDLE_SECONDS)
                if may_rest:
                    time.sleep(max(0, began + _ROUND_SECONDS - time.monotonic()))
            self._finish()
        finally:
            self._calls.close()
            self._save()

    def _recall_trouble(self) -> None:
        """A restart in an outage must not spend a poolful of commands on finding that out again."""
        with self._ledger.reading() as (connection, _):
            if due.any_in_doubt(connection, self._system.name):
                self._throttle.suspect()

    def _finish(self) -> None:
        """Records each answer as it comes, since a slow call may outlast our time to stop."""
        give_up_at = time.monotonic() + _LAST_TRY_SECONDS
        while self._calls.busy or (self._results and time.monotonic() < give_up_at):
            self._wake.clear()
            self._collect()
            if self._results:
                self._save()
                with suppress(Unavailable):
                    self._turn({}, {})
            if self._calls.busy or self._results:
                self._wake.wait(_IDLE_SECONDS)

    def _round(self) -> bool:
        """Returns whether the next round should wait a little, for more to do at once."""
        # After a turn that failed, no call is made until the ledger has shown that it can take answers.
        is_behind = bool(self._results)
        self._collect()
        count = len(self._results)
        due_now, to_call = ([], []) if is_behind else self._due()
        commands = {each.id: Command.stored(each.intent) for each in due_now}
        judged = self._prepare(to_call, commands) if to_call else {}
        if self._results or self._inherited or commands:
            self._turn(commands, judged)
        return count >= _BUSY_RESULTS and len(to_call) < self._most_grants

    def _collect(self) -> None:
        for result in self._calls.collect():
            if isinstance(result, Heard):
                self._throttle.heard(result.answer, result.grant.began, result.grant.earlier_cause)
                if isinstance(result.answer, Done) or getattr(result.answer, "receipt", None):
                    self._taken_at = max(result.grant.at, self._taken_at or result.grant.at)
                elif isinstance(result.answer, Unknown):
                    self._doubted.append((result.command.intent.id, result.grant.began))
            else:
                failure = result.held if isinstance(result.held, Unknown) else None
                self._throttle.learnt(failure, result.began, is_probe=result.is_probe)
                for id, began in self._doubted if result.held and not failure else ():
                    if id == result.command.intent.id:
                        self._throttle.found(began)
            if not (isinstance(result, Learnt) and result.is_probe):
                self._results.append(result)

    def _due(self) -> tuple[list[Effect], list[Effect]]:
        """As many as the pool has room for, and those of them that may be sent."""
        throttle, free, offsets = self._throttle, self._calls.free, self._horizon.committed
        sweeps, has_news = time.monotonic() >= self._sweep_at, offsets is not self._exhausted
        has_room = throttle.allowance(free, new=True) or throttle.wants_lookup()
        if not free or throttle.is_closed or not (sweeps or (has_news and has_room)):
            return [], []
        with self._ledger.reading() as (connection, _):
            # New and old work share the pool, so that a backlog of either holds up neither.
            share = (free + random.getrandbits(1)) // 2 if has_news else free
            old, repeats = self._old(connection, share) if sweeps and share else ([], [])
            new = self._new(connection, free - len(old), len(repeats), offsets) if len(old) < free else []
        return old + new, repeats + new

    def _old(self, connection: Connection, most: int) -> tuple[list[Effect], list[Effect]]:
        """Effects that have had a call, and those of them that may have another."""
        now = self._ledger.clock()
        old = due.to_follow_up(connection, self._system.name, now, most)
        if len(old) < most:
            self._sweep_at = time.monotonic() + _IDLE_SECONDS
        wanting = [each for each in old if self._system.wants_call(each, now)]
        allowed = self._throttle.allowance(self._most_grants, new=False)
        # The rest stay due for the next round. In an outage they are put off, or they would hide the others.
        left = () if self._throttle.is_failing else wanting[allowed:]
        return [each for each in old if each not in left], wanting[:allowed]

    def _new(
        self, connection: Connection, free: int, repeats: int, offsets: Mapping[int, int]
    ) -> list[Effect]:
        throttle = self._throttle
        probes = throttle.wants_lookup()
        allowed = throttle.allowance(free + repeats, new=True) - repeats
        most = _PROBE_CHOICES if probes else min(free, self._grants, allowed)
        if most <= 0:
            return []
        find = partial(due.to_send, connection, self._system.name, self._ledger.clock(), most, offsets)
        new = (find(judged) if (judged := self._judge.awaiting) else []) or find()
        if probes and new:
            # Any one command may be the reason why its lookup fails.
            self._calls.ask(Command.stored(random.choice(new).intent), is_probe=True)
            throttle.probing()
            self._exhausted = None
            return []
        if len(new) < most:
            self._exhausted, self._grants = offsets, 1
        else:
            self._exhausted = None
            self._grants = 1 if throttle.is_failing else min(2 * self._grants, self._most_grants)
            self._wake.set()
        return new

    def _prepare(self, effects: list[Effect], commands: dict[str, Command]) -> dict[str, _Judged]:
        records = {each.id: commands[each.id].record for each in effects}
        try:
            self._horizon.extend(self._system.name, effects)
        except Unavailable as cause:
            self._throttle.say(str(cause))
            self._throttle.close_for(_UNAVAILABLE_PAUSE)
            return {}
        return {id: _compare(records[id], it) for id, it in self._judge.verdicts(records).items()}

    def _turn(self, commands: dict[str, Command], judged: dict[str, _Judged]) -> None:
        system = self._system
        grant = Grant(uuid.uuid4().hex, self._ledger.clock(), time.monotonic(), None)
        granted: list[tuple[Command, Grant]] = []
        to_ask: list[Command] = []

        def work(turn: LedgerTurn) -> None:
            granted.clear()
            to_ask.clear()
            known = [*(each.command for each in self._results), *commands.values()]
            self._record(turn, turn.find_again(known))
            for effect in sending.take(turn, system, [*commands]):
                verdict = judged.get(effect.id)
                if not system.wants_call(effect, turn.now):
                    to_ask.append(commands[effect.id])
                elif verdict is None:
                    sending.put_off(turn, system, effect, briefly=self._judge.is_under_way(effect.id))
                elif isinstance(verdict, Outcome):
                    sending.withdraw(turn, system, effect, verdict)
                elif sending.grant(turn, system, effect, grant.id, verdict):
                    granted.append((commands[effect.id], grant._replace(earlier_cause=effect.cause)))

        try:
            self._ledger.briefly(work)
        except Exception:
            # The grants may stand. We know what nobody else could prove: they were not used.
            self._results += [Heard(command, its, NotSent("unreachable")) for command, its in granted]
            raise
        for command, its in granted:
            self._throttle.calling()
            self._calls.send(command, its)
        for command in to_ask:
            self._calls.ask(command)
        self._inherited, self._results = [], []
        self._file.save([])

    def _record(self, turn: LedgerTurn, effects: list[Effect]) -> None:
        """`effects` begins with those of the results."""
        system = self._system
        found = turn.find([each.id for each in self._inherited])
        for id, grant_id, answer in (each for each in self._inherited if each.id in found):
            sending.hear(turn, system, found[id], grant_id, answer)
        for result, effect in zip(self._results, effects, strict=False):
            if isinstance(result, Learnt):
                sending.learn(turn, system, effect, result.held, result.at, self._taken_at)
                continue
            sending.hear(turn, system, effect, result.grant.id, result.answer, self._taken_at)
            if result.is_asking:
                sending.take(turn, system, [effect.id])

    def _save(self) -> None:
        self._collect()
        own = (it for it in self._results if isinstance(it, Heard))
        self._file.save(
            [*self._inherited, *(Unrecorded(it.command.intent.id, it.grant.id, it.answer) for it in own)]
        )


def _compare(authorised: Record, judged: Record | Outcome) -> _Judged:
    if isinstance(judged, Outcome):
        return judged
    if digest_json(judged.command) == digest_json(authorised.command):
        return [*map(orjson.loads, judged.entries_json[len(authorised.entries_json) :])]
    reason = Reason(
        "command_changed", "", "the rows have changed since it was judged, and now give another command"
    )
    return Outcome.of(
        structs.replace(judged, command=authorised.command), "effect", "rejected_effect", [reason]
    )
