"""A reconciler clears its file of answers once the ledger has them. One that never ran again cannot."""

import fcntl
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select

from fivegate.reconcile.adapters import Answer, NotSent, Refused
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.unrecorded import UnrecordedAnswers
from fivegate.store import files
from fivegate.store.database.schema import intents


def erase_answers(root: Path, ledger: Ledger) -> None:
    """In this folder. An answer keeps its receipt's id, which may still contradict the ledger."""
    for path in (root / files.state_path()).glob("workers/reconcile-*/*.answers"):
        file = UnrecordedAnswers(path, 0)
        if not (ids := [each.id for each in file.load()]):
            continue
        with ledger.database.transaction() as connection:
            query = select(intents.c.id).where(intents.c.id.in_(ids), intents.c.erased.is_not(None))
            erased = set(connection.scalars(query))
        if not erased:
            continue
        with (path.parent / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            file.save(it._replace(answer=_bare(it.answer)) if it.id in erased else it for it in file.load())


def _bare(answer: Answer) -> Answer:
    if isinstance(answer, Refused):
        answer = Refused(answer.cause, receipt=answer.receipt)
    if isinstance(answer, NotSent) or answer.receipt is None:
        return answer
    return replace(answer, receipt=replace(answer.receipt, details={}))
