"""A response with several tool calls, as one submission for each."""

import json
import re
from collections.abc import Mapping
from typing import Any, overload

import orjson

from fivegate.gates.cel.results import canonical
from fivegate.gates.structure import strict_json
from fivegate.gates.structure.envelope import open_envelope
from fivegate.gates.structure.providers import read_response
from fivegate.gates.structure.providers.response import Embedded, ToolCall
from fivegate.gates.structure.strict_json import Bounds, Flaw
from fivegate.project import as_bytes
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import JsonObject, digest_json

# Each submission holds the whole response, so their size grows with the square of the calls.
MAX_CALLS = 64

_BEFORE_NAME = re.compile(r"\s*[{,]\s*")


@overload
def each_call(submission: Mapping[str, Any]) -> list[JsonObject]: ...
@overload
def each_call(submission: str | bytes) -> list[bytes]: ...
def each_call(submission: Mapping[str, Any] | str | bytes) -> list[JsonObject] | list[bytes]:
    """One submission for each tool call. An intent follows the call's arguments, never its position.

    So a repeated call is a duplicate, wherever it stands in a retry. What cannot be split comes back
    alone and unchanged, for the gates to judge.
    """
    data = as_bytes(submission)
    changes = _changes(data)
    if isinstance(submission, Mapping):
        return [{**submission, **change} for change in changes or [{}]]
    if not changes:
        return [data]
    kept = b",".join(member for name, member in _members_as_written(data) if name not in changes[0])
    return [orjson.dumps(change)[:-1] + b"," + kept + b"}" for change in changes]


def _changes(data: bytes) -> list[JsonObject]:
    envelope, output, reasons = open_envelope(data)
    # An edit replaces one intent, and so is one call.
    if reasons or output.flaw or envelope.call is not None or envelope.supersedes is not None:
        return []
    try:
        response = read_response(envelope.format or "text", output.value)
    except Flaw:
        return []
    if response.state != "complete" or len(response.calls) > MAX_CALLS:
        return []
    changes: list[JsonObject] = []
    for index, call in enumerate(response.calls):
        changes.append({"call": index})
        if envelope.id is not None:
            changes[-1]["id"] = _marked(envelope.id, str(index))
        if envelope.intent is not None:
            changes[-1]["intent"] = _marked(envelope.intent, _fingerprint(envelope.intent, call))
    return changes


def _fingerprint(intent: str, call: ToolCall) -> str:
    """Spacing, the order of keys and the provider's call id all change between retries, and do not count."""
    given = call.arguments
    try:
        value = given.value if isinstance(given, Embedded) else strict_json.read(given).value
        arguments = canonical(strict_json.checked(value, Bounds(depth=128)))
    except Flaw:
        arguments = ascii(given) if isinstance(given, str) else None
    return digest_json([intent, arguments])[:16]


def _marked(name: str, mark: str) -> str:
    return f"{name[: MAX_IDENTIFIER - len(mark) - 1]}#{mark}"


def _members_as_written(data: bytes) -> list[tuple[str, bytes]]:
    """Parsing and writing again would round a number that the gates must see as it was written."""
    text, decoder = data.decode(), json.JSONDecoder(parse_int=str)
    members, end = [], 0
    while opening := _BEFORE_NAME.match(text, end):
        name, end = decoder.raw_decode(text, opening.end())
        while text[end] in ": \t\r\n":
            end += 1
        _, end = decoder.raw_decode(text, end)
        members.append((name, text[opening.end() : end].encode()))
    return members
