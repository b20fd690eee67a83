"""How the supervisor asks a worker for its health and its metrics: a word out, and a line of JSON back."""

import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

import orjson

from fivegate.schemas.values import Json

Question = Literal["loops", "metrics"]

# Holds the number of the worker's end of the socket.
VARIABLE = "_FIVEGATE_STATUS_SOCKET"


class StatusClient:
    """The supervisor's end, for many threads. A worker that is frozen holds up nobody for long."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._turn = connection, threading.Lock()
        self._received = bytearray()
        self._asked_at: float | None = None

    @property
    def silent_seconds(self) -> float:
        asked_at = self._asked_at
        return 0 if asked_at is None else time.monotonic() - asked_at

    def ask(self, question: Question, seconds: float) -> Json:
        """None if no answer came in time."""
        deadline = time.monotonic() + seconds
        if not self._turn.acquire(timeout=seconds):
            return None
        try:
            if self._asked_at is not None:
                self._receive(deadline)
            self._asked_at = time.monotonic()
            self._connection.sendall(f"{question}\n".encode())
            return self._receive(deadline)
        except OSError:
            return None
        finally:
            self._turn.release()

    def close(self) -> None:
        self._connection.close()

    def _receive(self, deadline: float) -> Json:
        while not self._received.endswith(b"\n"):
            self._connection.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (chunk := self._connection.recv(2**20)):
                raise ConnectionResetError
            self._received += chunk
        line, self._received, self._asked_at = self._received, bytearray(), None
        return orjson.loads(line)


def serve_status(connection: socket.socket, answers: Mapping[Question, Callable[[], Json]]) -> None:
    """The worker's end, in a thread of its own."""
    by_line = {f"{question}\n".encode(): answer for question, answer in answers.items()}

    def serve() -> None:
        with suppress(OSError), connection, connection.makefile("rb") as lines:
            for line in lines:
                connection.sendall(orjson.dumps(by_line[line](), default=list) + b"\n")

    threading.Thread(target=serve, daemon=True).start()
