"""Answers that the ledger could not take, kept in a file for this worker's successor."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec

from fivegate.reconcile.adapters import Answer
from fivegate.reconcile.systems import MAX_RECEIPT_BYTES

_KINDS = {kind.__name__: kind for kind in get_args(Answer)}
_LENGTH_BYTES = 4

log = logging.getLogger(__name__)


class Unrecorded(NamedTuple):
    id: str
    grant_id: str
    answer: Answer


class UnrecordedAnswers:
    """The file's room is taken at the start and written over, since it is needed when the disk is full."""

    def __init__(self, path: Path, most: int) -> None:
        self._path, self._saved = path, b""
        with suppress(OSError), path.open("ab", buffering=0) as file:
            file.write(bytes(max(0, most * (MAX_RECEIPT_BYTES + 1024) - file.tell())))

    def load(self) -> list[Unrecorded]:
        try:
            with self._path.open("rb") as file:
                self._saved = file.read(int.from_bytes(file.read(_LENGTH_BYTES)))
            rows = msgspec.json.decode(self._saved) if self._saved else []
            return [Unrecorded(id, grant, msgspec.convert(it, _KINDS[kind])) for id, grant, kind, it in rows]
        except (OSError, msgspec.DecodeError):
            # Their effects count as unknown, as after any kill.
            return []

    def save(self, answers: Iterable[Unrecorded]) -> None:
        """In place of those saved before."""
        rows = [(*each[:2], type(each.answer).__name__, each.answer) for each in answers]
        data = msgspec.json.encode(rows) if rows else b""
        if data == self._saved:
            return
        try:
            with self._path.open("r+b") as file:
                # The zeros erase what a receipt said.
                file.write(len(data).to_bytes(_LENGTH_BYTES) + data.ljust(len(self._saved), b"\0"))
                file.flush()
                os.fsync(file.fileno())
            self._saved = data
        except OSError as error:
            log.warning("%d answers are kept only in memory: %s", len(rows), error)
