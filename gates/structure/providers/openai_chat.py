"""OpenAI Chat Completions, and the servers that imitate it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from fivegate.gates.structure.providers import anthropic, bedrock, gemini, openai_responses
from fivegate.gates.structure.providers.reading import Piece, Reading, Reasons, joined
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import JsonObject

_FINISH_REASONS: Reasons = {
    "stop": "complete",
    "tool_calls": "complete",
    "function_call": "complete",
    "eos": "complete",
    "end_turn": "complete",
    "length": "truncated",
    "model_length": "truncated",
    "repetition": "truncated",
    "content_filter": "filtered",
    "abort": "provider_error",
    "error": "provider_error",
    "insufficient_system_resource": "provider_error",
    "network_error": "provider_error",
}
# OpenRouter and LiteLLM can report any ending as a good one, and keep the provider's own word beside it.
_NATIVE_REASONS: Reasons = {
    reason: state
    for reasons in (
        anthropic.REASONS,
        bedrock.REASONS,
        gemini.REASONS,
        openai_responses.REASONS,
        _FINISH_REASONS,
    )
    for reason, state in reasons.items()
    if state != "complete"
}
_FILTER_CODES = frozenset({"content_filter"})
_LEGACY_CALL_INDEX = -1


class _Fragment(NamedTuple):
    """A call, or in a stream a part of one."""

    position: int | None
    id: str
    name: str
    arguments: str | Embedded | None


@dataclass(slots=True)
class _StreamedCall:
    name: str = ""
    has_id: bool = False
    # Another call has come to use its index.
    displaced: bool = False
    fragments: list[str | Embedded] = field(default_factory=list)


@dataclass(slots=True)
class _StreamedChoice:
    pieces: list[Piece] = field(default_factory=list)
    # Some servers give all their calls one index, or none, and tell them apart by id.
    calls: defaultdict[int, list[_StreamedCall]] = field(default_factory=lambda: defaultdict(list))
    by_id: dict[tuple[int, str], _StreamedCall] = field(default_factory=dict)
    reasons: set[str] = field(default_factory=set)
    finished: bool = False


def read_body(body: JsonObject, reading: Reading) -> None:
    _note_errors(body, reading)
    for choice in reading.objects(body, "choices", required=True):
        reading.note_ending("finish_reason", choice.get("finish_reason"), _FINISH_REASONS)
        _note_choice(choice, reading)
        message = reading.required(choice, "message", dict)
        reading.pieces += _content(message, reading)
        for _, _, name, arguments in _calls(message, reading):
            if arguments is None:
                reading.doubt("a call has no arguments")
            reading.add_call(name, arguments)
        reading.end_choice()


def read_stream(chunks: Iterable[JsonObject], reading: Reading) -> None:
    choices: defaultdict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
    for chunk in chunks:
        _note_errors(chunk, reading)
        for choice in reading.objects(chunk, "choices", required="usage" not in chunk):
            _extend_choice(choices[reading.index(choice)], choice, reading)
    for _, streamed in sorted(choices.items()):
        if not streamed.finished:
            reading.doubt("the stream ends before a finish_reason")
        for reason in sorted(streamed.reasons):
            reading.note_ending("finish_reason", reason, _FINISH_REASONS)
        reading.pieces += streamed.pieces
        for index in sorted(streamed.calls):
            for call in streamed.calls[index]:
                reading.add_call(call.name, _arguments(call, reading))
        reading.end_choice()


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
    for holder in (choice, reading.optional(choice, "provider_specific_fields", dict)):
        if (native := reading.optional(holder, "native_finish_reason", str)) in _NATIVE_REASONS:
            reading.note_reason("native_finish_reason", native, _NATIVE_REASONS)


def _content(message: JsonObject, reading: Reading) -> list[Piece]:
    if reading.optional(message, "refusal", str):
        reading.note("refused", "refusal is set")
    if not isinstance(message.get("content"), list):
        return [reading.optional(message, "content", str)]
    return [
        reading.required(part, "text", str) if reading.required(part, "type", str) == "text" else None
        for part in reading.objects(message, "content")
    ]


def _calls(message: JsonObject, reading: Reading) -> list[_Fragment]:
    """Snowflake fills the forms of call that it does not use with empty values."""
    found = []
    for call in reading.objects(message, "tool_calls"):
        custom = reading.optional(call, "custom", dict)
        if any(custom.values()):
            name, arguments = _name_and_arguments(custom, "input", reading)
        else:
            function = reading.optional(call, "function", dict)
            name, arguments = _name_and_arguments(function, "arguments", reading)
        position = None if call.get("index") is None else reading.index(call)
        found.append(_Fragment(position, reading.optional(call, "id", str), name, arguments))
    if legacy := reading.optional(message, "function_call", dict):
        name, arguments = _name_and_arguments(legacy, "arguments", reading)
        if name or arguments:
            found.append(_Fragment(_LEGACY_CALL_INDEX, "", name, arguments))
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
    for fragment in calls:
        call = _call_of(fragment, streamed)
        call.name = call.name or fragment.name
        if fragment.name not in ("", call.name):
            reading.doubt("two calls share an index")
        if fragment.arguments:
            call.fragments.append(fragment.arguments)

    _note_choice(choice, reading)
    # xAI may put `end_turn` on chunks before the last.
    if (reason := reading.optional(choice, "finish_reason", str)) not in ("", "end_turn"):
        streamed.reasons.add(reason)
        streamed.finished = True
    elif calls or any(pieces):
        # An earlier reason does not vouch for what comes after it.
        streamed.finished = False


def _call_of(fragment: _Fragment, streamed: _StreamedChoice) -> _StreamedCall:
    """The call that a fragment continues, or else a new one."""
    index = fragment.position or 0
    if known := streamed.by_id.get((index, fragment.id)):
        return known
    calls = streamed.calls[index]
    # Some servers give each fragment an id of its own, so under an index only a name shows a new call.
    if calls and fragment.id and calls[-1].has_id and (fragment.name or fragment.position is None):
        calls[-1].displaced = True
    if not calls or calls[-1].displaced:
        calls.append(_StreamedCall())
    if fragment.id:
        calls[-1].has_id = True
        streamed.by_id[index, fragment.id] = calls[-1]
    return calls[-1]


def _arguments(call: _StreamedCall, reading: Reading) -> str | Embedded | None:
    fragments = call.fragments
    if call.displaced and not fragments:
        return None
    if len(fragments) == 1:
        return fragments[0]
    strings = [fragment for fragment in fragments if isinstance(fragment, str)]
    if len(strings) < len(fragments):
        reading.doubt("a call's arguments are given twice")
    return joined(strings)
