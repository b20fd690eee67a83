"""Runs each role as a process of its own, since one Python process would give them all one core."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from fivegate.schemas.errors import SetupError

CANNOT_RUN = 2

_GRACE_SECONDS = 20
_RESTART_SECONDS = 1

log = logging.getLogger(__name__)


class Supervisor(AbstractContextManager["Supervisor"]):
    def __init__(self, roles: Sequence[str], root: Path, servers: str, level: int = logging.INFO) -> None:
        self._roles, self._root, self._servers, self._level = roles, root, servers, level
        self._workers: list[subprocess.Popen[bytes]] = []
        self._started_at = 0.0

    def __enter__(self) -> Self:
        self._workers = [self._start(role) for role in self._roles]
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.terminate()
        deadline = time.monotonic() + _GRACE_SECONDS
        for worker in self._workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(deadline - time.monotonic())
            # As safe as any crash, and the only way out of a call that a dead server never answers.
            worker.kill()
            worker.communicate()

    def tend(self) -> None:
        """Start again any worker that has died, unless it said that only a person can help."""
        for index, (role, worker) in enumerate(zip(self._roles, self._workers, strict=True)):
            status = worker.poll()
            if status == CANNOT_RUN:
                raise SetupError(f"the {role} worker has stopped, for the reason above")
            if status is not None and time.monotonic() - self._started_at > _RESTART_SECONDS:
                log.warning("The %s worker ended with status %d; starting another", role, status)
                worker.communicate()
                self._workers[index] = self._start(role)

    def _start(self, role: str) -> subprocess.Popen[bytes]:
        self._started_at = time.monotonic()
        command = [sys.executable, "-P", "-m", "fivegate.cli.worker", role, str(self._root), str(self._level)]
        # Workers inherit this mask. Ctrl-C is for us, and we then stop them in order.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, env=os.environ | {"FIVEGATE_KAFKA": self._servers}
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
