"""When a file may be believed. Half of a list is still a list, so its content cannot tell."""

import fcntl
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

QUIET_SECONDS = 2.0
# For a file that has shrunk, or that a program has open for writing.
LONG_QUIET_SECONDS = 10.0
# Of a file system's clock. Only once it has ticked must a further edit give the file another version.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.015, 2.0


class Version(NamedTuple):
    inode: int
    size: int
    written_ns: int
    changed_ns: int


class Watch:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The file that is known to stand at the path. While it is open, no other can be given its inode.
        self._known: BinaryIO | None = None
        self._whole_size = 0
        self._latest: tuple[Version | None, float] = None, 0.0
        # The version that was there at the start, while nothing more is known of how it came.
        self._found: Version | None = None
        with suppress(OSError):
            self.believe(found := self.version())
            self._found = found

    def version(self) -> Version:
        status = os.stat(self.path)  # noqa: PTH116 (runs for every record, and pathlib is slower)
        return Version(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def is_whole(self, version: Version) -> bool:
        """Whether it came by a rename, or its writer has been quiet for long enough."""
        if version != self._latest[0]:
            self._latest = version, time.monotonic()
        # The file's own times may be those of a server whose clock is ahead.
        quiet = max(_age(version), time.monotonic() - self._latest[1])
        if quiet >= LONG_QUIET_SECONDS:
            return True
        tick = _TICK_SECONDS if version.changed_ns % 10**9 else _COARSE_TICK_SECONDS
        if self._came_whole(version, tick):
            needed = 0.0
        else:
            self._remember()
            needed = LONG_QUIET_SECONDS if version.size < self._whole_size else QUIET_SECONDS
        if quiet < needed or _is_open_for_writing(self.path):
            return False
        time.sleep(max(0.0, tick - quiet))
        return True

    def believe(self, version: Version) -> None:
        self._whole_size = version.size
        self._remember()

    def close(self) -> None:
        if self._known is not None:
            self._known.close()
        self._known = None

    def _came_whole(self, version: Version, tick: float) -> bool:
        """A rename changes the folder after the file's last write. Making a file there does so before."""
        is_known = self._known is not None and os.fstat(self._known.fileno()).st_ino == version.inode
        if is_known and version != self._found:
            return False
        folder_ns = max(each.parent.stat().st_mtime_ns for each in (self.path, self.path.resolve()))
        return min(version.written_ns, version.changed_ns) <= folder_ns + tick * 1e9

    def _remember(self) -> None:
        file = self.path.open("rb", buffering=0)
        self.close()
        self._known, self._found = file, None


def _age(version: Version) -> float:
    return (time.time_ns() - version.changed_ns) / 1e9


def _is_open_for_writing(path: Path) -> bool:
    """Linux then refuses a lease. It says so only to the file's owner."""
    if sys.platform != "linux":
        return False
    with path.open("rb", buffering=0) as file:
        try:
            # A writer that came just now would send SIGIO, which ends a process. This one is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as refusal:
            return isinstance(refusal, BlockingIOError)
    return False
