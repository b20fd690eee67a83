"""The formats that a submission can name, and the reader of each."""

from collections.abc import Callable, Iterable, Iterator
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
from fivegate.gates.structure.providers.reading import Reading, Reasons
from fivegate.gates.structure.providers.response import Response
from fivegate.gates.structure.strict_json import Flaw, Halves
from fivegate.schemas.values import Json, JsonObject

_TEXT_TYPES = frozenset({"application/json", "text/plain"})
_JSON_TYPES = frozenset(
    f"application/{name}"
    for name in ("json", "jsonl", "jsonlines", "ndjson", "x-jsonl", "x-jsonlines", "x-ndjson")
)
# Bedrock adds this to any model's body, or to any of its events, and leaves the stop reason as it was.
_GUARDRAIL = "amazon-bedrock-guardrailAction"
_GUARDRAIL_ACTIONS: Reasons = {"INTERVENED": "filtered"}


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
                read_line(found, reading, self._read_guarded)
                return
        self._read_guarded(found, reading)

    def _read_guarded(self, body: JsonObject, reading: Reading) -> None:
        _note_guardrail(body, reading)
        self.read_body(body, reading)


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


def read_response(format: str, output: str | JsonObject | list[Json], flaw: Flaw | None = None) -> Response:
    """Read a body, a batch result line or a stored stream, as text or already parsed.

    `flaw` is that of the JSON from which `output` was parsed.
    What cannot be understood has the state `unknown`. The only `Flaw` raised is `limit_exceeded`.
    """
    if format == "text":
        if not isinstance(output, str):
            return Response("unknown", "the output is not text")
        return Response("complete", texts=(output,) if output and not output.isspace() else (), flaw=flaw)

    provider, reading = _PROVIDERS[format], Reading(flaw)
    found = unframe(output, reading)
    if isinstance(found, dict):
        provider.read_object(found, reading)
    elif found is not None:
        provider.read_stream(_guarded(found, reading), reading)
        # Joining mends a character that chunks have split. A half that is left still fails in the payload.
        if isinstance(reading.flaw, Halves):
            reading.flaw = None
    return reading.response()


def uses_media_type(format: str, media_type: str) -> bool:
    name = media_type.partition(";")[0].strip().lower()
    if format == "text":
        return name in _TEXT_TYPES
    return name in _JSON_TYPES or name == _PROVIDERS[format].stream_type


def _guarded(events: Iterable[JsonObject], reading: Reading) -> Iterator[JsonObject]:
    for event in events:
        _note_guardrail(event, reading)
        yield event


def _note_guardrail(found: JsonObject, reading: Reading) -> None:
    if found.get(_GUARDRAIL) not in (None, "NONE"):
        reading.note_reason(_GUARDRAIL, found[_GUARDRAIL], _GUARDRAIL_ACTIONS)
