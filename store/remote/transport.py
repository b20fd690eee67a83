"""One HTTP exchange: one attempt, one deadline, a bounded reply, and an honest account of a failure."""

import re
import ssl
import time
import zlib
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from typing import Literal, TypeAlias
from urllib.parse import SplitResult, urlsplit

import orjson

from fivegate.schemas.values import Json
from fivegate.store.remote.line import Line, Proxy, TunnelRefused, head
from fivegate.store.remote.options import VISIBLE

MAX_RETRY_AFTER = timedelta(hours=1)

_PORTS = {"http": 80, "https": 443}
_USUAL_HEADERS = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "fivegate"}
_NAMES = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_READ_BYTES = 65_536
_FAULTS = (OSError, HTTPException, ValueError)
# In TLS 1.3 a server turns our certificate down after we have begun to write, but before it reads.
_CERTIFICATE_ALERT = re.compile(r"_ALERT_(UNKNOWN_CA|\w*CERTIFICATE\w*)$")

Cause: TypeAlias = Literal[
    "unreachable",
    "timeout",
    "reply_lost",
    "unauthorised",
    "throttled",
    "server_error",
    "bad_reply",
    "misconfigured",
]
# The statuses that speak of the caller, and not of the request.
TURNED_AWAY: dict[int, Cause] = {401: "unauthorised", 403: "unauthorised", 429: "throttled"}


@dataclass(frozen=True, slots=True)
class Failure:
    """No usable reply came. Unless it `may_have_arrived`, the server has certainly not seen the request."""

    cause: Cause
    may_have_arrived: bool = False
    retry_after: timedelta | None = None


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
    """For many threads. Each exchange has a line to itself, which is then kept for another."""

    def __init__(self, tls: ssl.SSLContext, proxy: Proxy | None, max_reply_bytes: int) -> None:
        self._tls, self._proxy, self._max_reply_bytes = tls, proxy, max_reply_bytes
        # By scheme and host, the latest last.
        self._idle: dict[tuple[str, str], deque[Line]] = {}

    def exchange(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, deadline: float
    ) -> Reply | Failure:
        """`deadline` is on the monotonic clock."""
        parts = urlsplit(url)
        request = self._request(method, parts, headers, body)
        if request is None:
            return Failure("misconfigured")
        idle = self._idle.setdefault(parts[:2], deque())
        try:
            line = self._line(idle, parts, deadline)
        except _FAULTS as fault:
            return _failure(fault, has_written=False)
        try:
            # A server may answer early and hang up, so its answer is still read.
            with suppress(ConnectionError, ssl.SSLError):
                line.write(request)
            response = line.response(method)
            reply = _read(response, self._max_reply_bytes)
        except _FAULTS as fault:
            line.close()
            return _failure(fault, has_written=True)
        if reply is None or response.will_close:
            line.close()
        else:
            line.rest()
            idle.append(line)
        if response.status == 407:
            return Failure("unauthorised")
        return reply or Failure("bad_reply", may_have_arrived=True)

    def close(self) -> None:
        for lines in self._idle.values():
            while lines:
                lines.pop().close()

    def _request(
        self, method: str, url: SplitResult, headers: Mapping[str, str], body: bytes | None
    ) -> bytes | None:
        """None if a part could break out of its line."""
        fields = {"host": url.netloc, **_USUAL_HEADERS, **{name.lower(): it for name, it in headers.items()}}
        if body is not None or method in ("POST", "PUT", "PATCH"):
            fields["content-length"] = str(len(body or b""))
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        if self._proxy and url.scheme == "http":
            target, fields = f"http://{url.netloc}{target}", fields | {**self._proxy.headers}
        values = "".join(fields.values())
        is_sound = (
            url.scheme in _PORTS
            and url.hostname
            and _NAMES.fullmatch("".join([method, *fields]))
            and VISIBLE.fullmatch(target)
            and values.isascii()
            and values.isprintable()
        )
        return head(method, target, fields) + (body or b"") if is_sound else None

    def _line(self, idle: deque[Line], url: SplitResult, deadline: float) -> Line:
        if time.monotonic() >= deadline:
            raise TimeoutError
        with suppress(IndexError):
            while not (line := idle.pop()).is_usable():
                line.close()
            line.deadline = deadline
            return line
        tls = self._tls if url.scheme == "https" else None
        return Line(url.hostname or "", url.port or _PORTS[url.scheme], tls, self._proxy, deadline)


def _failure(fault: Exception, *, has_written: bool) -> Failure:
    if isinstance(fault, ssl.SSLError) and _CERTIFICATE_ALERT.search(getattr(fault, "reason", None) or ""):
        return Failure("unauthorised")
    if has_written:
        return Failure("timeout" if isinstance(fault, TimeoutError) else "reply_lost", may_have_arrived=True)
    if isinstance(fault, TunnelRefused) and fault.status in (403, 407):
        return Failure("unauthorised")
    return Failure("misconfigured" if isinstance(fault, ssl.SSLCertVerificationError) else "unreachable")


def _read(response: HTTPResponse, limit: int) -> Reply | None:
    """None for a body that is too large, or does not inflate."""
    headers: dict[str, str] = {}
    for name, value in response.getheaders():
        earlier = headers.get(name := name.lower())
        headers[name] = f"{earlier}, {value}" if earlier and name == "link" else value.strip()
    body = bytearray()
    # Unlike `read`, this keeps to its size even after a chunk that states a negative one.
    while chunk := response.read1(_READ_BYTES):
        body += chunk
        if len(body) > limit:
            return None
    if response.length:
        raise ConnectionResetError
    if not body or headers.get("content-encoding", "").lower() not in ("gzip", "x-gzip", "deflate"):
        return Reply(response.status, headers, bytes(body))
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        inflated = inflater.decompress(body, limit + 1)
    except zlib.error:
        return None
    return Reply(response.status, headers, inflated) if inflater.eof and len(inflated) <= limit else None
