"""How an MCP server is reached, and what its tools answer. Neither needs the SDK."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

import orjson
from pydantic import Field, model_validator

from fivegate.gates.structure import strict_json
from fivegate.schemas.mistakes import validated
from fivegate.schemas.values import Json, JsonObject
from fivegate.store.remote.options import ClientOptions, Url

# Begins the keys of `_meta` that are ours.
META = "dev.fivegate/"

_SEARCHED_CHARACTERS = 4096


class ServerOptions(ClientOptions):
    command: Annotated[list[str], Field(min_length=1)] | None = Field(default=None, repr=False)
    env: dict[str, str] = Field(default={}, repr=False)
    url: Url | None = None
    headers: dict[str, str] = Field(default={}, repr=False)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("needs either 'command' or 'url'")
        of_http = {"headers", *ClientOptions.model_fields} - {"max_reply_bytes"}
        if stray := sorted(self.model_fields_set & ({"env"} if self.url else of_http)):
            raise ValueError(f"has '{stray[0]}', which goes only with '{'command' if self.url else 'url'}'")
        return self


def server_options(system: JsonObject) -> ServerOptions:
    """The rest of a system's options are its adapter's."""
    return validated(ServerOptions, {key: system[key] for key in system if key in ServerOptions.model_fields})


@dataclass(frozen=True, slots=True, repr=False)
class Result:
    content: list[JsonObject]
    structured: Json = None
    is_error: bool = False

    @property
    def texts(self) -> list[str]:
        return [block["text"] for block in self.content if block["type"] == "text"]

    def is_error_like(self, patterns: Iterable[str]) -> bool:
        text = "\n".join(self.texts)[:_SEARCHED_CHARACTERS]
        return self.is_error and any(re.search(each, text) for each in patterns)

    def document(self) -> Json:
        """Its JSON, as the strict parser gives it. Raises `Flaw`.

        Without structured content, servers write nothing as no text, and a list as a text for each item.
        """
        if self.structured is not None:
            try:
                return strict_json.parse(orjson.dumps(self.structured))
            except TypeError:
                raise strict_json.Flaw("invalid_json", "not plain JSON") from None
        if len(texts := self.texts) != len(self.content):
            raise strict_json.Flaw("invalid_json", "not text")
        values = [*map(strict_json.parse, texts)]
        return values if len(values) > 1 else next(iter(values), None)

    def to_json(self) -> JsonObject:
        """As the protocol spells it."""
        structured = {} if self.structured is None else {"structuredContent": self.structured}
        return {"content": self.content, **structured, "isError": self.is_error}
