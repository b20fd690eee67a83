"""The formats that a submission can name, and the reader of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fivegate.gates.structure.providers import (
    anthropic,
    batch,
    bedrock,
    gemini,
    openai_chat,
    openai_responses,
)
from fivegate.gates.structure.providers.framing import unframe
from fivegate.gates.structure.providers.reading import Reading
from fivegate.gates.structure.providers.response import Response
from fivegate.schemas.values import Json, JsonObject

_TEXT_TYPES = frozenset({"application/json", "text/plain"})
_JSON_TYPES = frozenset(
    f"application/{name}"
    for name in ("json", "jsonl", "jsonlines", "ndjson", "x-jsonl", "x-jsonlines", "x-ndjson")
)


@dataclass(frozen=True, slots=True)
class _Provider:
    read_body: batch.BodyReader
    read_stream: Callable[[Iterable[JsonObject], Reading], None]
    # By a field that marks a batch line, and that no body has.
    line_readers: dict[str, batch.LineReader]
    stream_type: str = "text/event-stream"

    def read_object(self, found: JsonObject, reading: Reading) -> None:
        for marker, read_line in self.line_readers.items():
            if marker in found:
                read_line(found, reading, self.read_body)
                return
        self.read_body(found, reading)


_PROVIDERS = {
    "openai-chat": _Provider(
        openai_chat.read_body, openai_chat.read_stream, {"custom_id": batch.read_openai_line}
    ),
    "openai-responses": _Provider(
        openai_responses.read_body, openai_responses.read_stream, {"custom_id": batch.read_openai_line}
    ),
    "anthropic-messages": _Provider(
        anthropic.read_body,
        anthropic.read_stream,
        {
            "result": batch.read_anthropic_line,
            "recordId": batch.read_bedrock_line,
            "processed_time": batch.read_google_line,
        },
    ),
    "gemini": _Provider(
        gemini.read_body,
        gemini.read_stream,
        dict.fromkeys(("key", "processed_time", "response"), batch.read_google_line),
    ),
    "bedrock-converse": _Provider(
        bedrock.read_body,
        bedrock.read_stream,
        {"recordId": batch.read_bedrock_line},
        "application/vnd.amazon.eventstream",
    ),
}

FORMATS = ("text", *_PROVIDERS)


def read_response(format: str, output: str | JsonObject | list[Json]) -> Response:
    """Read a body, a batch result line or a stored stream, as text or already parsed.

    What cannot be understood has the state `unknown`. The only `Flaw` raised is `limit_exceeded`.
    """
    if format == "text":
        if not isinstance(output, str):
            return Response("unknown", "the output is not text")
        return Response("complete", texts=(output,) if output and not output.isspace() else ())

    provider, reading = _PROVIDERS[format], Reading()
    found = unframe(output, reading)
    if isinstance(found, dict):
        provider.read_object(found, reading)
    elif found is not None:
        provider.read_stream(found, reading)
    return reading.response()


def uses_media_type(format: str, media_type: str) -> bool:
    name = media_type.partition(";")[0].strip().lower()
    if format == "text":
        return name in _TEXT_TYPES
    return name in _JSON_TYPES or name == _PROVIDERS[format].stream_type
