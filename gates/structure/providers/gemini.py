"""Gemini generateContent. A body has the shape of a stream's chunk."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from typing import TypeAlias

from fivegate.gates.structure.providers.reading import Piece, Reading, Reasons, joined
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import Json, JsonObject

_Path: TypeAlias = tuple[str | int, ...]

_FINISH_REASONS: Reasons = {
    "STOP": "complete",
    "CONTINUATION": "truncated",
    "MAX_TOKENS": "truncated",
    # Vertex can send numbers in place of names. Only these two are confirmed.
    1: "complete",
    2: "truncated",
    "BLOCKLIST": "filtered",
    "ESCALATION": "filtered",
    "IMAGE_PROHIBITED_CONTENT": "filtered",
    "IMAGE_RECITATION": "filtered",
    "IMAGE_SAFETY": "filtered",
    "LANGUAGE": "filtered",
    "MODEL_ARMOR": "filtered",
    "PROHIBITED_CONTENT": "filtered",
    "PUP_LIMITED_DISABLED": "filtered",
    "RECITATION": "filtered",
    "SAFETY": "filtered",
    "SPII": "filtered",
    "MALFORMED_FUNCTION_CALL": "provider_error",
    "MALFORMED_RESPONSE": "provider_error",
    "MISSING_THOUGHT_SIGNATURE": "provider_error",
    "NO_IMAGE": "provider_error",
    "TOO_MANY_TOOL_CALLS": "provider_error",
    "UNEXPECTED_TOOL_CALL": "provider_error",
    "IMAGE_OTHER": "unknown",
    "OTHER": "unknown",
}
_BLOCK_REASONS: Reasons = {
    "BLOCKED_REASON_UNSPECIFIED": "filtered",
    "BLOCKLIST": "filtered",
    "IMAGE_SAFETY": "filtered",
    "JAILBREAK": "filtered",
    "MODEL_ARMOR": "filtered",
    "OTHER": "filtered",
    "PROHIBITED_CONTENT": "filtered",
    "SAFETY": "filtered",
}
REASONS: Reasons = {**_BLOCK_REASONS, **_FINISH_REASONS}
_STEP = re.compile(r"""\.([^.\[\]*]+)|\['([^'\\]*)'\]|\["([^"\\]*)"\]|\[(?P<index>0|[1-9][0-9]{0,8})\]""")
_VALUE_TYPES = {
    "stringValue": (str,),
    "numberValue": (int, Decimal, float),
    "boolValue": (bool,),
    "nullValue": (type(None), str, int),
}
_NULLS = (None, "NULL_VALUE", 0)


def read_body(body: JsonObject, reading: Reading) -> None:
    read_stream((body,), reading)


def read_stream(chunks: Iterable[JsonObject], reading: Reading) -> None:
    parts: defaultdict[int, list[JsonObject]] = defaultdict(list)
    last_reasons: dict[int, Json] = {}
    for chunk in chunks:
        _note_errors(chunk, reading)
        seen = set()
        for candidate in reading.objects(chunk, "candidates", required="usageMetadata" not in chunk):
            index = reading.index(candidate)
            if index in seen:
                reading.doubt("two candidates share an index")
            seen.add(index)
            reason = last_reasons[index] = candidate.get("finishReason")
            if reason is not None:
                reading.note_reason("finishReason", reason, _FINISH_REASONS)
            parts[index] += reading.objects(reading.optional(candidate, "content", dict), "parts")
    for index in sorted(parts):
        # More can follow a STOP, so only one on the last chunk counts as the end.
        if last_reasons[index] is None:
            reading.doubt("a candidate ends without a finishReason")
        _read_parts(parts[index], reading)
        reading.end_choice()


def _note_errors(chunk: JsonObject, reading: Reading) -> None:
    if chunk.get("error") is not None:
        reading.note_error(chunk["error"], "status")
    elif "code" in chunk and "message" in chunk:
        # A failed line of a batch can be a bare status.
        reading.note_error(chunk, "code")
    reason = reading.optional(chunk, "promptFeedback", dict).get("blockReason")
    if reason is not None:
        reading.note_reason("blockReason", reason, _BLOCK_REASONS)


def _read_parts(parts: list[JsonObject], reading: Reading) -> None:
    partial = None
    for part in parts:
        if reading.optional(part, "thought", bool):
            reading.pieces.append(None)
            continue
        reading.pieces.append(_text(part, reading))
        if part.get("functionCall") is not None:
            partial = _read_call(reading.required(part, "functionCall", dict), partial, reading)
    if partial is not None:
        reading.doubt("a streamed call does not end")
    # The server sends a STOP with the code that it is about to run, and then goes on.
    if parts and parts[-1].get("executableCode") is not None:
        reading.doubt("a candidate ends before the result of its code")


def _text(part: JsonObject, reading: Reading) -> Piece:
    if part.get("text") is not None:
        return reading.required(part, "text", str)
    return "" if part.keys() <= {"thoughtSignature"} else None


def _read_call(call: JsonObject, partial: "_PartialCall | None", reading: Reading) -> "_PartialCall | None":
    """Read a call, or a part of one. Returns the call that is left open."""
    name, arguments = reading.optional(call, "name", str), reading.optional(call, "args", dict)
    will_continue = reading.optional(call, "willContinue", bool)
    if partial is None and not will_continue and call.get("partialArgs") is None:
        reading.add_call(name, Embedded(arguments))
        return None

    if partial is None:
        partial = _PartialCall(name, reading)
    elif name:
        reading.doubt("a call starts inside another")
    if arguments:
        reading.doubt("a call's arguments are given both whole and in parts")
    for argument in reading.objects(call, "partialArgs"):
        partial.add(argument)
    if will_continue:
        return partial
    partial.finish()
    return None


class _PartialCall:
    """Arguments streamed as values at JSON paths. A place is set once, and an array grows at its end."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name = name
        self._reading = reading
        self._arguments: JsonObject = {}
        self._open_strings: dict[_Path, tuple[Json, list[str]]] = {}

    def add(self, argument: JsonObject) -> None:
        path = _parse_path(self._reading.required(argument, "jsonPath", str))
        values = _values(argument)
        if not path or len(values) != 1:
            self._reading.doubt("a partial argument needs one path and one value")
            return
        value = values[0]
        will_continue = self._reading.optional(argument, "willContinue", bool)
        if path in self._open_strings and isinstance(value, str):
            self._extend_string(path, value, will_continue)
        elif (parent := self._place(path, value)) is None:
            self._reading.doubt("a partial argument repeats a path, or skips an index")
        elif will_continue and isinstance(value, str):
            self._open_strings[path] = (parent, [value])
        elif will_continue:
            self._reading.doubt("a partial argument continues, but is not a string")

    def finish(self) -> None:
        if self._open_strings:
            self._reading.doubt("a partial argument does not end")
        self._reading.add_call(self._name, Embedded(self._arguments))

    def _extend_string(self, path: _Path, fragment: str, will_continue: bool) -> None:
        parent, fragments = self._open_strings[path]
        fragments.append(fragment)
        if not will_continue:
            parent[path[-1]] = joined(fragments)
            del self._open_strings[path]

    def _place(self, path: _Path, value: Json) -> Json:
        """Put a value in a free place and return its parent, or return None."""
        parent: Json = self._arguments
        for step, next_step in pairwise(path):
            if not (_has(parent, step) or _insert(parent, step, [] if isinstance(next_step, int) else {})):
                return None
            parent = parent[step]
        return parent if _insert(parent, path[-1], value) else None


def _parse_path(text: str) -> _Path:
    """The steps of a path to one place. Empty for any other path."""
    if not text.startswith("$"):
        return ()
    steps: list[str | int] = []
    position = 1
    while match := _STEP.match(text, position):
        steps.append(int(match["index"]) if match["index"] else match[1] or match[2] or match[3] or "")
        position = match.end()
    return tuple(steps) if position == len(text) else ()


def _values(argument: JsonObject) -> list[Json]:
    """The values that an argument gives, or none if any has the wrong type."""
    values = []
    for field, types in _VALUE_TYPES.items():
        if field in argument:
            value = argument[field]
            if type(value) not in types or (field == "nullValue" and value not in _NULLS):
                return []
            values.append(None if field == "nullValue" else value)
    return values


def _has(parent: Json, step: str | int) -> bool:
    if isinstance(step, int):
        return isinstance(parent, list) and step < len(parent)
    return isinstance(parent, dict) and step in parent


def _insert(parent: Json, step: str | int, value: Json) -> bool:
    if isinstance(parent, list) and step == len(parent):
        parent.append(value)
    elif isinstance(parent, dict) and isinstance(step, str) and step not in parent:
        parent[step] = value
    else:
        return False
    return True
