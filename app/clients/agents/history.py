"""A conversation's history as sources: what the person wrote and the tools returned, and nothing else.

It reads the messages of OpenAI, Anthropic, Gemini, Bedrock, LangChain and Pydantic AI by their shapes.
"""

import json
from collections.abc import Iterable, Iterator

from pydantic_core import to_jsonable_python

from fivegate.clients.agents.results import SIGNATURE
from fivegate.schemas.values import Json, JsonObject

# By the field that says whose a message, or a part of one, is.
_MARKS = ("role", "type", "part_kind", "kind")
_PERSON = {"user", "human", "user-prompt"}
_TOOL = {"tool", "function", "function_call_output", "tool_result", "tool-return"}
_TOOL_PARTS = ("functionResponse", "function_response", "toolResult")
_TEXT_PART = {"type", "text", "annotations", "cache_control"}
_BODIES = ("content", "parts", "output", "response", "text")


def sources_in(messages: Iterable[object], most_bytes: int) -> list[JsonObject]:
    """If they do not all fit, the oldest are left out."""
    plain = to_jsonable_python([*messages], bytes_mode="base64", serialize_unknown=True)
    found = [(kind, text) for each in plain for kind, text in _passages(each, None) if text.strip()]
    sources = []
    for number, (kind, text) in reversed([*enumerate(found, 1)]):
        if SIGNATURE not in text and (size := len(json.dumps(text)) + 50) <= most_bytes:
            sources.append({"id": f"m{number}", "class": kind, "text": text})
            most_bytes -= size
    return sources[::-1]


def _passages(item: Json, kind: str | None) -> Iterator[tuple[str, str]]:
    """`kind` is that of what holds the item. What is not known as the person's or a tool's is left out."""
    if isinstance(item, list):
        for each in item:
            yield from _passages(each, kind)
    elif not isinstance(item, dict):
        yield from [(kind, item)] if kind and isinstance(item, str) else ()
    elif _is_failure(item):
        # An error often repeats the arguments, which would then be their own evidence.
        return
    elif result := next((item[name] for name in _TOOL_PARTS if item.get(name)), None):
        yield from _result(result)
    elif not (marks := _marks(item)).isdisjoint(_TOOL):
        yield from _result(item)
    elif not marks.isdisjoint(_PERSON):
        yield from _passages(_body(item), "customer")
    elif kind or "request" in marks:
        yield from _passages(_body(item), kind)


def _result(item: JsonObject) -> Iterator[tuple[str, str]]:
    body = None if _is_failure(item) else _body(item)
    for part in body if isinstance(body, list) else [] if body is None else [body]:
        is_text = isinstance(part, dict) and isinstance(part.get("text"), str) and part.keys() <= _TEXT_PART
        yield "tool", part["text"] if is_text else part if isinstance(part, str) else _spelt(part)


def _spelt(value: Json) -> str:
    """A line for each value, since `1,2` is one number."""
    return json.dumps(value, ensure_ascii=False, indent=1)


def _marks(item: JsonObject) -> set[str]:
    return {mark for name in _MARKS if isinstance(mark := item.get(name), str)}


def _body(item: JsonObject) -> Json:
    return next((item[name] for name in _BODIES if item.get(name) is not None), None)


def _is_failure(item: JsonObject) -> bool:
    if item.get("part_kind") == "tool-return":
        return bool(item.get("outcome", "success") != "success")
    # Gemini's convention.
    has_error = isinstance(response := item.get("response"), dict) and bool(response.get("error"))
    return has_error or item.get("is_error") is True or item.get("status") == "error"
