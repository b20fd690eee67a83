"""One HTTP exchange: one attempt, one deadline, a bounded reply, and an honest account of a failure."""

import socket
import ssl
import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from queue import Empty, LifoQueue
from typing import Any
from urllib.parse import urlsplit

import httpcore
import orjson

from fivegate.reconcile.adapters.interface import NotSent, Unknown
from fivegate.schemas.values import Json

MAX_RETRY_AFTER = timedelta(hours=1)

# Below any common server's own limit, so that it does not close a connection just as we write to it.
_IDLE_SECONDS = 1.0
_WRITE_BYTES = 65_536
_FAULTS = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.TimeoutException, OSError)


@dataclass(frozen=True, slots=True, repr=False)
class Reply:
    status: int
    # Names are in lower case.
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Json:
        """None if the body is not JSON."""
        try:
            return orjson.loads(self.body.removeprefix(b"\xef\xbb\xbf"))
        except orjson.JSONDecodeError:
            return None

    @property
    def retry_after(self) -> timedelta | None:
        text = self.headers.get("retry-after", "")
        try:
            seconds = (
                int(text)
                if text.isdecimal()
                else (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
            )
        except (ValueError, TypeError, OverflowError):
            return None
        return timedelta(seconds=min(max(seconds, 0), MAX_RETRY_AFTER.total_seconds()))


class Transport:
    """For many threads. Each takes a line of its own, since a shared pool scans all its connections."""

    def __init__(self, trust: ssl.SSLContext, max_reply_bytes: int) -> None:
        self._trust, self._max_reply_bytes = trust, max_reply_bytes
        self._idle: LifoQueue[_Line] = LifoQueue()

    def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, deadline: float
    ) -> Reply | NotSent | Unknown:
        """`deadline` is on the monotonic clock. `NotSent` means that no byte of the request was written."""
        try:
            line = self._idle.get_nowait()
        except Empty:
            line = _Line(self._trust)
        line.deadline, line.has_written = deadline, False
        fields = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "fivegate"}
        fields.update((name.lower(), value) for name, value in headers.items())
        # Left to itself, the library drops a path's ;parameters and the brackets of an IPv6 host.
        parts = urlsplit(url)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        address = httpcore.URL(scheme=parts.scheme, host=parts.hostname or "", port=parts.port, target=target)
        fields.setdefault("host", parts.netloc)
        try:
            with line.pool.stream(method, address, headers=list(fields.items()), content=body) as response:
                return _read(response, self._max_reply_bytes)
        except _FAULTS as fault:
            if not line.has_written:
                return NotSent("misconfigured" if _is_our_mistake(fault) else "unreachable")
            return Unknown("timeout" if isinstance(fault, httpcore.TimeoutException) else "reply_lost")
        finally:
            self._idle.put(line)

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().pool.close()


def _is_our_mistake(fault: Exception) -> bool:
    return isinstance(fault, httpcore.LocalProtocolError) or any(
        isinstance(cause, ssl.SSLCertVerificationError) for cause in fault.args
    )


def _read(response: httpcore.Response, limit: int) -> Reply | Unknown:
    headers = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers}
    body = bytearray()
    for chunk in response.iter_stream():
        body += chunk
        if len(body) > limit:
            return Unknown("bad_reply")
    if not body or headers.get("content-encoding", "").lower() not in ("gzip", "x-gzip", "deflate"):
        return Reply(response.status, headers, bytes(body))
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        inflated = inflater.decompress(body, limit + 1)
    except zlib.error:
        return Unknown("bad_reply")
    whole = inflater.eof and len(inflated) <= limit
    return Reply(response.status, headers, inflated) if whole else Unknown("bad_reply")


class _Line(httpcore.SyncBackend):
    """A kept connection. The pool drops it before use if the server has closed it, and never resends."""

    def __init__(self, trust: ssl.SSLContext) -> None:
        self.deadline, self.has_written = 0.0, False
        self.pool = httpcore.ConnectionPool(
            trust, max_connections=2, keepalive_expiry=_IDLE_SECONDS, retries=0, network_backend=self
        )

    def seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise httpcore.TimeoutException
        return left

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        for index, address in enumerate(addresses):
            # An address that never answers must leave time for the others.
            share = self.seconds_left() / (len(addresses) - index)
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return _TimedStream(super().connect_tcp(address, port, share), self)
        raise httpcore.ConnectError


class _TimedStream(httpcore.NetworkStream):
    """The library's timeouts start afresh with every byte, so a dripping reply would never end."""

    def __init__(self, stream: httpcore.NetworkStream, line: _Line) -> None:
        self._stream, self._line = stream, line

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._line.seconds_left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if not buffer:
            return
        connection: socket.socket = self._stream.get_extra_info("socket")
        try:
            for start in range(0, len(buffer), _WRITE_BYTES):
                connection.settimeout(self._line.seconds_left())
                self._line.has_written = True
                connection.sendall(buffer[start : start + _WRITE_BYTES])
        except TimeoutError:
            raise httpcore.WriteTimeout from None
        except OSError:
            # The library then reads on, for a server that answered early and hung up.
            raise httpcore.WriteError from None

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        secured = self._stream.start_tls(ssl_context, server_hostname, self._line.seconds_left())
        return _TimedStream(secured, self._line)

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
