"""OpenAI Chat Completions, and the servers that imitate it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from fivegate.gates.structure.providers.reading import Piece, Reading, Reasons, describe
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import JsonObject

_FINISH_REASONS: Reasons = {
    "stop": "complete",
    "tool_calls": "complete",
    "function_call": "complete",
    "eos": "complete",
    "length": "truncated",
    "model_length": "truncated",
    "repetition": "truncated",
    "content_filter": "filtered",
    "abort": "provider_error",
    "error": "provider_error",
    "insufficient_system_resource": "provider_error",
}
# OpenRouter can report a cut call as tool_calls, and keep the truth in the native reason.
_NATIVE_TRUNCATIONS = frozenset({"length", "max_output_tokens", "max_tokens", "MAX_TOKENS"})
_FILTER_CODES = frozenset({"content_filter"})
_LEGACY_CALL_INDEX = -1


@dataclass(slots=True)
class _StreamedCall:
    id: str = ""
    name: str = ""
    fragments: list[str | Embedded] = field(default_factory=list)


@dataclass(slots=True)
class _StreamedChoice:
    pieces: list[Piece] = field(default_factory=list)
    calls: defaultdict[int, _StreamedCall] = field(default_factory=lambda: defaultdict(_StreamedCall))
    finished: bool = False


def read_body(body: JsonObject, reading: Reading) -> None:
    _note_errors(body, reading)
    for choice in reading.objects(body, "choices", required=True):
        reading.note_reason("finish_reason", choice.get("finish_reason"), _FINISH_REASONS)
        _note_choice(choice, reading)
        message = reading.required(choice, "message", dict)
        reading.pieces += _content(message, reading)
        reading.pieces.append(None)
        for _, _, name, arguments in _calls(message, reading):
            if arguments is None:
                reading.doubt("a call has no arguments")
            reading.add_call(name, arguments or "")


def read_stream(chunks: Iterable[JsonObject], reading: Reading) -> None:
    choices: defaultdict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
    for chunk in chunks:
        _note_errors(chunk, reading)
        for choice in reading.objects(chunk, "choices", required="usage" not in chunk):
            _extend_choice(choices[reading.index(choice)], choice, reading)
    for _, streamed in sorted(choices.items()):
        if not streamed.finished:
            reading.doubt("the stream ends before a finish_reason")
        reading.pieces += (*streamed.pieces, None)
        for _, call in sorted(streamed.calls.items()):
            reading.add_call(call.name, _join(call.fragments, reading))


def _note_errors(body: JsonObject, reading: Reading) -> None:
    if body.get("error") is not None:
        reading.note_error(body["error"], "code", _FILTER_CODES)
    elif body.get("object") == "error" or (
        "choices" not in body and ("detail" in body or isinstance(body.get("message"), str))
    ):
        reading.note_error(body, "code", _FILTER_CODES)
    if "x_groq" in body and reading.optional(body, "x_groq", dict).get("error") is not None:
        reading.note("provider_error", "x_groq.error is set")


def _note_choice(choice: JsonObject, reading: Reading) -> None:
    if choice.get("error") is not None:
        reading.note_error(choice["error"], "code", _FILTER_CODES)
    native = reading.optional(choice, "native_finish_reason", str)
    if native in _NATIVE_TRUNCATIONS:
        reading.note("truncated", describe("native_finish_reason", native))


def _content(message: JsonObject, reading: Reading) -> list[Piece]:
    if reading.optional(message, "refusal", str):
        reading.note("refused", "refusal is set")
    if not isinstance(message.get("content"), list):
        return [reading.optional(message, "content", str)]
    return [
        reading.required(part, "text", str) if reading.required(part, "type", str) == "text" else None
        for part in reading.objects(message, "content")
    ]


def _calls(message: JsonObject, reading: Reading) -> list[tuple[int, str, str, str | Embedded | None]]:
    """The index, id, name and arguments of each call, or of each fragment of a call.

    Snowflake fills the forms of call that it does not use with empty values.
    """
    found = []
    for call in reading.objects(message, "tool_calls"):
        custom = reading.optional(call, "custom", dict)
        if any(custom.values()):
            name, arguments = _name_and_arguments(custom, "input", reading)
        else:
            function = reading.optional(call, "function", dict)
            name, arguments = _name_and_arguments(function, "arguments", reading)
        found.append((reading.index(call), reading.optional(call, "id", str), name, arguments))
    if legacy := reading.optional(message, "function_call", dict):
        name, arguments = _name_and_arguments(legacy, "arguments", reading)
        if name or arguments:
            found.append((_LEGACY_CALL_INDEX, "", name, arguments))
    return found


def _name_and_arguments(call: JsonObject, key: str, reading: Reading) -> tuple[str, str | Embedded | None]:
    name, arguments = reading.optional(call, "name", str), call.get(key)
    if isinstance(arguments, dict):
        return name, Embedded(arguments)
    return name, None if arguments is None else reading.required(call, key, str)


def _extend_choice(streamed: _StreamedChoice, choice: JsonObject, reading: Reading) -> None:
    delta = reading.optional(choice, "delta", dict)
    if not delta and "message" in choice:
        reading.doubt("a chunk has a message in place of a delta")
    pieces, calls = _content(delta, reading), _calls(delta, reading)
    streamed.pieces += pieces
    for index, call_id, name, arguments in calls:
        call = streamed.calls[index]
        call.id, call.name = call.id or call_id, call.name or name
        if call_id not in ("", call.id) or name not in ("", call.name):
            reading.doubt("two calls share an index")
        if arguments:
            call.fragments.append(arguments)

    _note_choice(choice, reading)
    if reason := reading.optional(choice, "finish_reason", str):
        reading.note_reason("finish_reason", reason, _FINISH_REASONS)
        streamed.finished = True
    elif calls or any(pieces):
        # An earlier reason does not vouch for what comes after it.
        streamed.finished = False


def _join(fragments: list[str | Embedded], reading: Reading) -> str | Embedded:
    if len(fragments) == 1:
        return fragments[0]
    strings = [fragment for fragment in fragments if isinstance(fragment, str)]
    if len(strings) < len(fragments):
        reading.doubt("a call's arguments are given twice")
    return "".join(strings)
