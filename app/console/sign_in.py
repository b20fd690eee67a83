"""The two ways in: an OpenID Connect provider, or else a one-time link on loopback."""

import logging
import secrets
import threading
from collections.abc import Callable, Sequence
from getpass import getuser
from typing import Protocol, TypeGuard, get_args
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response

from fivegate.console.access import Visitor, grants_of
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.console import ConsoleSettings, Grant, OidcSettings, Role
from fivegate.schemas.values import JsonObject

SIGN_IN = "/sign-in"

_SCOPES = "It may need a scope under oidc.scopes."
_NO_USERINFO = " Its UserInfo did not answer, or was about somebody else."
_NO_VERIFIED = "If it never says, as Entra does not, set oidc.name_claim to 'oid', with the scope 'profile'."

log = logging.getLogger(__name__)


class Door(Protocol):
    cookie_secret: str

    def visitor(self, session: JsonObject) -> Visitor:
        """For a session that this door opened."""

    async def turn_away(self, request: Request) -> Response:
        """The answer to a page's request from somebody who is not signed in."""

    async def admit(self, request: Request) -> JsonObject:
        """Who has come to `SIGN_IN`, as their session is to remember them."""


class LocalDoor:
    """Whoever reads the link could run the commands too. So they have every role, under any name."""

    def __init__(self, announce: Callable[[str], None], names: Sequence[str] = ()):
        self._announce, self.names = announce, names
        self.cookie_secret = secrets.token_urlsafe(32)
        self._token, self._lock = secrets.token_urlsafe(32), threading.Lock()

    def announce(self) -> None:
        self._announce(f"{SIGN_IN}?{urlencode({'token': self._token})}")

    def visitor(self, session: JsonObject) -> Visitor:
        name = session["name"]
        return Visitor(name, [Grant(role=role, tenants="all", name=name) for role in get_args(Role)])

    async def turn_away(self, request: Request) -> Response:
        raise HTTPException(401, "Open the newest sign-in link that fivegate printed in its terminal.")

    async def admit(self, request: Request) -> JsonObject:
        with self._lock:
            if not secrets.compare_digest(
                request.query_params.get("token", "").encode(), self._token.encode()
            ):
                raise HTTPException(401, "A sign-in link works once. The newest is in fivegate's terminal.")
            self._token = secrets.token_urlsafe(32)
        self.announce()
        return {"name": self.names[0] if self.names else getuser()}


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

    async def admit(self, request: Request) -> JsonObject:
        expected = {"iss": {"essential": True, "value": self._oidc.issuer}}
        try:
            token = await self._client.authorize_access_token(request, claims_options=expected)
            claims = dict(token["userinfo"])
        except Exception as error:
            # Its message may quote a token.
            log.warning("A sign-in failed: %s", type(error).__name__)
            raise HTTPException(401, "The provider did not confirm who you are.") from None
        name_claim, groups_claim = self._oidc.name_claim, self._oidc.groups_claim
        granted = {grant.group for grant in self._settings.grants if grant.group}
        needed = {name_claim, *["email_verified"] * (name_claim == "email"), *[groups_claim] * bool(granted)}
        trouble = await self._complete(claims, token) if needed - claims.keys() else ""
        name, groups = claims.get(name_claim), claims.get(groups_claim)
        if not is_name(name):
            raise HTTPException(
                403, f"The provider vouched for no '{name_claim}' of yours.{trouble} {_SCOPES}"
            )
        if name_claim == "email" and claims.get("email_verified") is not True:
            advice = "" if "email_verified" in claims else f" {_NO_VERIFIED}"
            raise HTTPException(403, f"The provider has not verified your email address.{trouble}{advice}")
        known = sorted(each for each in granted if each in (groups if isinstance(groups, list) else [groups]))
        cause = _why_no_groups(claims, groups_claim) + trouble if granted and groups is None else ""
        if not grants_of(name, known, self._settings.grants):
            raise HTTPException(403, f"{name} has no role in this console.{cause}")
        if cause:
            log.warning("Somebody has signed in with only the roles that are granted by name.%s", cause)
        return {"name": name, "groups": known}

    async def _complete(self, claims: JsonObject, token: JsonObject) -> str:
        """Add what UserInfo says, since some providers keep the ID token thin. Returns why it could not."""
        try:
            more = dict(await self._client.userinfo(token=token))
        except Exception as error:
            log.warning("The provider's UserInfo could not be used: %s", type(error).__name__)
            return _NO_USERINFO
        if more.get("sub") != claims["sub"]:
            return _NO_USERINFO
        # Each `email_verified` vouches only for the address beside it.
        if "email" not in claims:
            claims.pop("email_verified", None)
        elif more.get("email") != claims["email"]:
            more.pop("email_verified", None)
        claims |= more | claims
        return ""


def _why_no_groups(claims: JsonObject, name: str) -> str:
    if name in (claims.get("_claim_names") or ()) or claims.get("hasgroups"):
        return (
            " They are in too many groups for the provider to list, as Entra does past 200."
            " Assign app roles, and set oidc.groups_claim to 'roles'."
        )
    return f" The provider sent no '{name}'. {_SCOPES}"


def is_name(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and bool(name.strip()) and len(name) <= MAX_IDENTIFIER and name.isprintable()


def own_page(path: str) -> str:
    """A browser would take some paths for another host's."""
    return path if path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable() else "/"
