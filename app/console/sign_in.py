"""The two ways in: an OpenID Connect provider, or else a one-time link on loopback."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from getpass import getuser
from typing import Protocol, get_args
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from fivegate.console.access import Visitor, grants_of
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.console import ConsoleSettings, Grant, OidcSettings, Role
from fivegate.schemas.values import JsonObject

SIGN_IN = "/sign-in"

log = logging.getLogger(__name__)


class Door(Protocol):
    cookie_secret: str

    def visitor(self, session: JsonObject) -> Visitor:
        """For a session that this door opened."""

    async def turn_away(self, request: Request) -> Response:
        """The answer to a page's request from somebody who is not signed in."""

    async def admit(self, request: Request) -> Response:
        """The answer at `SIGN_IN`."""


class LocalDoor:
    """Whoever reads the link could run the commands too. So they have every role, under any name."""

    def __init__(self, settings: ConsoleSettings, announce: Callable[[str], None], names: Sequence[str] = ()):
        self._settings, self._announce, self.names = settings, announce, names
        self.cookie_secret = secrets.token_urlsafe(32)
        self._token, self._lock = secrets.token_urlsafe(32), threading.Lock()

    def announce(self) -> None:
        self._announce(f"{SIGN_IN}?{urlencode({'token': self._token})}")

    def visitor(self, session: JsonObject) -> Visitor:
        name = session["name"]
        return Visitor(name, [Grant(role=role, tenants="all", name=name) for role in get_args(Role)])

    async def turn_away(self, request: Request) -> Response:
        raise HTTPException(401, "Open the newest sign-in link that fivegate printed in its terminal.")

    async def admit(self, request: Request) -> Response:
        with self._lock:
            if not secrets.compare_digest(
                request.query_params.get("token", "").encode(), self._token.encode()
            ):
                raise HTTPException(401, "A sign-in link works once. The newest is in fivegate's terminal.")
            self._token = secrets.token_urlsafe(32)
        self.announce()
        return _open_session(request, self._settings, "/", name=self.names[0] if self.names else getuser())


class OidcDoor:
    """The authorisation code flow, with PKCE. Authlib checks the state, the nonce and the ID token."""

    def __init__(self, settings: ConsoleSettings, oidc: OidcSettings) -> None:
        from authlib.integrations.starlette_client import OAuth

        self._settings, self._oidc, self.cookie_secret = settings, oidc, oidc.cookie_secret
        self._return_to = (settings.url or "").rstrip("/") + SIGN_IN
        self._client = OAuth().register(
            "provider",
            client_id=oidc.client_id,
            client_secret=oidc.client_secret,
            server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": " ".join(["openid", *oidc.scopes]), "code_challenge_method": "S256"},
        )

    def visitor(self, session: JsonObject) -> Visitor:
        name = session["name"]
        return Visitor(name, grants_of(name, session["groups"], self._settings.grants))

    async def turn_away(self, request: Request) -> Response:
        request.session["wanted"] = f"{request.url.path}?{request.url.query}".rstrip("?")[:1000]
        try:
            response: Response = await self._client.authorize_redirect(request, self._return_to)
        except Exception as error:
            log.warning("The sign-in provider does not answer: %s", type(error).__name__)
            raise HTTPException(503, "The sign-in provider does not answer.") from None
        return response

    async def admit(self, request: Request) -> Response:
        expected = {"iss": {"essential": True, "value": self._oidc.issuer}}
        try:
            claims = (await self._client.authorize_access_token(request, claims_options=expected))["userinfo"]
        except Exception as error:
            # Its message may quote a token.
            log.warning("A sign-in failed: %s", type(error).__name__)
            raise HTTPException(401, "The provider did not confirm who you are.") from None
        name, groups = claims.get(self._oidc.name_claim), claims.get(self._oidc.groups_claim)
        if not is_name(name) or (
            self._oidc.name_claim == "email" and claims.get("email_verified") is not True
        ):
            raise HTTPException(403, f"The provider vouched for no '{self._oidc.name_claim}' of yours.")
        listed = groups if isinstance(groups, list) else [groups]
        known = sorted(
            {grant.group for grant in self._settings.grants if grant.group and grant.group in listed}
        )
        if not grants_of(name, known, self._settings.grants):
            raise HTTPException(403, f"{name} has no role in this console.")
        return _open_session(
            request, self._settings, request.session.get("wanted", "/"), name=name, groups=known
        )


def is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and len(name) <= MAX_IDENTIFIER and name.isprintable()


def own_page(path: str) -> str:
    """A browser would take some paths for another host's."""
    return path if path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable() else "/"


def _open_session(request: Request, settings: ConsoleSettings, page: str, **identity: object) -> Response:
    request.session.clear()
    until = time.time() + settings.session.total_seconds()
    request.session.update(identity, until=until, csrf=secrets.token_urlsafe(32))
    return RedirectResponse(own_page(page), 303)
