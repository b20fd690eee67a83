"""Runs each role as a process of its own, since one Python process would give them all one core."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fivegate.runtime import status_socket
from fivegate.schemas.errors import SetupError

if TYPE_CHECKING:
    from fivegate.runtime.monitor import Monitor

CANNOT_RUN = 2

_GRACE_SECONDS = 20
_RESTART_SECONDS = 1
# Or glibc gives each batch's memory back to the kernel, and the next batch faults it in again.
_KEEP_FREED = {"MALLOC_MMAP_THRESHOLD_": str(16 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20)}

log = logging.getLogger(__name__)


class Supervisor(AbstractContextManager["Supervisor"]):
    def __init__(
        self,
        roles: Sequence[str],
        root: Path,
        servers: str,
        level: str = "info",
        log_format: str = "text",
        monitor: "Monitor | None" = None,
    ) -> None:
        self.roles, self._servers, self._monitor = [*roles], servers, monitor
        self._arguments = [str(root), level, log_format]
        self._workers: list[subprocess.Popen[bytes]] = []
        self._started_at = 0.0

    def __enter__(self) -> Self:
        self._workers = [self._start(index) for index in range(len(self.roles))]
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

    def add(self, roles: Sequence[str]) -> None:
        for role in roles:
            self.roles.append(role)
            self._workers.append(self._start(len(self._workers)))

    def tend(self) -> None:
        """Start again any worker that has died, unless it said that only a person can help."""
        for index, (role, worker) in enumerate(zip(self.roles, self._workers, strict=True)):
            status = worker.poll()
            if status == CANNOT_RUN:
                raise SetupError(f"the {role} worker has stopped, for the reason above")
            if status is not None and time.monotonic() - self._started_at > _RESTART_SECONDS:
                log.warning("The %s worker ended with status %d; starting another", role, status)
                worker.communicate()
                self._workers[index] = self._start(index)

    def _start(self, index: int) -> subprocess.Popen[bytes]:
        self._started_at, role = time.monotonic(), self.roles[index]
        command = [sys.executable, "-P", "-m", "fivegate.runtime.worker", role, *self._arguments]
        environment, passed = _KEEP_FREED | os.environ | {"FIVEGATE_KAFKA": self._servers}, []
        with ExitStack() as afterwards:
            if self._monitor is not None:
                name = f"{role}-{self.roles[:index].count(role)}"
                passed.append(afterwards.enter_context(self._monitor.connect(name)).fileno())
                environment[status_socket.VARIABLE] = str(passed[0])
            # Workers inherit this mask. Ctrl-C is for us, and we then stop them in order.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            afterwards.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, pass_fds=passed)
