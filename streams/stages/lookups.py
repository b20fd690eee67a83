"""Asks tables for rows, so that one which is down, slow or reloading holds up no record but its own."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Sequence
from concurrent.futures import Future, wait

from fivegate.gates.pipeline import Pipeline, RowGate
from fivegate.gates.rounds import resolve
from fivegate.gates.verdict import Judging, Verdict
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import Fetch, RowKey, Rows
from fivegate.streams.admin.waiting import Lane
from fivegate.streams.kafka.threads import in_background

# How long a batch waits for a table: about what it would cost its records to be set aside and read again.
_PATIENCE_SECONDS, _SECONDS_A_KEY = 0.04, 0.0001
# So that a table which is slow by fits cannot take much of the gate's time.
_DISTRUST_SECONDS = 1
_REMINDER_SECONDS = 60

log = logging.getLogger(__name__)


class Lookups:
    """Safe across threads. `at_hand` gives one table's rows if that takes no waiting, and otherwise None."""

    def __init__(
        self,
        fetch: Fetch,
        at_hand: Callable[[str, Collection[RowKey]], Rows | None],
        slow_seconds: float | None = None,
    ) -> None:
        self.fetch, self.at_hand, self._slow_seconds = fetch, at_hand, slow_seconds
        # The tables that no batch waits for, and when each last failed one.
        self.troubled: dict[str, float] = {}
        self._said_at: dict[str, float] = {}

    def patience(self, keys: Collection[RowKey]) -> float:
        return self._slow_seconds or _PATIENCE_SECONDS + _SECONDS_A_KEY * len(keys)

    def begin(self, table: str, keys: Collection[RowKey]) -> Future[Rows]:
        """One quick answer shows that a troubled table is well again."""

        def timed() -> Rows:
            began, rows = time.monotonic(), self.fetch(keys)
            is_quick = time.monotonic() - began <= self.patience(keys)
            if is_quick and began > self.troubled.get(table, 0) + _DISTRUST_SECONDS:
                self.troubled.pop(table, None)
            return rows

        return in_background(timed)

    def give_up(self, table: str) -> None:
        self.troubled[table] = now = time.monotonic()
        if now - self._said_at.get(table, -_REMINDER_SECONDS) >= _REMINDER_SECONDS:
            self._said_at[table] = now
            log.info("The table '%s' did not answer at once, so its records are set aside", table)


class Asking:
    """One batch's `Fetch`. It leaves out the rows of the tables in `lacking`, and raises no `Unavailable`.

    Only for the tables in `awaited`, or for all if that is None, does it wait as long as they take.
    """

    def __init__(self, lookups: Lookups, awaited: Container[str] | None = ()) -> None:
        self._lookups, self._awaited = lookups, awaited
        self.lacking: set[str] = set()
        # Of an awaited table.
        self.failure: Unavailable | None = None

    @property
    def expects_answers(self) -> bool:
        return not (self.lacking or self._lookups.troubled)

    def __call__(self, keys: Collection[RowKey]) -> Rows:
        by_table: defaultdict[str, list[RowKey]] = defaultdict(list)
        for key in keys:
            by_table[key.table].append(key)
        lookups, asked = self._lookups, {}
        rows: Rows = {}
        for table in by_table.keys() - self.lacking:
            if (found := lookups.at_hand(table, by_table[table])) is not None:
                rows |= found
                lookups.troubled.pop(table, None)
            elif table in lookups.troubled and not self._awaits(table):
                self.lacking.add(table)
            else:
                asked[table] = lookups.begin(table, by_table[table])
        if asked:
            wait(
                [answer for table, answer in asked.items() if not self._awaits(table)], lookups.patience(keys)
            )
            wait([answer for table, answer in asked.items() if self._awaits(table)])
        for table, answer in asked.items():
            rows |= self._take(table, answer)
        return rows

    def _awaits(self, table: str) -> bool:
        return self._awaited is None or table in self._awaited

    def _take(self, table: str, answer: Future[Rows]) -> Rows:
        try:
            if answer.done():
                return answer.result()
        except Unavailable as cause:
            self.failure = cause if self._awaits(table) else self.failure
        self.lacking.add(table)
        self._lookups.give_up(table)
        return {}


class _Postponed(Verdict):
    tables: Lane = ()


class PostponingPipeline(Pipeline):
    def judge_or_postpone(
        self, gate: RowGate, records: Sequence[Record], asking: Asking
    ) -> Sequence[Record | Outcome | Lane]:
        """A record that needs a lacking table gets the names of those that it needs, and no verdict."""
        if asking.expects_answers:
            # Watching each judging's keys has a price, and judging again has no effect.
            results = self.judge(gate, records, asking)
            if not asking.lacking:
                return results
        judgings = [_while_answered(self._judging(gate, record), asking.lacking) for record in records]
        return [
            verdict.tables if isinstance(verdict, _Postponed) else self.conclude(gate, record, verdict)
            for record, verdict in zip(records, resolve(records, judgings, asking), strict=True)
        ]


def _while_answered(judging: Judging, lacking: set[str]) -> Judging:
    """The judging must never see such an answer, in which a row that was left out would seem not to exist."""
    try:
        keys = next(judging)
        while True:
            rows = yield keys
            if lacking and (needed := lacking.intersection(key.table for key in keys)):
                return _Postponed({}, tables=tuple(sorted(needed)))
            keys = judging.send(rows)
    except StopIteration as end:
        verdict: Verdict = end.value
        return verdict
