"""Judges commands again before they are sent, so that a troubled table holds up only those that need it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, TypeAlias

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Record
from fivegate.streams.admin.waiting import Lane
from fivegate.streams.kafka.threads import in_background
from fivegate.streams.stages.lookups import Asking, Lookups

# Semantics and policy on today's rows, or the tables that are lacking. May raise `Unavailable`.
JudgeAgain: TypeAlias = Callable[[list[Record], Asking], Sequence[Record | Outcome | Lane]]
# By effect.
_Verdicts: TypeAlias = dict[str, Record | Outcome]

SLOW_SECONDS = 0.5
# For how long a verdict that was reached in the background may wait for its command's next turn.
_FRESH_SECONDS = 3


class _Waiting(NamedTuple):
    # The effects that it is for, less those that have since had their answer.
    ids: set[str]
    # With the time at which it ended.
    judging: Future[tuple[_Verdicts, float]]


class Judge:
    """One dispatcher's. The commands that lack the same tables wait for them together, in the background."""

    def __init__(self, judge_again: JudgeAgain, lookups: Lookups, say: Callable[[str], None]) -> None:
        self._judge_again, self._lookups, self._say = judge_again, lookups, say
        self._background: dict[Lane, _Waiting] = {}
        # Then every command waits, for no table.
        self._lacks_contracts = False

    @property
    def awaiting(self) -> list[str]:
        """The effects whose verdicts are here. Behind a long queue, those would go stale."""
        return [*_unused(self._ended().values())]

    def is_under_way(self, id: str) -> bool:
        return any(id in each.ids for each in self._background.values())

    def verdicts(self, records: dict[str, Record]) -> _Verdicts:
        """One that is left out must come again."""
        ended = self._ended()
        found = {id: it for id, it in _unused(ended.values()).items() if id in records}
        rest = {id: record for id, record in records.items() if id not in found}
        judged = self._try(rest, Asking(self._lookups)) if rest and not self._lacks_contracts else {}
        lanes: defaultdict[Lane, dict[str, Record]] = defaultdict(dict)
        for id, record in rest.items():
            if isinstance(result := judged.get(id, ()), tuple):
                lanes[result][id] = record
            else:
                found[id] = result
        # A verdict on older rows must not come after this one.
        for lane, each in self._background.items():
            each.ids.difference_update(records if lane in ended else found)
        for lane in lanes.keys() - self._background.keys():
            judging = in_background(partial(self._wait_for, lanes[lane]))
            self._background[lane] = _Waiting({*lanes[lane]}, judging)
        return found

    def _ended(self) -> dict[Lane, _Waiting]:
        ended = {lane: each for lane, each in self._background.items() if each.judging.done()}
        for lane, each in ended.items():
            if not each.ids or time.monotonic() - each.judging.result()[1] >= _FRESH_SECONDS:
                del self._background[lane]
        return {lane: each for lane, each in ended.items() if lane in self._background}

    def _wait_for(self, records: dict[str, Record]) -> tuple[_Verdicts, float]:
        judged = self._try(records, asking := Asking(self._lookups, awaited=None))
        if asking.failure:
            self._say(str(asking.failure))
        return {id: it for id, it in judged.items() if not isinstance(it, tuple)}, time.monotonic()

    def _try(self, records: dict[str, Record], asking: Asking) -> dict[str, Record | Outcome | Lane]:
        try:
            results = self._judge_again([*records.values()], asking)
        except Unavailable as cause:
            self._say(str(cause))
            self._lacks_contracts = True
            return {}
        self._lacks_contracts = False
        return dict(zip(records, results, strict=True))


def _unused(ended: Iterable[_Waiting]) -> _Verdicts:
    return {id: it for ids, judging in ended for id, it in judging.result()[0].items() if id in ids}
