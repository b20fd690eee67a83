"""Carries out the judgings of several records side by side."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from fivegate.gates.catalog import Unusable
from fivegate.gates.cel.results import Unbuildable
from fivegate.gates.verdict import Judging, Verdict, rejected
from fivegate.schemas.errors import describe_bug
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import Fetch, RowKey, Rows

log = logging.getLogger(__name__)


def resolve(records: Sequence[Record], judgings: Sequence[Judging], fetch: Fetch) -> list[Verdict]:
    """Take each record's judging one step at a time, with one fetch a round. No key is asked for twice."""
    verdicts: list[Any] = [None] * len(judgings)
    waiting: Iterable[int] = range(len(judgings))
    rows: Any = None
    known: Rows = {}
    asked: set[RowKey] = set()
    while waiting:
        needs: set[RowKey] = set()
        unfinished = []
        for index in waiting:
            try:
                if keys := judgings[index].send(rows):
                    needs.update(keys)
                unfinished.append(index)
            except StopIteration as end:
                verdicts[index] = end.value
            except Exception as error:
                verdicts[index] = verdict_on_fault(records[index], error)
        if needs := needs - asked:
            asked |= needs
            known |= fetch(needs)
        waiting, rows = unfinished, known
    return verdicts


def verdict_on_fault(record: Record, error: Exception) -> Verdict:
    """A fault on one record, ours or a rule's, is that record's outcome and stops no other."""
    if isinstance(error, Unbuildable):
        return rejected("rule_error", str(error))
    if isinstance(error, Unusable):
        return rejected("internal_error", str(error))
    log.error("Internal error on %s: %s", record.arrival.origin, describe_bug(error))
    return rejected("internal_error", f"fivegate failed on this record ({type(error).__name__})")
