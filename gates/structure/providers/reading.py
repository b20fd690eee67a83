"""What has been learnt from one response so far."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias, TypeVar

from fivegate.gates.structure.providers.response import Embedded, Response, State, ToolCall
from fivegate.gates.structure.strict_json import Flaw, Halves
from fivegate.schemas.values import Json, JsonObject

Reasons: TypeAlias = Mapping[str | int, State]
# Adjacent strings are one text. None stands for anything else, and so ends a text.
Piece: TypeAlias = str | None

_Kind = TypeVar("_Kind", str, bool, JsonObject, list[Json])

_RANK: dict[State | None, int] = {
    None: 0,
    "complete": 1,
    "unknown": 2,
    "truncated": 3,
    "refused": 4,
    "filtered": 5,
    "expired": 6,
    "provider_error": 7,
}
_KIND_NAMES = {str: "a string", bool: "true or false", dict: "an object", list: "an array"}
# No digits, spaces or dashes: that keeps out sentences, keys and account ids.
_ENUM_LIKE = re.compile(r"[A-Za-z_]{1,48}")
_ANNOUNCES_A_CALL = frozenset({"tool_calls", "function_call", "tool_use"})


class Reading:
    """Collects signals, of which the gravest wins, and payloads.

    A field of the wrong type is one more signal. It reads as empty, so that reading goes on
    and an error further on is still found.
    """

    __slots__ = ("_announced", "_earlier_calls", "alternatives", "calls", "flaw", "pieces", "signal", "state")

    def __init__(self, flaw: Flaw | None = None) -> None:
        self.state: State | None = None
        self.signal = ""
        self.pieces: list[Piece] = []
        self.calls: list[ToolCall] = []
        self.flaw, self.alternatives = flaw, False
        # The calls of the choices that have ended, and whether the present one says that it has any.
        self._earlier_calls, self._announced = 0, False

    def note_flaw(self, flaw: Flaw | None) -> None:
        """The first counts, unless it is one that a stream may have."""
        if flaw and (self.flaw is None or isinstance(self.flaw, Halves)):
            self.flaw = flaw

    def note(self, state: State, signal: str) -> None:
        if _RANK[state] > _RANK[self.state]:
            self.state, self.signal = state, signal

    def doubt(self, signal: str) -> None:
        self.note("unknown", signal)

    def note_reason(self, field: str, reason: Json, reasons: Reasons) -> None:
        state = reasons.get(reason, "unknown") if type(reason) in (str, int) else "unknown"
        self.note(state, "" if state == "complete" else describe(field, reason))

    def note_ending(self, field: str, reason: Json, reasons: Reasons) -> None:
        """Note why the present choice ended."""
        self.note_reason(field, reason, reasons)
        self._announced |= isinstance(reason, str) and reason in _ANNOUNCES_A_CALL

    def end_choice(self) -> None:
        has_calls = len(self.calls) > self._earlier_calls
        if self._announced and not has_calls:
            # Or the text beside it would be taken for the answer.
            self.doubt("a tool call is announced, and there is none")
        self.alternatives |= has_calls and self._earlier_calls > 0
        self._earlier_calls, self._announced = len(self.calls), False
        self.pieces.append(None)

    def note_error(self, error: Json, field: str, filters: frozenset[str] = frozenset()) -> None:
        """Note a provider's error, named by one of its fields. Some errors only report a filter."""
        code = error.get(field) if isinstance(error, dict) else None
        state: State = "filtered" if isinstance(code, str) and code in filters else "provider_error"
        self.note(state, "an error is reported" if code is None else describe(f"error.{field}", code))

    def note_failure(self, signal: str) -> None:
        """Note a bare sign of failure, such as a status, unless a filter has explained it."""
        if self.state != "filtered":
            self.note("provider_error", signal)

    def optional(self, parent: JsonObject, field: str, kind: type[_Kind]) -> _Kind:
        value = parent.get(field)
        if isinstance(value, kind):
            return value
        if value is not None:
            self.doubt(f"{field} is not {_KIND_NAMES[kind]}")
        return kind()

    def required(self, parent: JsonObject, field: str, kind: type[_Kind]) -> _Kind:
        value = parent.get(field)
        if isinstance(value, kind):
            return value
        self.doubt(f"{field} is missing" if value is None else f"{field} is not {_KIND_NAMES[kind]}")
        return kind()

    def objects(self, parent: JsonObject, field: str, *, required: bool = False) -> list[JsonObject]:
        items = self.required(parent, field, list) if required else self.optional(parent, field, list)
        for item in items:
            if not isinstance(item, dict):
                self.doubt(f"an item of {field} is not an object")
                return [item for item in items if isinstance(item, dict)]
        return items

    def index(self, parent: JsonObject, field: str = "index") -> int:
        """A position. Providers leave out a zero."""
        value = parent.get(field)
        if type(value) is int and value >= 0:
            return value
        if value is not None:
            self.doubt(f"{field} is not a position")
        return 0

    def add_call(self, name: str, arguments: str | Embedded | None) -> None:
        if not name:
            self.doubt("a call has no name")
        self.calls.append(ToolCall(name, arguments))

    def response(self) -> Response:
        if self.state is None:
            self.doubt("nothing says how generation ended")
        state, calls = self.state or "unknown", tuple(self.calls)
        return Response(state, self.signal, self._texts(), calls, self.flaw, self.alternatives)

    def _texts(self) -> tuple[str, ...]:
        texts, run = [], []
        for piece in (*self.pieces, None):
            if piece:
                run.append(piece)
            elif piece is None and run:
                texts.append(joined(run))
                run = []
        return tuple(texts)


def joined(fragments: Iterable[str]) -> str:
    """A server that counts in UTF-16 can end a chunk between the two halves of a character."""
    return "".join(fragments).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def describe(field: str, value: Json) -> str:
    """Say what a field holds, without repeating anything that could be free text."""
    if value is None or value == "":
        return f"{field} is missing"
    if (type(value) is int and 0 <= value < 10_000) or (type(value) is str and _ENUM_LIKE.fullmatch(value)):
        return f"{field} is {value}"
    return f"{field} is not a known value"
