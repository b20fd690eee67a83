"""The envelope around a model's output. Every field here comes from the application, not the model."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fivegate.schemas.values import JsonObject, Model, Time, digest_json

MAX_IDENTIFIER = 256

Identifier = Annotated[str, Field(min_length=1, max_length=MAX_IDENTIFIER)]


class Source(Model):
    """A fragment that the model was shown."""

    id: Identifier
    kind: Identifier = Field(alias="class")
    document: Annotated[str, Field(min_length=1, max_length=2048)]
    version: Identifier
    retrieved_at: Time
    text: str | None = None
    digest: Identifier | None = None
    tenant: Identifier | None = None
    readers: list[Identifier] | None = Field(default=None, fail_fast=True)

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.text is None and self.digest is None:
            raise ValueError("needs 'text' or 'digest'")
        return self


class Envelope(Model):
    """A submission, less its `output`."""

    id: Identifier | None = None
    contract: Identifier | None = None
    tenant: Identifier | None = None
    actor: Identifier | None = None
    intent: Identifier | None = None
    format: Identifier | None = None
    call: Annotated[int, Field(ge=0)] | None = None
    sources: list[Source] | None = Field(default=None, fail_fast=True)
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
