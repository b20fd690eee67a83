"""The detached process that runs the JVM for as long as the broker has users.

    python keeper.py FOLDER KEEPER_LOCK_DESCRIPTOR JAVA [JAVA_ARGUMENT ...]

Its output goes to the broker's log. It runs by path, so that it need not load fivegate: it and the
modules that it imports use the standard library alone.
"""

import ctypes
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__:
    from .folder import HOST, POLL_SECONDS, STOP_SECONDS, BrokerFolder, Started
    from .locks import FileLock
    from .settings import STARTED_LINE, server_properties
else:
    from folder import HOST, POLL_SECONDS, STOP_SECONDS, BrokerFolder, Started
    from locks import FileLock
    from settings import STARTED_LINE, server_properties

_PORT_ATTEMPTS = 5
_PORT_TAKEN = b"java.net.BindException"
_PR_SET_PDEATHSIG = 1


class Keeper:
    def __init__(self, folder: BrokerFolder, keeper_lock: int, java: list[str]) -> None:
        self._folder = folder
        self._keeper_lock = keeper_lock
        self._java = java
        self._users = FileLock(folder.users_lock)
        self._turn = FileLock(folder.turn_lock)

    def run(self) -> None:
        if not self._folder.data.exists():
            self._format()
        for _ in range(_PORT_ATTEMPTS):
            if _PORT_TAKEN not in self._serve():
                return

    def _format(self) -> None:
        """Format under another name, so that data which exist are never half formatted."""
        unfinished = self._folder.unfinished_data
        shutil.rmtree(unfinished, ignore_errors=True)
        self._configure(unfinished)
        arguments = f"--cluster-id={secrets.token_urlsafe(16)}", f"--config={self._folder.properties.name}"
        with self._jvm("kafka.tools.StorageTool", "format", *arguments) as jvm:
            while jvm.poll() is None:
                self._pause_or_exit()
        if jvm.returncode:
            sys.exit(1)
        unfinished.rename(self._folder.data)

    def _serve(self) -> bytes:
        """Run Kafka until it dies. If it never started, return what it logged."""
        port = self._configure(self._folder.data)
        with self._folder.log.open("rb") as log:
            log.seek(0, os.SEEK_END)
            with self._jvm("kafka.Kafka", self._folder.properties.name) as jvm:
                logged = b""
                while STARTED_LINE not in logged:
                    if jvm.poll() is not None:
                        return logged + log.read()
                    self._pause_or_exit()
                    logged += log.read()
                self._folder.last_port.write_text(str(port))
                self._folder.announce(Started(jvm.pid, port))
                try:
                    while jvm.poll() is None:
                        self._pause_or_exit()
                finally:
                    _shut_down(jvm)
        return b""

    def _configure(self, data: Path) -> int:
        """Write the settings, and return the port for clients."""
        try:
            clients = _reserve(int(self._folder.last_port.read_text()))
        except (OSError, OverflowError, ValueError):
            clients = _reserve(0)
        with clients, _reserve(0) as controller:
            port: int = clients.getsockname()[1]
            controller_port = controller.getsockname()[1]
        # A relative name needs no escaping, whatever the folder is called.
        self._folder.properties.write_text(
            server_properties(
                data=data.name, address=f"{HOST}:{port}", controller=f"{HOST}:{controller_port}"
            )
        )
        return port

    @contextmanager
    def _jvm(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        keeper = os.getpid()
        with subprocess.Popen(
            [*self._java, *arguments],
            cwd=self._folder.path,
            pass_fds=[self._keeper_lock],
            preexec_fn=lambda: _die_with(keeper),
        ) as jvm:
            try:
                yield jvm
            finally:
                jvm.kill()

    def _pause_or_exit(self) -> None:
        time.sleep(POLL_SECONDS)
        self._turn.acquire()
        if self._users.is_free():
            # The turn is kept to the end, so that a newcomer waits and then starts afresh.
            sys.exit()
        self._turn.release()


def _reserve(port: int) -> socket.socket:
    return socket.create_server((HOST, port))


def _shut_down(jvm: subprocess.Popen[bytes]) -> None:
    jvm.terminate()
    # A frozen JVM would not hear the request.
    jvm.send_signal(signal.SIGCONT)
    with suppress(subprocess.TimeoutExpired):
        jvm.wait(STOP_SECONDS)


def _die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def main() -> None:
    folder, keeper_lock, *java = sys.argv[1:]
    # As nobody's child, the keeper is neither left a zombie nor killed along with one user's children.
    if os.fork():
        os._exit(0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    keeper = Keeper(BrokerFolder(Path(folder)), int(keeper_lock), java)
    keeper.run()


if __name__ == "__main__":
    main()
