"""Judges commands again before they are sent, so that one contract's table holds up no other's commands."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias

from fivegate.reconcile.ledger.entries import identity
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Record
from fivegate.streams.kafka.threads import in_background

# Semantics and policy on today's rows. May raise `Unavailable`.
JudgeAgain: TypeAlias = Callable[[list[Record]], list[Record | Outcome]]


_SLOW_SECONDS = 0.5
# For how long a verdict that was reached in the background may wait for its command's next turn.
_FRESH_SECONDS = 3
_REMINDER_SECONDS = 30

log = logging.getLogger(__name__)


class _Judging(NamedTuple):
    # Empty if a table was down.
    verdicts: dict[str, Record | Outcome]
    ended: float
    went_well: bool

    @property
    def unused(self) -> dict[str, Record | Outcome]:
        return self.verdicts if time.monotonic() - self.ended < _FRESH_SECONDS else {}


class Judge:
    """One dispatcher's. After a slow or failed judging, a contract's are made in the background."""

    def __init__(self, judge_again: JudgeAgain) -> None:
        self._judge_again = judge_again
        self._troubled: dict[str | None, Future[_Judging] | None] = {}
        self._said_at: float = -_REMINDER_SECONDS

    @property
    def awaiting(self) -> list[str]:
        """The effects whose verdicts are here. Behind a long queue, those would go stale."""
        return [id for each in self._troubled.values() if each and each.done() for id in each.result().unused]

    def verdicts(self, records: list[Record]) -> list[Record | Outcome | None]:
        """None for one that must come again."""
        by_contract = defaultdict(list)
        for record in records:
            by_contract[record.envelope.contract].append(record)
        found: dict[str, Record | Outcome] = {}
        for contract, its in by_contract.items():
            if contract in self._troubled:
                found |= self._without_waiting(contract, its)
            else:
                judging = self._try(its)
                found |= judging.verdicts
                if not judging.went_well:
                    self._troubled[contract] = None
        return [found.get(identity(record)) for record in records]

    def _without_waiting(self, contract: str | None, records: list[Record]) -> dict[str, Record | Outcome]:
        if (under_way := self._troubled[contract]) and not under_way.done():
            return {}
        judging = under_way.result() if under_way else _Judging({}, 0, False)
        unused = judging.unused
        found = {name: unused.pop(name) for name in map(identity, records) if name in unused}
        if judging.went_well:
            del self._troubled[contract]
        elif not unused and (rest := [each for each in records if identity(each) not in found]):
            self._troubled[contract] = in_background(lambda: self._try(rest))
        return found

    def _try(self, records: list[Record]) -> _Judging:
        began = time.monotonic()
        try:
            verdicts = dict(zip(map(identity, records), self._judge_again(records), strict=True))
        except Unavailable as cause:
            if began - self._said_at >= _REMINDER_SECONDS:
                self._said_at = began
                log.warning("Waiting: %s", cause)
            return _Judging({}, 0, False)
        ended = time.monotonic()
        return _Judging(verdicts, ended, ended - began < _SLOW_SECONDS)
