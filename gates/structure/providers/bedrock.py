"""Bedrock Converse. A stream is its decoded events, each an object named by its one key."""

from collections.abc import Iterable

from fivegate.gates.structure.providers.blocks import Block, BlockStream
from fivegate.gates.structure.providers.reading import Piece, Reading, Reasons, describe
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import JsonObject

REASONS: Reasons = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "content_filtered": "filtered",
    "guardrail_intervened": "filtered",
    "malformed_model_output": "provider_error",
    "malformed_tool_use": "provider_error",
}


def read_body(body: JsonObject, reading: Reading) -> None:
    if "stopReason" not in body:
        # The kind of an error travels in a header, and its body is only a message.
        if isinstance(body.get("message", body.get("Message")), str):
            reading.note("provider_error", "the body is an error message")
        for name in body:
            _note_exception(name, reading)
    reading.note_ending("stopReason", body.get("stopReason"), REASONS)
    message = reading.required(reading.required(body, "output", dict), "message", dict)
    for content in reading.objects(message, "content", required=True):
        reading.pieces.append(_text(content, reading))
        if (call := _client_call(content, reading)) is not None:
            arguments = Embedded(reading.required(call, "input", dict))
            reading.add_call(reading.required(call, "name", str), arguments)
    reading.end_choice()


def read_stream(events: Iterable[JsonObject], reading: Reading) -> None:
    stream = BlockStream(reading)
    for event in events:
        for name in event:
            _note_exception(name, reading)
            if isinstance(event[name], dict):
                _read_event(stream, name, event[name], reading)
            else:
                reading.doubt("an event's content is not an object")
    stream.finish()


def _note_exception(name: str, reading: Reading) -> None:
    if name.endswith("Exception"):
        reading.note("provider_error", describe("an event", name))


def _text(content: JsonObject, reading: Reading) -> Piece:
    if content.get("text") is not None:
        return reading.required(content, "text", str)
    if cited := reading.optional(content, "citationsContent", dict):
        return "".join(reading.required(part, "text", str) for part in reading.objects(cited, "content"))
    return None


def _client_call(content: JsonObject, reading: Reading) -> JsonObject | None:
    if content.get("toolUse") is None:
        return None
    call = reading.required(content, "toolUse", dict)
    return None if reading.optional(call, "type", str) == "server_tool_use" else call


def _read_event(stream: BlockStream, name: str, event: JsonObject, reading: Reading) -> None:
    index = reading.index(event, "contentBlockIndex")
    match name:
        case "contentBlockDelta":
            _extend_block(stream, index, reading.required(event, "delta", dict), reading)
        case "contentBlockStart":
            start = reading.optional(event, "start", dict)
            if (call := _client_call(start, reading)) is not None:
                stream.start_block(
                    index, Block("call", [], reading.required(call, "name", str), Embedded({}))
                )
            elif start:
                stream.start_block(index, Block("other"))
        case "contentBlockStop":
            # An empty text block is nothing but its stop.
            stream.blocks.setdefault(index, Block("text"))
            stream.open_block(index).stopped = True
        case "messageStart":
            stream.start_message()
        case "messageStop":
            reading.note_ending("stopReason", event.get("stopReason"), REASONS)
            stream.stop_message()
        case "metadata":
            pass
        case _:
            reading.doubt("an event is of no known kind")


def _extend_block(stream: BlockStream, index: int, delta: JsonObject, reading: Reading) -> None:
    if "toolUse" in delta:
        fragment = reading.required(reading.required(delta, "toolUse", dict), "input", str)
        stream.extend_block(index, "call", fragment)
    elif "text" in delta:
        # Text and reasoning have no start event.
        stream.blocks.setdefault(index, Block("text"))
        stream.extend_block(index, "text", reading.required(delta, "text", str))
    elif "citation" not in delta:
        stream.blocks.setdefault(index, Block("other"))
        stream.extend_block(index, "other", "")
