"""OpenAI Responses."""

from collections.abc import Iterable

from fivegate.gates.structure.providers.reading import Reading, Reasons
from fivegate.schemas.values import JsonObject

_STATUSES: Reasons = {"completed": "complete", "cancelled": "provider_error"}
_INCOMPLETE_REASONS: Reasons = {
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "steered": "truncated",
    "content_filter": "filtered",
}
_UNFINISHED_ITEMS: Reasons = {"incomplete": "truncated"}
REASONS: Reasons = {**_STATUSES, **_INCOMPLETE_REASONS, **_UNFINISHED_ITEMS, "failed": "provider_error"}
_FILTER_CODES = frozenset(
    {"bio_policy", "content_filter", "image_content_policy_violation", "misalignment_policy_violation"}
)
_ARGUMENT_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
_ARGUMENT_EVENTS = frozenset(
    f"response.{name}.{step}"
    for name in ("function_call_arguments", "custom_tool_call_input")
    for step in ("delta", "done")
)
_LAST_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed"})


def read_body(body: JsonObject, reading: Reading) -> None:
    if "object" not in body and "type" in body:
        # The last event holds the whole response, so it can stand alone.
        read_stream([body], reading)
    else:
        _read_response(body, reading)


def read_stream(events: Iterable[JsonObject], reading: Reading) -> None:
    ended = False
    # By position, each item that has been streamed, or None while it is not done.
    streamed: dict[int, JsonObject | None] = {}
    calls_begun: set[int] = set()
    for event in events:
        if event.get("error") is not None or event.get("type") == "error":
            reading.note_error(event.get("error") or event, "code", _FILTER_CODES)
        kind = reading.required(event, "type", str)
        if ended and kind.startswith("response."):
            reading.doubt("the stream goes on after its end")
        if kind in _LAST_EVENTS:
            ended = True
            _read_last_event(kind, _with_output(reading.required(event, "response", dict), streamed), reading)
        elif kind in ("response.output_item.added", "response.output_item.done"):
            index, item = reading.index(event, "output_index"), reading.required(event, "item", dict)
            streamed[index] = item if kind.endswith("done") else None
            if reading.optional(item, "type", str) in _ARGUMENT_FIELDS:
                calls_begun.add(index)
        elif kind in _ARGUMENT_EVENTS:
            calls_begun.add(reading.index(event, "output_index"))
        elif kind == "response.refusal.delta":
            reading.note("refused", "a part is a refusal")
    if not ended:
        reading.doubt("the stream ends before its last event")
    elif len(reading.calls) < len(calls_begun):
        reading.doubt("a streamed call is missing from the last event")


def _with_output(response: JsonObject, streamed: dict[int, JsonObject | None]) -> JsonObject:
    """Some servers do not repeat the items in the last event. Then every one must have been seen to end."""
    items = [streamed.get(index) for index in range(len(streamed))]
    if response.get("output") or not items or None in items:
        return response
    return response | {"output": items}


def _read_last_event(kind: str, response: JsonObject, reading: Reading) -> None:
    _read_response(response, reading)
    if kind == "response.failed":
        reading.note_failure("the last event is response.failed")
    elif kind == "response.incomplete":
        reading.doubt("the last event is response.incomplete")


def _read_response(response: JsonObject, reading: Reading) -> None:
    if response.get("error") is not None:
        reading.note_error(response["error"], "code", _FILTER_CODES)
    if response.get("object") != "response":
        reading.doubt("object is not response")
    status = response.get("status")
    if status == "failed":
        reading.note_failure("status is failed")
    reason = reading.optional(response, "incomplete_details", dict).get("reason")
    if reason or status == "incomplete":
        reading.note_reason("incomplete_details.reason", reason, _INCOMPLETE_REASONS)
    reading.note_reason("status", status, _STATUSES)
    for item in reading.objects(response, "output", required=True):
        _read_item(item, reading)
    # Ollama, for one, says `completed` whatever has happened.
    limit, used = response.get("max_output_tokens"), reading.optional(response, "usage", dict)
    if status == "completed" and limit and used.get("output_tokens") == limit:
        reading.note("truncated", "usage.output_tokens equals max_output_tokens")


def _read_item(item: JsonObject, reading: Reading) -> None:
    kind = reading.required(item, "type", str)
    if kind == "message":
        _read_message(item, reading)
    elif kind in _ARGUMENT_FIELDS:
        arguments = reading.required(item, _ARGUMENT_FIELDS[kind], str)
        name, namespace = reading.required(item, "name", str), reading.optional(item, "namespace", str)
        # A namespace that equals the name only marks a tool that was loaded late.
        reading.add_call(f"{namespace}.{name}" if name and namespace not in ("", name) else name, arguments)
    else:
        return
    # An item can be incomplete for the reason that the response gives, which then says more.
    if reading.state == "complete" and item.get("status") not in (None, "completed"):
        reading.note_reason("an item's status", item["status"], _UNFINISHED_ITEMS)


def _read_message(message: JsonObject, reading: Reading) -> None:
    is_answer = reading.optional(message, "phase", str) in ("", "final_answer")
    for part in reading.objects(message, "content", required=True):
        kind = reading.required(part, "type", str)
        if kind == "refusal":
            reading.note("refused", "a part is a refusal")
        is_text = is_answer and kind == "output_text"
        reading.pieces.append(reading.required(part, "text", str) if is_text else None)
    reading.pieces.append(None)
