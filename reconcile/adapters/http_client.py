"""An HTTP client with a system's credentials, for any adapter that speaks HTTP."""

import re
import threading
import time
from base64 import b64encode
from collections.abc import Mapping
from math import inf
from typing import Annotated, Literal, Self
from urllib.parse import quote_plus, urlencode, urlsplit

import httpcore
from pydantic import AfterValidator, Field, model_validator

from fivegate.reconcile.adapters.http_transport import Reply, Transport
from fivegate.reconcile.adapters.interface import NotSent, Surroundings, Unknown
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.settings.project import MIB
from fivegate.schemas.values import Model
from fivegate.schemas.words import Positive

_VISIBLE = re.compile(r"[!-~]+")
# Threads that queued behind a failed fetch share its failure.
_FAILURE_SECONDS = 1.0


def _url(text: str) -> str:
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or not _VISIBLE.fullmatch(text) or "#" in text:
        raise ValueError("must look like https://host/path, in ASCII, with no spaces and no #")
    if "@" in parts.netloc:
        raise ValueError("cannot hold a user or password; use 'token', 'oauth' or a header")
    if "{" in parts.netloc:
        raise ValueError("cannot have a placeholder in its host")
    return text


def _token(text: str) -> str:
    # A secret that was read from a file often ends in a line break.
    if not _VISIBLE.fullmatch(text := text.strip()):
        raise ValueError("must be the token alone: not empty, in ASCII, with no spaces")
    return text


Url = Annotated[str, AfterValidator(_url)]
Token = Annotated[str, AfterValidator(_token)]


class OAuthOptions(Model):
    url: Url
    client_id: str
    client_secret: str = Field(repr=False)
    secret_in: Literal["header", "body"] = "header"
    scope: str | None = None
    audience: str | None = None


class ClientOptions(Model):
    """An adapter's options extend these."""

    token: Token | None = Field(default=None, repr=False)
    oauth: OAuthOptions | None = None
    ca_file: str | None = None
    max_reply_bytes: Positive = MIB

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.token is not None and self.oauth is not None:
            raise ValueError("takes 'token' or 'oauth', not both")
        return self


class HttpClient:
    """For many threads. Follows no redirect, and repeats no request."""

    def __init__(self, options: ClientOptions, surroundings: Surroundings) -> None:
        trust = httpcore.default_ssl_context()
        if options.ca_file is not None:
            try:
                trust.load_verify_locations(surroundings.root / options.ca_file)
            except OSError:
                raise Mistake("must be a readable file of certificates, in PEM", "ca_file") from None
        self._transport = Transport(trust, options.max_reply_bytes)
        self._seconds = surroundings.timeout.total_seconds()
        self._token = options.token
        self._grants = _Grants(options.oauth, self._transport) if options.oauth else None

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply | NotSent | Unknown:
        """A reply of any status. The timeout covers everything, the fetch of a token too."""
        deadline = time.monotonic() + self._seconds
        token = self._grants.token(deadline) if self._grants else self._token
        if isinstance(token, NotSent):
            return token
        if token is not None:
            headers = {**headers, "authorization": f"Bearer {token}"}
        reply = self._transport.exchange(method, url, headers, body, deadline)
        if self._grants and isinstance(reply, Reply) and reply.status == 401:
            self._grants.forget(token)
        return reply

    def close(self) -> None:
        self._transport.close()


def turned_away(reply: Reply) -> NotSent | None:
    """The statuses that say nothing of the command, and so never reject it."""
    if reply.status in (401, 403):
        return NotSent("unauthorised", reply.retry_after)
    return NotSent("throttled", reply.retry_after) if reply.status == 429 else None


class _Grants:
    """OAuth's client credentials grant (RFC 6749, section 4.4)."""

    def __init__(self, options: OAuthOptions, transport: Transport) -> None:
        self._url, self._transport = options.url, transport
        form = {"grant_type": "client_credentials", "scope": options.scope, "audience": options.audience}
        self._headers = {"content-type": "application/x-www-form-urlencoded"}
        if options.secret_in == "body":
            form |= {"client_id": options.client_id, "client_secret": options.client_secret}
        else:
            pair = f"{quote_plus(options.client_id)}:{quote_plus(options.client_secret)}"
            self._headers["authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        self._form = urlencode({name: value for name, value in form.items() if value is not None}).encode()
        self._fetching = threading.Lock()
        # The last answer, and until when it stands.
        self._kept: tuple[str | NotSent, float] = ("", -inf)

    def token(self, deadline: float) -> str | NotSent:
        if not self._fetching.acquire(timeout=max(deadline - time.monotonic(), 0)):
            return NotSent("timeout")
        try:
            if time.monotonic() >= self._kept[1]:
                answer, seconds = self._fetch(deadline)
                self._kept = (answer, time.monotonic() + seconds)
            return self._kept[0]
        finally:
            self._fetching.release()

    def forget(self, token: str | None) -> None:
        """A late 401 must not discard a newer token. Takes no lock, which a fetch could hold for long."""
        if self._kept[0] is token:
            self._kept = ("", -inf)

    def _fetch(self, deadline: float) -> tuple[str | NotSent, float]:
        reply = self._transport.exchange("POST", self._url, self._headers, self._form, deadline)
        if not isinstance(reply, Reply):
            return NotSent(reply.cause), _FAILURE_SECONDS
        if reply.status != 200:
            other = NotSent("server_error" if reply.status >= 500 else "unauthorised", reply.retry_after)
            return turned_away(reply) or other, _FAILURE_SECONDS
        match reply.json():
            case {"access_token": str(token), **rest} if _VISIBLE.fullmatch(token):
                # Some servers write the number as a string.
                stated = str(rest.get("expires_in"))
                life = float(stated) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", stated) else inf
                return token, max(life - 60, life / 2)
        return NotSent("bad_reply"), _FAILURE_SECONDS
