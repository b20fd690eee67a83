"""The topics that submissions come from. `docs/reference/inputs.md` explains each key."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from fivegate.schemas.records.submission import Identifier
from fivegate.schemas.values import Model, parse_time
from fivegate.schemas.words import ContractName

Start: TypeAlias = Literal["earliest", "latest"] | datetime

_FORMS = "must be some text, {from: key} or {header: NAME}"


def _start(given: object) -> object:
    try:
        return given if given in ("earliest", "latest") else parse_time(given)
    except ValueError:
        raise ValueError("must be earliest, latest, or a time such as 2026-01-31T09:00:00Z") from None


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError("must be the name of one topic")
    return name


class Filling(Model):
    """Where one field of the envelope comes from."""

    value: Identifier | None = None
    source: Literal["key"] | None = Field(default=None, alias="from")
    header: Identifier | None = None
    spelling: Literal["text", "hex"] = Field(default="text", alias="as")
    optional: bool = False

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.value, self.source, self.header].count(None) != 2:
            raise ValueError(_FORMS)
        return self


def _or_constant(given: object) -> object:
    if not isinstance(given, str | dict):
        raise ValueError(_FORMS)
    return {"value": given} if isinstance(given, str) else given


_Filling = Annotated[Filling, BeforeValidator(_or_constant, json_schema_input_type=str | Filling)]
_Field = Literal[
    "id",
    "tenant",
    "actor",
    "intent",
    "on_behalf_of",
    "supersedes",
    "deadline",
    "media_type",
    "release",
    "language",
    "channel",
]


class RawSettings(Model):
    tenants: Annotated[list[Identifier], Field(min_length=1)] | None = None


class InputSettings(RawSettings):
    """With a contract, the topic holds bare responses. With none, it holds whole submissions."""

    start: Annotated[Start, PlainValidator(_start)]
    contract: ContractName | None = None
    format: Identifier | None = None
    fields: dict[_Field, _Filling] = {}
    context: dict[Identifier, _Filling] = {}

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.contract is None and (self.format or self.fields or self.context):
            raise ValueError("needs a 'contract': only bare responses take 'format', 'fields' and 'context'")
        if self.contract is not None and self.format is None:
            raise ValueError("needs the 'format' of its responses, such as openai-chat or text")
        return self


Inputs: TypeAlias = dict[Annotated[str, AfterValidator(_topic)], InputSettings]
