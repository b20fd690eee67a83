"""Checks the JWTs of an OpenID Connect provider against its published keys."""

import asyncio
import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import httpx
from fastapi import HTTPException
from joserfc import jwt
from joserfc.errors import ClaimError, InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.settings.api import ProviderSettings
from fivegate.schemas.values import JsonObject

# Where MCP's clients learn which provider to ask for a token (RFC 9728).
METADATA = "/.well-known/oauth-protected-resource"

# None with a shared secret, for which a public key could be passed off.
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_ALGORITHMS += ["Ed25519", "EdDSA"]
_LEEWAY_SECONDS = 60
# How long a withdrawn key may still be believed, and how often strangers can make us ask.
_FRESH_SECONDS, _PAUSE_SECONDS = 600, 10

log = logging.getLogger(__name__)


class Provider:
    def __init__(self, settings: ProviderSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self.settings, self._clock = settings, clock
        self._registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        self._registry.max_header_length = 8192
        self._expected = jwt.JWTClaimsRegistry(
            leeway=_LEEWAY_SECONDS,
            iss={"essential": True, "value": settings.issuer},
            aud={"essential": True, "value": settings.audience},
            exp={"essential": True},
        )
        self._keys: KeySet | None = None
        self._asked_at, self._asking = -float("inf"), asyncio.Lock()

    async def claims(self, token: str) -> JsonObject:
        try:
            keys = await self._keys_within(_FRESH_SECONDS if self._keys else _PAUSE_SECONDS)
            try:
                claims = jwt.decode(token, keys, registry=self._registry).claims
            except InvalidKeyIdError:
                keys = await self._keys_within(_PAUSE_SECONDS)
                claims = jwt.decode(token, keys, registry=self._registry).claims
            self._expected.validate(claims)
        except ClaimError as error:
            raise unauthorised(f"that token's '{error.claim}' is missing, past or another's", self) from None
        except (JoseError, ValueError, TypeError, KeyError, RecursionError):
            raise unauthorised("that token is not known, nor signed by the provider", self) from None
        return claims

    async def _keys_within(self, seconds: float) -> KeySet:
        """While the provider is down, the keys that it last gave still serve."""
        if self._keys is None or self._clock() - self._asked_at > seconds:
            async with self._asking:
                if self._clock() - self._asked_at > seconds:
                    try:
                        self._keys = await asyncio.to_thread(fetch_keys, self.settings)
                    except Unavailable as error:
                        log.warning("%s", error)
                    self._asked_at = self._clock()
        if self._keys is None:
            raise Unavailable("the sign-in provider does not answer")
        return self._keys


def fetch_keys(settings: ProviderSettings) -> KeySet:
    try:
        with httpx.Client(timeout=5) as client:
            address = f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration"
            described = client.get(address).raise_for_status().json()
            if described["issuer"] != settings.issuer:
                raise Unavailable(f"api.oidc.issuer must be {described['issuer']!r}, as the provider has it")
            if urlsplit(described["jwks_uri"]).scheme not in ("https", urlsplit(settings.issuer).scheme):
                raise Unavailable(f"{settings.issuer} does not give its keys over TLS")
            return KeySet.import_key_set(client.get(described["jwks_uri"]).raise_for_status().json())
    except (httpx.HTTPError, httpx.InvalidURL, JoseError, ValueError, TypeError, KeyError) as error:
        raise Unavailable(f"{settings.issuer} gave no keys: {type(error).__name__}") from None


def unauthorised(detail: str, provider: Provider | None) -> HTTPException:
    challenge = "Bearer"
    if provider and (audience := urlsplit(provider.settings.audience)).scheme in ("http", "https"):
        challenge += f' resource_metadata="{audience.scheme}://{audience.netloc}{METADATA}"'
    return HTTPException(401, detail, {"WWW-Authenticate": challenge})
