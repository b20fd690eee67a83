"""The `api` section of the settings. `docs/reference/api.md` explains each key."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.records.submission import Identifier
from fivegate.schemas.settings.console import LOOPBACK, PrivateUrl
from fivegate.schemas.values import Model

MIN_TOKEN = 16


class ClientSettings(Model):
    """A service with a token of ours or the provider's, or the people in one of the provider's groups."""

    token: str | None = Field(default=None, repr=False)
    subject: Identifier | None = None
    group: Identifier | None = None
    tenants: Annotated[list[Identifier], Field(min_length=1)] | Literal["all"]
    actor: Identifier | None = None
    confirms: bool = False

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if [self.token, self.subject, self.group].count(None) != 2:
            raise ValueError("needs one of 'token', 'subject' and 'group'")
        if self.group and (self.actor or self.confirms):
            raise ValueError(
                "takes no 'actor' or 'confirms' with 'group': people act and confirm as themselves"
            )
        return self

    def checked(self, others: "Mapping[str, ClientSettings]", *, is_public: bool) -> Self:
        """For one whose variables have been filled in."""
        # A secret that was made with `echo` ends in a newline.
        token = self.token and self.token.strip()
        if token is not None and not re.fullmatch(r"[!-~]+", token):
            raise Mistake("must be printable ASCII with no spaces, and not empty", "token")
        if token and is_public and len(token) < MIN_TOKEN:
            raise Mistake(f"needs {MIN_TOKEN} characters or more, as from `openssl rand -hex 24`", "token")
        for name, other in others.items():
            if self.group is None and (token, self.subject) == (other.token, other.subject):
                raise Mistake(f"is also that of '{name}'", "token" if token else "subject")
        return self.model_copy(update={"token": token})


class ProviderSettings(Model):
    issuer: PrivateUrl
    audience: Annotated[str, Field(min_length=1)]
    name_claim: str = "sub"
    groups_claim: str = "groups"
    tenant_claim: str | None = None


class ApiSettings(Model):
    host: str = LOOPBACK
    port: Annotated[int, Field(ge=0, le=65535)] = 8556
    max_requests: Annotated[int, Field(gt=0, le=50_000)] = 2000
    oidc: ProviderSettings | None = None
    # As written. Only the `api` role fills in their variables, so only it needs the tokens.
    clients: dict[Identifier, ClientSettings] = {}

    @model_validator(mode="after")
    def _is_closed(self) -> Self:
        by_provider = [name for name, client in self.clients.items() if client.token is None]
        if by_provider and self.oidc is None:
            raise ValueError(f"needs 'oidc' for the client '{by_provider[0]}', which has no token")
        if self.oidc and not (by_provider or self.oidc.tenant_claim):
            raise ValueError("needs 'oidc.tenant_claim', or a client with a 'subject' or 'group', for 'oidc'")
        if self.host != LOOPBACK and not (self.clients or self.oidc):
            raise ValueError("needs 'clients' with 'host': without them, it serves loopback only")
        return self
