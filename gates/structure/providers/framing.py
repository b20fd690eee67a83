"""From stored text to one body, or to the events of a stream."""

import re
from collections.abc import Iterable, Iterator

from fivegate.gates.structure import strict_json
from fivegate.gates.structure.providers.reading import Reading
from fivegate.gates.structure.strict_json import Flaw
from fivegate.schemas.values import Json, JsonObject

_JSON_SPACE = " \t\r\n"
_SSE_START = re.compile(r"\ufeff?[\r\n]*(?:data|event|id|retry)?:")
# str.splitlines would also split at U+2028 and others, which are data in a JSON string.
_LINE_END = re.compile(r"\r\n|\r|\n")
# A failed parse is slow, and after the first the stream can no longer be complete.
_MAX_UNREADABLE_EVENTS = 100


def unframe(output: Json, reading: Reading) -> JsonObject | Iterator[JsonObject] | None:
    """Return a body, or events to be read in order, or None if there is neither."""
    if isinstance(output, str):
        if _SSE_START.match(output):
            return _parse_events(_sse_data(output, reading), reading)
        text, output = output, _parse(output, reading)
        if output is None and _starts_with_object_line(text, reading):
            return _parse_events(_LINE_END.split(text), reading)
    if isinstance(output, dict):
        return output
    if isinstance(output, list):
        return _only_objects(output, reading)
    reading.doubt("the output is neither a whole JSON body nor a stream")
    return None


def _parse(text: str, reading: Reading) -> Json:
    """The value of a JSON text, or None if it cannot be read."""
    try:
        document = strict_json.read(text)
    except Flaw as unreadable:
        if unreadable.code == "limit_exceeded":
            raise
        return None
    reading.note_flaw(document.flaw)
    return document.value


def _starts_with_object_line(text: str, reading: Reading) -> bool:
    """Tell JSON Lines from an indented body that was cut, whose inner lines are not events."""
    first_line = _LINE_END.split(text.lstrip(_JSON_SPACE), maxsplit=1)[0]
    return isinstance(_parse(first_line, reading), dict)


def _only_objects(events: list[Json], reading: Reading) -> Iterator[JsonObject]:
    for event in events:
        if isinstance(event, dict):
            yield event
        else:
            reading.doubt("an event is not an object")


def _parse_events(texts: Iterable[str], reading: Reading) -> Iterator[JsonObject]:
    unreadable = 0
    for text in texts:
        # [DONE] is also sent after errors, so it proves nothing.
        if text.strip(_JSON_SPACE) in ("", "[DONE]"):
            continue
        event = _parse(text, reading)
        if isinstance(event, dict):
            yield event
            continue
        reading.doubt("an event is cut, or is not a JSON object")
        unreadable += 1
        if unreadable == _MAX_UNREADABLE_EVENTS:
            return


def _sse_data(text: str, reading: Reading) -> Iterator[str]:
    """The data of each server-sent event. The last needs no blank line, as JSON shows its own end."""
    # What follows the last line end is no blank line.
    lines = _LINE_END.split(text.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r"))
    name: str | None = None
    data: list[str] = []
    for line in lines:
        field, _, value = line.partition(":")
        if not line:
            yield from _dispatch(name, data, reading)
            name, data = None, []
        elif field == "data":
            data.append(value)
        elif field == "event":
            name = value.strip(" ")
        elif field not in ("", "id", "retry"):
            reading.doubt("a line is not part of an event")
    if (name is not None or data) and not "".join(data).strip(_JSON_SPACE):
        reading.doubt("the last event is cut")
    yield from _dispatch(name, data, reading)


def _dispatch(name: str | None, data: list[str], reading: Reading) -> Iterator[str]:
    yield "\n".join(data)
    # Noted after the data has been read, which may say more.
    if name == "error":
        reading.note_failure("an event is named error")
