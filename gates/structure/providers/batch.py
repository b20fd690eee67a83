"""Batch result lines. Each function hands the body inside a line to the reader of its format."""

from collections.abc import Callable
from typing import TypeAlias

from fivegate.gates.structure.providers.reading import Reading, Reasons, describe
from fivegate.schemas.values import JsonObject

BodyReader: TypeAlias = Callable[[JsonObject, Reading], None]
LineReader: TypeAlias = Callable[[JsonObject, Reading, BodyReader], None]

_ANTHROPIC_FAILURES: Reasons = {
    "errored": "provider_error",
    "canceled": "provider_error",
    "expired": "expired",
}


def read_openai_line(line: JsonObject, reading: Reading, read_body: BodyReader) -> None:
    error = line.get("error")
    if isinstance(error, dict) and error.get("code") == "batch_expired":
        reading.note("expired", "error.code is batch_expired")
    elif error is not None:
        reading.note_error(error, "code")
    response = reading.required(line, "response", dict)
    read_body(reading.required(response, "body", dict), reading)
    status = response.get("status_code")
    if type(status) is not int:
        reading.doubt(describe("status_code", status))
    elif status != 200:
        reading.note_failure(describe("status_code", status))


def read_anthropic_line(line: JsonObject, reading: Reading, read_body: BodyReader) -> None:
    result = reading.required(line, "result", dict)
    if result.get("type") == "succeeded":
        read_body(reading.required(result, "message", dict), reading)
        return
    if error := reading.optional(result, "error", dict):
        reading.note_error(error.get("error"), "type")
    reading.note_reason("result.type", result.get("type"), _ANTHROPIC_FAILURES)


def read_google_line(line: JsonObject, reading: Reading, read_body: BodyReader) -> None:
    """The Gemini API reports a failure in `error`, and Vertex in a `status` that is otherwise empty."""
    if line.get("error") is not None:
        reading.note_error(line["error"], "code")
    if line.get("status"):
        reading.note_error(line["status"], "code")
    read_body(reading.required(line, "response", dict), reading)


def read_bedrock_line(line: JsonObject, reading: Reading, read_body: BodyReader) -> None:
    if line.get("error") is not None:
        reading.note_error(line["error"], "errorCode")
    read_body(reading.required(line, "modelOutput", dict), reading)
