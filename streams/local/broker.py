"""One user's hold on the broker that all users of a folder share."""

import os
import signal
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from fivegate.schemas.errors import SetupError
from fivegate.streams.local.folder import POLL_SECONDS, STOP_SECONDS, BrokerFolder, Started
from fivegate.streams.local.jars import OnDownload
from fivegate.streams.local.launch import java_command, launch_keeper, logged_cause
from fivegate.streams.local.locks import FileLock
from fivegate.streams.local.probe import coordinators_answer

_START_SECONDS = 120
# A client that is refused waits a second to ask again, so a new probe is quicker than a patient one.
_FIRST_PROBE_SECONDS = 0.15
_LONGEST_PROBE_SECONDS = 2.0


class LocalBroker:
    """Apache Kafka on a loopback port, with its data and its log in `folder`.

    Entering starts the broker or joins it, and blocks until it is ready for groups and transactions;
    `SetupError` says why it could not. It stops when its last user leaves or dies, and a last user
    who leaves waits for that. `on_download` hears the bytes done and the total while jars are fetched.
    """

    def __init__(self, folder: Path, on_download: OnDownload | None = None) -> None:
        self._folder = BrokerFolder(folder.absolute())
        self._on_download = on_download
        self._started: Started | None = None

    @property
    def address(self) -> str:
        """`host:port`, for `bootstrap.servers`."""
        return self._joined().address

    @property
    def pid(self) -> int:
        """The JVM's process id."""
        return self._joined().pid

    @property
    def running(self) -> bool:
        """False outside the `with` block, and once the JVM that this user joined has died."""
        return (
            self._started is not None and self._keeper_lives() and self._folder.announced() == self._started
        )

    def __enter__(self) -> Self:
        if self._started:
            raise RuntimeError("This LocalBroker is in use already; make another for the same folder.")
        java = java_command(self._on_download)
        with ExitStack() as cleanup:
            try:
                self._open_locks(cleanup)
                cleanup.callback(self._leave)
                with self._turn.held():
                    self._users.acquire(shared=True)
                self._started = self._start_or_join(java)
            except OSError as error:
                raise SetupError(f"The local broker cannot run in {self._folder.path}: {error}") from error
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._started = None
        self._cleanup.close()

    def _joined(self) -> Started:
        if self._started is None:
            raise RuntimeError("A LocalBroker has an address and a pid only inside its `with` block.")
        return self._started

    def _open_locks(self, cleanup: ExitStack) -> None:
        self._folder.path.mkdir(parents=True, exist_ok=True)
        self._turn = cleanup.enter_context(closing(FileLock(self._folder.turn_lock)))
        self._users = cleanup.enter_context(closing(FileLock(self._folder.users_lock)))
        self._keeper = cleanup.enter_context(closing(FileLock(self._folder.keeper_lock)))

    def _keeper_lives(self) -> bool:
        # Shared, so that two who ask at once do not take each other for the keeper.
        return not self._keeper.is_free(shared=True)

    def _start_or_join(self, java: list[str]) -> Started:
        """Another user's keeper may be about to end, so only the end of our own is a failure."""
        launched = False
        timeout = _FIRST_PROBE_SECONDS
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with self._turn.held():
                if not self._keeper_lives():
                    if launched:
                        raise self._failure(logged_cause(self._folder))
                    launch_keeper(self._folder, java)
                    launched = True
                started = self._folder.announced()
            if started:
                if coordinators_answer(started.address, timeout) and self._folder.announced() == started:
                    return started
                timeout = min(2 * timeout, _LONGEST_PROBE_SECONDS)
            time.sleep(POLL_SECONDS)
        raise self._failure(f"it was not ready after {_START_SECONDS} s")

    def _failure(self, cause: str) -> SetupError:
        return SetupError(f"The local broker did not start: {cause}. Its log is {self._folder.log}")

    def _leave(self) -> None:
        with self._turn.held():
            self._users.release()
        deadline = time.monotonic() + STOP_SECONDS
        while self._lives_unused():
            if time.monotonic() > deadline:
                self._kill_orphan()
                return
            time.sleep(POLL_SECONDS)

    def _lives_unused(self) -> bool:
        with self._turn.held():
            return self._keeper_lives() and self._users.is_free()

    def _kill_orphan(self) -> None:
        """On macOS the JVM outlives a keeper that was killed, and nobody else would stop it."""
        if orphan := self._folder.announced():
            with suppress(ProcessLookupError):
                os.kill(orphan.pid, signal.SIGKILL)
