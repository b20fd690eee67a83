"""The `console` section of the settings. `docs/reference/console.md` explains each key."""

from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from fivegate.schemas.records.submission import Identifier
from fivegate.schemas.values import Duration, JsonObject, Model

Role = Literal["viewer", "reviewer", "operator"]
LOOPBACK = "127.0.0.1"


def _is_private(url: str) -> str:
    parts = urlsplit(url)
    on_loopback = parts.scheme == "http" and parts.hostname in (LOOPBACK, "localhost", "::1")
    if not (on_loopback or (parts.scheme == "https" and parts.hostname)):
        raise ValueError("must begin with https://, unless it is on loopback")
    return url


PrivateUrl = Annotated[str, AfterValidator(_is_private)]


class Grant(Model):
    role: Role
    tenants: Annotated[list[Identifier], Field(min_length=1)] | Literal["all"]
    group: Identifier | None = None
    name: Identifier | None = None

    @model_validator(mode="after")
    def _has_one_holder(self) -> Self:
        if (self.group is None) == (self.name is None):
            raise ValueError("needs either 'group' or 'name'")
        return self


class OidcSettings(Model):
    issuer: PrivateUrl
    client_id: str
    client_secret: str = Field(repr=False)
    cookie_secret: Annotated[str, Field(min_length=32, repr=False)]
    scopes: list[str] = []
    name_claim: str = "sub"
    groups_claim: str = "groups"


class ConsoleSettings(Model):
    host: str = LOOPBACK
    port: Annotated[int, Field(ge=0, le=65535)] = 8555
    url: PrivateUrl | None = None
    retention: Duration = timedelta(days=30)
    database: str | None = Field(default=None, repr=False)
    session: Duration = timedelta(hours=8)
    # `OidcSettings`, as written. Only the console fills in its variables, so only it needs the secrets.
    oidc: JsonObject | None = Field(default=None, repr=False)
    grants: list[Grant] = []

    @model_validator(mode="after")
    def _is_closed(self) -> Self:
        if self.oidc is None and (self.host != LOOPBACK or self.url or self.grants):
            raise ValueError(
                "needs 'oidc' with 'host', 'url' or 'grants': without it, it serves loopback only"
            )
        if self.oidc is not None and not (self.url and self.grants):
            raise ValueError("needs 'url', where people reach it, and 'grants', to go with 'oidc'")
        if self.url and urlsplit(self.url).path.strip("/"):
            raise ValueError("needs a 'url' with no path")
        return self
