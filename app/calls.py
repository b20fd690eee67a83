"""A response with several tool calls, as one submission for each."""

import json
import re
from collections.abc import Mapping
from typing import Any, overload

import orjson

from fivegate.gates.structure.calls import MAX_CALLS, call_intents, marked
from fivegate.gates.structure.envelope import open_envelope
from fivegate.gates.structure.providers import read_response
from fivegate.gates.structure.strict_json import Flaw
from fivegate.project import as_bytes
from fivegate.schemas.values import JsonObject

_BEFORE_NAME = re.compile(r"\s*[{,]\s*")


@overload
def each_call(submission: Mapping[str, Any]) -> list[JsonObject]: ...
@overload
def each_call(submission: str | bytes) -> list[bytes]: ...
def each_call(submission: Mapping[str, Any] | str | bytes) -> list[JsonObject] | list[bytes]:
    """One submission for each tool call. An intent follows the call's arguments, never its position.

    So a repeated call is a duplicate wherever it stands in a retry, and the gates refuse a reworded one.
    What cannot be split comes back alone and unchanged, for the gates to judge.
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
    if reasons or envelope.call is not None or envelope.supersedes is not None:
        return []
    try:
        response = read_response(envelope.format or "text", output.value, output.flaw)
    except Flaw:
        return []
    is_flawed = output.flaw and response.flaw
    if response.state != "complete" or is_flawed or response.alternatives or len(response.calls) > MAX_CALLS:
        return []
    changes: list[JsonObject] = [{"call": index} for index in range(len(response.calls))]
    if envelope.id is not None:
        for change in changes:
            change["id"] = marked(envelope.id, str(change["call"]))
    if envelope.intent is not None:
        for change, intent in zip(changes, call_intents(envelope.intent, response.calls), strict=True):
            change["intent"] = intent
    return changes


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
