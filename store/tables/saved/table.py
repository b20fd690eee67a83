"""A table in a file, held in memory and read again when the file changes."""

import logging
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.rows import RowKey, Rows
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.saved import csv_file, json_file
from fivegate.store.tables.saved.index import Flawed, Index
from fivegate.store.tables.saved.watch import Version, Watch

PATIENCE_SECONDS = 15.0
_POLL_SECONDS = 0.02

log = logging.getLogger(__name__)


class FileTable:
    """Reads nothing until it is asked to. If `patient`, it waits a while for a file that is being written."""

    def __init__(self, name: str, settings: TableSettings, path: Path, *, patient: bool) -> None:
        self._name, self._settings, self._patient = name, settings, patient
        self._watch, self._lock = Watch(path), threading.Lock()
        self._version: Version | None = None
        # That version's rows, or else what is wrong with it.
        self._index: Index | None = None
        self._flaw = ""

    def load(self) -> None:
        with self._lock:
            self._current(SetupError)

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        with self._lock:
            return self._rows(self._current(Unavailable), keys)

    def at_hand(self, keys: Iterable[RowKey]) -> Rows | None:
        """None if that would mean reading the file, or waiting for another thread."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            is_current = self._watch.version() == self._version
            return self._rows(self._index, keys) if is_current and self._index is not None else None
        except OSError:
            return None
        finally:
            self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._forget()
            self._watch.close()

    def _rows(self, index: Index, keys: Iterable[RowKey]) -> Rows:
        shared = self._settings.shared
        found: Rows = {}
        for wanted in keys:
            row = index.row(wanted.key if shared else (wanted.tenant, *wanted.key))
            if row is not None:
                found[wanted] = row
        return found

    def _current(self, fault: type[SetupError | Unavailable]) -> Index:
        deadline = time.monotonic() + PATIENCE_SECONDS * self._patient
        try:
            while (version := self._watch.version()) != self._version:
                if self._watch.is_whole(version):
                    self._read(version)
                elif time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS)
                else:
                    raise self._fault(fault, ": may still be being written; a rename is trusted at once")
        except OSError as error:
            raise self._fault(fault, f": {error.strerror}") from None
        if self._index is None:
            raise self._fault(fault, self._flaw)
        return self._index

    def _read(self, version: Version) -> None:
        """What it reads counts only while the file still has this version."""
        # No record may use the old rows any more, so the two need never be in memory together.
        self._forget()
        read = json_file.read if self._settings.csv is None else csv_file.read
        try:
            self._index = read(self._watch.path, self._settings)
        except Flawed as flaw:
            self._flaw = str(flaw)
        self._version = version
        if self._index is not None and self._watch.version() == version:
            self._watch.believe(version)
            log.info("Read the table '%s': %d rows", self._name, self._index.count)

    def _forget(self) -> None:
        if self._index is not None:
            self._index.close()
        self._version = self._index = None

    def _fault(self, kind: type[SetupError | Unavailable], words: str) -> Exception:
        return kind(f"table '{self._name}': {self._watch.path}{words}")
