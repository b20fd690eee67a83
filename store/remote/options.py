"""How a service is reached, and with what credentials. `docs/reference/systems.md` explains each key."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from fivegate.schemas.settings.project import MIB
from fivegate.schemas.values import Model
from fivegate.schemas.words import Positive

VISIBLE = re.compile(r"[!-~]+")


def _url(text: str) -> str:
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        usable = False
    if not usable or not VISIBLE.fullmatch(text) or "#" in text:
        raise ValueError("must look like https://host/path, in ASCII, with no spaces and no #")
    if "@" in parts.netloc:
        raise ValueError("cannot hold a user or password; use 'token', 'oauth' or a header")
    if "{" in parts.netloc:
        raise ValueError("cannot have a placeholder in its host")
    return text


def _token(text: str) -> str:
    # A secret that was read from a file often ends in a line break.
    if not VISIBLE.fullmatch(text := text.strip()):
        raise ValueError("must be the token alone: not empty, in ASCII, with no spaces")
    return text


def _proxy(text: str) -> str:
    scheme, _, rest = text.partition("://")
    address = rest.rpartition("@")[2].removesuffix("/")
    try:
        if scheme == "http" and not re.search("[/?#]", rest.removesuffix("/")) and _url(f"http://{address}"):
            return text
    except ValueError:
        pass
    raise ValueError("must look like http://user:password@host:3128, with any user and password encoded")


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
    """The options of whatever uses the client extend these."""

    token: Token | None = Field(default=None, repr=False)
    oauth: OAuthOptions | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str = Field(default="", repr=False)
    proxy: Annotated[str, AfterValidator(_proxy)] | None = Field(default=None, repr=False)
    max_reply_bytes: Positive = MIB

    @model_validator(mode="after")
    def _has_whole_credentials(self) -> Self:
        if self.token is not None and self.oauth is not None:
            raise ValueError("takes 'token' or 'oauth', not both")
        if self.cert_file is None and (self.key_file or self.key_password):
            raise ValueError("has a key, but no 'cert_file'")
        return self
