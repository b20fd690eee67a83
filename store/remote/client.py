"""An HTTP client with a service's credentials."""

import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import httpcore

from fivegate.schemas.mistakes import Mistake
from fivegate.store.remote.line import Proxy
from fivegate.store.remote.oauth import Grants
from fivegate.store.remote.options import ClientOptions
from fivegate.store.remote.transport import Failure, Reply, Transport


class Client:
    """For many threads. Follows no redirect, and repeats no request."""

    def __init__(self, options: ClientOptions, root: Path, timeout: timedelta) -> None:
        """Files are named from `root`."""
        proxy = _proxy(options.proxy) if options.proxy else None
        self.tls = _tls(options, root)
        self._transport = Transport(self.tls, proxy, options.max_reply_bytes)
        self._seconds = timeout.total_seconds()
        self._token = options.token
        self._grants = Grants(options.oauth, self._transport) if options.oauth else None

    def deadline(self) -> float:
        """For several requests that share one timeout."""
        return time.monotonic() + self._seconds

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        deadline: float | None = None,
    ) -> Reply | Failure:
        """A reply of any status. The timeout covers everything, the fetch of a token too."""
        deadline = deadline or self.deadline()
        token = self.token(deadline)
        if isinstance(token, Failure):
            return token
        if token is not None:
            headers = {**headers, "authorization": f"Bearer {token}"}
        reply = self._transport.exchange(method, url, headers, body, deadline)
        if isinstance(reply, Reply) and reply.status == 401:
            self.forget(token)
        return reply

    def token(self, deadline: float) -> str | Failure | None:
        return self._grants.token(deadline) if self._grants else self._token

    def forget(self, token: str | None) -> None:
        """After the service has refused it."""
        if self._grants:
            self._grants.forget(token)

    def secrets(self) -> list[str]:
        """What a reply could quote, and must not be passed on with it."""
        token = self._grants.latest if self._grants else self._token
        return [token] if token else []

    def close(self) -> None:
        self._transport.close()


@cache
def _usual_tls() -> ssl.SSLContext:
    """Shared, since reading the public authorities' certificates is slow."""
    return httpcore.default_ssl_context()


def _tls(options: ClientOptions, root: Path) -> ssl.SSLContext:
    if options.ca_file is None and options.cert_file is None:
        return _usual_tls()
    context = httpcore.default_ssl_context()
    if options.ca_file is not None:
        try:
            context.load_verify_locations(root / options.ca_file)
        except OSError:
            raise Mistake("must be a readable file of certificates, in PEM", "ca_file") from None
    if options.cert_file is not None:
        key = root / (options.key_file or options.cert_file)
        try:
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(root / options.cert_file, key, options.key_password)
        except OSError:
            message = "must be a readable certificate in PEM, with its key here or in 'key_file'"
            raise Mistake(f"{message}, and 'key_password' if that is encrypted", "cert_file") from None
    return context


def _proxy(url: str) -> Proxy:
    parts = urlsplit(url)
    login = b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()
    headers = {"proxy-authorization": f"Basic {login}"} if parts.username else {}
    return Proxy(parts.hostname or "", parts.port or 80, headers)
