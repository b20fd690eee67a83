"""The envelope around a model's output. Every field here comes from the application, not the model."""

from datetime import date
from typing import Annotated

from msgspec import field
from pydantic import AfterValidator, Field

from fivegate.schemas.values import Form, JsonObject, Time, digest_json, parse_time

MAX_IDENTIFIER = 256

Identifier = Annotated[str, Field(min_length=1, max_length=MAX_IDENTIFIER)]


def _is_a_day_or_time(text: str) -> str:
    if not 1900 <= parse_time(f"{text}T12:00Z" if len(text) == 10 else text).year < 9000:
        raise ValueError("must be in a year from 1900 to 8999")
    return text


class Source(Form, frozen=True):
    """A fragment that the model was shown."""

    id: Identifier
    kind: Identifier = field(name="class")
    document: Annotated[str, Field(min_length=1, max_length=2048)] | None = None
    version: Identifier | None = None
    retrieved_at: Time | None = None
    # As text, since its own zone decides what "tomorrow" is.
    written_at: Annotated[str, AfterValidator(_is_a_day_or_time)] | None = None
    text: str | None = None
    digest: Identifier | None = None
    tenant: Identifier | None = None
    readers: Annotated[list[Identifier], Field(fail_fast=True)] | None = None

    def __post_init__(self) -> None:
        if self.text is None and self.digest is None:
            raise ValueError("needs 'text' or 'digest'")

    @property
    def written_on(self) -> date | None:
        return date.fromisoformat(self.written_at[:10]) if self.written_at else None


class Envelope(Form, frozen=True):
    """A submission, less its `output`."""

    id: Identifier | None = None
    contract: Identifier | None = None
    tenant: Identifier | None = None
    actor: Identifier | None = None
    intent: Identifier | None = None
    format: Identifier | None = None
    call: Annotated[int, Field(ge=0)] | None = None
    sources: Annotated[list[Source], Field(fail_fast=True)] | None = None
    context: JsonObject | None = None
    on_behalf_of: Identifier | None = None
    supersedes: Identifier | None = None
    deadline: Time | None = None
    media_type: Identifier | None = None
    release: Identifier | None = None
    language: Identifier | None = None
    channel: Identifier | None = None

    @property
    def person(self) -> str | None:
        """Whose permissions count."""
        return self.on_behalf_of or self.actor

    @property
    def action_key(self) -> str | None:
        if self.contract is None or self.intent is None:
            return None
        return action_key(self.tenant, self.contract, self.intent)


def action_key(tenant: str | None, contract: str, intent: str) -> str:
    """The contract's version is left out, so that a retry under a newer one is still a repeat."""
    return digest_json([tenant, contract.partition("@")[0], intent])
