"""One connection to a server, on which every step keeps to a deadline."""

import io
import select
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPResponse
from typing import Any, NamedTuple, cast

# Below any common server's own limit, so that it does not close a connection just as we write to it.
_IDLE_SECONDS = 1.0
_WRITE_BYTES = 65_536


class Proxy(NamedTuple):
    host: str
    port: int
    headers: Mapping[str, str]


class TunnelRefused(OSError):
    def __init__(self, status: int) -> None:
        self.status = status


class Line:
    """For one thread at a time. A socket's own timeout starts afresh with every byte, so a dripping reply
    would never end. Each fault is an `OSError` or an `HTTPException`.
    """

    def __init__(
        self, host: str, port: int, tls: ssl.SSLContext | None, proxy: Proxy | None, deadline: float
    ) -> None:
        self.deadline, self.has_ended, self._idle_since = deadline, False, 0.0
        self._socket = self._connect(proxy.host, proxy.port) if proxy else self._connect(host, port)
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if tls and proxy:
                address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
                self.write(head("CONNECT", address, {"host": address, **proxy.headers}))
                if (status := self.response("CONNECT").status) // 100 != 2:
                    raise TunnelRefused(status)
            if tls:
                self._socket.settimeout(self.seconds_left())
                self._socket = tls.wrap_socket(self._socket, server_hostname=host)
        except BaseException:
            self.close()
            raise

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_BYTES):
            self._socket.settimeout(self.seconds_left())
            # Again, since the process may have been frozen just now.
            self.seconds_left()
            self._socket.sendall(data[start : start + _WRITE_BYTES])

    def read_into(self, buffer: Any) -> int:
        self._socket.settimeout(self.seconds_left())
        count = self._socket.recv_into(buffer)
        self.has_ended |= not count
        return count

    def response(self, method: str) -> HTTPResponse:
        """With its head read, and any interim ones passed over."""
        incoming = cast(socket.socket, _Incoming(_Raw(self)))
        while True:
            response = HTTPResponse(incoming, method=method)
            response.begin()
            # The parser takes the end of the connection for the end of the head.
            if self.has_ended:
                raise ConnectionResetError
            if response.status >= 200:
                return response

    def rest(self) -> None:
        self._idle_since = time.monotonic()

    def is_usable(self) -> bool:
        """A connection at rest has nothing to read, unless the server has closed it."""
        if time.monotonic() - self._idle_since > _IDLE_SECONDS:
            return False
        watcher = select.poll()
        watcher.register(self._socket, select.POLLIN)
        return not (watcher.poll(0) or (isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()))

    def close(self) -> None:
        self._socket.close()

    def _connect(self, host: str, port: int) -> socket.socket:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        for index, address in enumerate(addresses):
            # An address that never answers must leave time for the others.
            share = self.seconds_left() / (len(addresses) - index)
            with suppress(OSError):
                return socket.create_connection((address, port), share)
        raise ConnectionRefusedError


def head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{method} {target} HTTP/1.1\r\n{fields}\r\n".encode()


class _Raw(io.RawIOBase):
    def __init__(self, line: Line) -> None:
        self._line = line

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._line.read_into(buffer)


class _Incoming(io.BufferedReader):
    """Stands for the socket to the parser, and outlasts an interim response, which closes its file."""

    def makefile(self, _mode: str) -> io.BufferedReader:
        return self

    def close(self) -> None:
        pass
