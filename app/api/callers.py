"""Who is asking, and for whom they may speak."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from fastapi import HTTPException

from fivegate.api.provider import Provider, unauthorised
from fivegate.gates.structure import strict_json
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.api import ClientSettings
from fivegate.schemas.values import Json, JsonObject, digest

_BEARER = re.compile(r"bearer +(\S+) *", re.IGNORECASE)
_IDENTITY = ("tenant", "actor", "on_behalf_of")


@dataclass(frozen=True)
class Caller:
    name: str
    # None stands for all.
    tenants: Collection[str] | None
    # The only actor that it may name, if it is held to one.
    actor: str | None = None
    # Whether it may answer a confirmation: any in its tenants, or else its one actor's.
    confirms: bool = False

    def sees(self, tenant: Json, actor: Json) -> bool:
        return self.has(tenant) and self.actor in (None, actor)

    def has(self, tenant: Json) -> bool:
        return is_name(tenant) and (self.tenants is None or tenant in self.tenants)

    def require(self, tenant: Json, actor: Json, on_behalf_of: Json = None) -> None:
        if tenant is None:
            raise HTTPException(403, "tenant: must be given, even where the contract waives it")
        if not self.has(tenant):
            raise HTTPException(403, "tenant: this token may not speak for that one")
        if self.actor is not None and (actor != self.actor or on_behalf_of not in (None, self.actor)):
            raise HTTPException(403, f"actor: must be '{self.actor}', on nobody else's behalf")

    def vouch_for(self, submission: bytes) -> JsonObject:
        """Returns its fields. They are read by the gate's own parser, so both see the same tenant."""
        try:
            document = strict_json.read(submission)
        except strict_json.Flaw as flaw:
            raise HTTPException(400, f"the body: {flaw.message}") from None
        if not isinstance(fields := document.value, dict):
            raise HTTPException(400, "a submission is a JSON object")
        if document.flaw:
            text = submission.decode(errors="surrogatepass")
            names = [name for name, _ in json.loads(text, object_pairs_hook=list, parse_int=str)]
            if repeated := [name for name in _IDENTITY if names.count(name) > 1]:
                raise HTTPException(403, f"{repeated[0]}: must be given once")
        self.require(*map(fields.get, _IDENTITY))
        return fields


class Callers:
    def __init__(
        self, clients: Mapping[str, ClientSettings], provider: Provider | None, bound: Collection[str] | None
    ) -> None:
        """`bound` are the tenants that `raw` takes, if it does not take all."""
        self._clients, self._bound, self.provider = clients, bound, provider
        # By digest, so that the time of a comparison tells nothing of a token.
        self._by_token = {
            digest(client.token.encode()): self._service(name)
            for name, client in clients.items()
            if client.token
        }
        self._by_subject = {
            each.subject: self._service(name) for name, each in clients.items() if each.subject
        }

    async def identify(self, authorization: str) -> Caller:
        if not (bearer := _BEARER.fullmatch(authorization)):
            raise unauthorised("send a token, as 'Authorization: Bearer TOKEN'", self.provider)
        if known := self._by_token.get(digest(bearer[1].encode())):
            return known
        if self.provider is None:
            raise unauthorised("that token is not known", None)
        claims = await self.provider.claims(bearer[1])
        return self._by_subject.get(claims.get("sub", "")) or self._person(claims, self.provider)

    def _service(self, name: str) -> Caller:
        client = self._clients[name]
        return Caller(name, self._within_bound([client.tenants]), client.actor, client.confirms)

    def _person(self, claims: JsonObject, provider: Provider) -> Caller:
        terms = provider.settings
        name = claims.get(terms.name_claim)
        if not is_name(name) or (terms.name_claim == "email" and claims.get("email_verified") is not True):
            raise HTTPException(403, f"the provider vouched for no '{terms.name_claim}' of yours")
        groups = _names(claims.get(terms.groups_claim))
        granted = [client.tenants for client in self._clients.values() if client.group in groups]
        if terms.tenant_claim and (own := _names(claims.get(terms.tenant_claim))):
            granted.append(own)
        if not granted:
            raise HTTPException(403, "that token is good, but no tenant is granted to it")
        return Caller(str(name), self._within_bound(granted), name, confirms=True)

    def _within_bound(self, granted: Collection[Collection[str]]) -> Collection[str] | None:
        if "all" in granted:
            return self._bound
        return {each for names in granted for each in names if self._bound is None or each in self._bound}


def is_name(name: Json) -> bool:
    """Any other is left out of a broken submission's outcome, which would then be nobody's."""
    return isinstance(name, str) and 0 < len(name) <= MAX_IDENTIFIER and name.isprintable()


def _names(claim: Json) -> list[str]:
    return [each for each in (claim if isinstance(claim, list) else [claim]) if is_name(each)]
