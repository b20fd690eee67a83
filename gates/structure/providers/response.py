"""A provider's response, in terms that no provider owns."""

from typing import Literal

from msgspec import Struct

from fivegate.gates.structure.strict_json import Flaw
from fivegate.schemas.values import Json

State = Literal["complete", "truncated", "refused", "filtered", "provider_error", "expired", "unknown"]


class Embedded(Struct, frozen=True):
    """A payload that came as part of the body, and so is parsed already."""

    value: Json


class ToolCall(Struct, frozen=True):
    # With its namespace, if it has one: `billing.credit`.
    name: str
    # None if the call was begun and then abandoned, which must not be taken for a call with no arguments.
    arguments: str | Embedded | None


class Response(Struct, frozen=True):
    state: State
    # The provider's own signal, such as "finish_reason is length". Never its free text.
    signal: str = ""
    # One entry for each run of adjacent answer text. Reasoning is left out.
    texts: tuple[str, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    # The first flaw in the JSON of the body or of an event. It counts once the state is complete.
    flaw: Flaw | None = None
    # Whether the calls come from several choices, of which only one is meant to be carried out.
    alternatives: bool = False
