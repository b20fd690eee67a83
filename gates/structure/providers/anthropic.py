"""Anthropic Messages."""

from collections.abc import Iterable

from fivegate.gates.structure.providers.blocks import Block, BlockStream, read_blocks
from fivegate.gates.structure.providers.reading import Reading, Reasons
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import JsonObject

REASONS: Reasons = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "tool_use": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "server_timeout": "truncated",
    "refusal": "refused",
    "schema_enforcement_failed": "provider_error",
    "compaction": "unknown",
    "pause_turn": "unknown",
}


def read_body(body: JsonObject, reading: Reading) -> None:
    _note_error(body, reading)
    if body.get("type") != "message":
        reading.doubt("type is not message")
        return
    reading.note_ending("stop_reason", body.get("stop_reason"), REASONS)
    contents = reading.objects(body, "content", required=True)
    read_blocks((_block(content, reading, stopped=True) for content in contents), reading)


def read_stream(events: Iterable[JsonObject], reading: Reading) -> None:
    stream = BlockStream(reading)
    for event in events:
        _note_error(event, reading)
        match reading.required(event, "type", str):
            case "content_block_delta":
                _extend_block(stream, reading.index(event), reading.required(event, "delta", dict), reading)
            case "content_block_start":
                content = reading.required(event, "content_block", dict)
                if reading.index(event) != len(stream.blocks):
                    reading.doubt("a block is out of sequence")
                stream.start_block(reading.index(event), _block(content, reading, stopped=False))
            case "content_block_stop":
                stream.open_block(reading.index(event)).stopped = True
            case "message_start":
                stream.start_message()
                message = reading.required(event, "message", dict)
                _note_stop_reason(message, reading)
                for index, content in enumerate(reading.objects(message, "content")):
                    stream.start_block(index, _block(content, reading, stopped=True))
            case "message_delta":
                stream.expect_inside()
                _note_stop_reason(reading.required(event, "delta", dict), reading)
            case "message_stop":
                stream.stop_message()
    stream.finish()


def _note_error(body: JsonObject, reading: Reading) -> None:
    if body.get("type") == "error" or body.get("error") is not None:
        reading.note_error(body.get("error"), "type")


def _note_stop_reason(message: JsonObject, reading: Reading) -> None:
    if message.get("stop_reason") is not None:
        reading.note_ending("stop_reason", message["stop_reason"], REASONS)


def _block(content: JsonObject, reading: Reading, *, stopped: bool) -> Block:
    kind = reading.required(content, "type", str)
    if kind == "text":
        return Block("text", [reading.required(content, "text", str)], stopped=stopped)
    if kind == "tool_use":
        initial = Embedded(reading.required(content, "input", dict))
        return Block("call", [], reading.required(content, "name", str), initial, stopped)
    return Block("fallback" if kind == "fallback" else "other", stopped=stopped)


def _extend_block(stream: BlockStream, index: int, delta: JsonObject, reading: Reading) -> None:
    kind = reading.required(delta, "type", str)
    if kind == "text_delta":
        stream.extend_block(index, "text", reading.required(delta, "text", str))
    elif kind == "input_json_delta":
        stream.extend_block(index, "call", reading.required(delta, "partial_json", str))
    elif kind != "citations_delta":
        stream.extend_block(index, "other", "")
