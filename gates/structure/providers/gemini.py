"""Gemini generateContent. A body has the shape of a stream's chunk."""

from collections import defaultdict
from collections.abc import Iterable

from fivegate.gates.structure.providers.partial_args import PartialCall
from fivegate.gates.structure.providers.reading import Piece, Reading, Reasons
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import Json, JsonObject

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
    reading.pieces.append(None)


def _text(part: JsonObject, reading: Reading) -> Piece:
    if part.get("text") is not None:
        return reading.required(part, "text", str)
    return "" if part.keys() <= {"thoughtSignature"} else None


def _read_call(call: JsonObject, partial: PartialCall | None, reading: Reading) -> PartialCall | None:
    """Read a call, or a part of one. Returns the call that is left open."""
    name, arguments = reading.optional(call, "name", str), reading.optional(call, "args", dict)
    will_continue = reading.optional(call, "willContinue", bool)
    if partial is None and not will_continue and call.get("partialArgs") is None:
        reading.add_call(name, Embedded(arguments))
        return None

    if partial is None:
        partial = PartialCall(name, reading)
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
