"""Locks between processes, which the kernel releases however their holder ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class FileLock:
    """One handle on a lock file. Two handles exclude each other, even within one process."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab")

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        """Give up the handle. A child that inherited it keeps the lock."""
        self._file.close()

    def acquire(self, *, shared: bool = False) -> None:
        fcntl.flock(self._file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)

    def release(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            self.acquire()
            yield
        finally:
            self.release()

    def is_free(self, *, shared: bool = False) -> bool:
        """Whether `acquire` would succeed at once. It takes the lock for an instant to find out."""
        try:
            fcntl.flock(self._file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        self.release()
        return True
