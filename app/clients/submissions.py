"""From a provider's response, as an SDK's object or as bytes, to a submission. No SDK is imported."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Required, TypedDict, Unpack

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from fivegate.gates.structure.providers import FORMATS
from fivegate.schemas.mistakes import Mistake, suggestion, validated
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.values import Json, JsonObject

# By the package in which an SDK defines a response's class.
_FORMATS = {
    "openai.types.chat.": "openai-chat",
    "openai.types.responses.": "openai-responses",
    "anthropic.types.": "anthropic-messages",
    "google.genai.types": "gemini",
}
# What Google's SDK adds to the body: HTTP headers, the conversation so far, and its own parse.
_NOT_THE_RESPONSE = {"sdk_http_response", "automatic_function_calling_history", "parsed"}


class Fields(TypedDict, total=False):
    """A submission, less its `output`."""

    contract: Required[str]
    tenant: str | None
    actor: str | None
    intent: str | None
    id: str | None
    format: str | None
    call: int | None
    sources: Iterable[Mapping[str, Any]] | None
    context: Mapping[str, Any] | None
    on_behalf_of: str | None
    supersedes: str | None
    deadline: datetime | None
    media_type: str | None
    release: str | None
    language: str | None
    channel: str | None


def submission(response: object, **fields: Unpack[Fields]) -> bytes:
    """What `Producer.submit` sends, for `Project.check` or a producer of your own.

    `response` is an SDK's response, a list of its stream's events, or else bytes, text or parsed JSON.
    """
    return encode(response, envelope_of(fields))


def envelope_of(fields: Mapping[str, Any]) -> JsonObject:
    """A mistake here is the application's, and raises at once."""
    envelope: JsonObject = to_jsonable_python(
        {
            name: list(value) if name == "sources" else value
            for name, value in fields.items()
            if value is not None
        }
    )
    given = validated(Envelope, envelope)
    if "@" not in (given.contract or ""):
        raise Mistake("must be an id and a version, such as ticket@1.0.0", "contract")
    if given.format is not None and given.format not in FORMATS:
        raise Mistake(f"is not known{suggestion(given.format, FORMATS)}", "format")
    return envelope


def encode(response: object, envelope: JsonObject) -> bytes:
    """Nothing is mended: NaN, huge integers and bytes that are not UTF-8 reach the gates, to be judged."""
    format, output = _output(response)
    if format is not None and envelope.get("format", format) != format:
        raise ValueError(f"the response is in the format {format}, not {envelope['format']}")
    whole = envelope | ({"format": format} if format else {}) | {"output": output}
    text = json.dumps(whole, ensure_ascii=False, separators=(",", ":"), default=_jsonable)
    return text.encode(errors="backslashreplace")


def _output(response: object) -> tuple[str | None, Json]:
    if isinstance(response, bytes | bytearray):
        return None, response.decode(errors="surrogateescape")
    if isinstance(response, BaseModel):
        return _format(response), _body(response)
    if isinstance(response, list) and response and isinstance(response[0], BaseModel):
        return _format(response[0]), [_body(event) for event in response]
    if isinstance(response, str | dict | list):
        return None, response
    raise TypeError(
        f"cannot submit a {type(response).__name__}: give the SDK's response, a list of its stream's "
        "events, or the body as bytes, text or parsed JSON"
    )


def _format(response: BaseModel) -> str:
    for kind in type(response).__mro__:
        for package, format in _FORMATS.items():
            if kind.__module__.startswith(package):
                return format
    raise TypeError(
        f"a {type(response).__name__} is no provider's response. Submit the whole response, not what was "
        "parsed from it: only that shows whether the model finished"
    )


def _body(response: BaseModel) -> JsonObject:
    """Only what the provider sent. Pydantic's JSON mode would turn NaN into null."""
    return response.model_dump(by_alias=True, exclude_unset=True, exclude=_NOT_THE_RESPONSE, warnings=False)


def _jsonable(value: object) -> Json:
    return to_jsonable_python(value, bytes_mode="base64")
