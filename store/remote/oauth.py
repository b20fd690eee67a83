"""OAuth's client credentials grant (RFC 6749, section 4.4)."""

import re
import threading
import time
from base64 import b64encode
from math import inf
from urllib.parse import quote_plus, urlencode

from fivegate.store.remote.options import VISIBLE, OAuthOptions
from fivegate.store.remote.transport import TURNED_AWAY, Cause, Failure, Reply, Transport

# Threads that queued behind a failed fetch share its failure.
_FAILURE_SECONDS = 1.0


class Grants:
    """Threads share one token."""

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
        self._kept: tuple[str | Failure, float] = ("", -inf)

    @property
    def latest(self) -> str | None:
        return kept if isinstance(kept := self._kept[0], str) else None

    def token(self, deadline: float) -> str | Failure:
        if not self._fetching.acquire(timeout=max(deadline - time.monotonic(), 0)):
            return Failure("timeout")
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

    def _fetch(self, deadline: float) -> tuple[str | Failure, float]:
        reply = self._transport.exchange("POST", self._url, self._headers, self._form, deadline)
        if not isinstance(reply, Reply):
            return Failure(reply.cause), _FAILURE_SECONDS
        if reply.status != 200:
            other: Cause = "server_error" if reply.status >= 500 else "unauthorised"
            return Failure(
                TURNED_AWAY.get(reply.status, other), retry_after=reply.retry_after
            ), _FAILURE_SECONDS
        match reply.json():
            case {"access_token": str(token), **rest} if VISIBLE.fullmatch(token):
                # Some servers write the number as a string.
                stated = str(rest.get("expires_in"))
                life = float(stated) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", stated) else inf
                return token, max(life - 60, life / 2)
        return Failure("bad_reply"), _FAILURE_SECONDS
