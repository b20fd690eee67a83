"""A Gemini call whose arguments are streamed as values at JSON paths."""

import re
from decimal import Decimal
from itertools import pairwise
from typing import TypeAlias

from fivegate.gates.structure.providers.reading import Reading
from fivegate.gates.structure.providers.response import Embedded
from fivegate.schemas.values import Json, JsonObject

_Path: TypeAlias = tuple[str | int, ...]

_STEP = re.compile(r"""\.([^.\[\]*]+)|\['([^'\\]*)'\]|\["([^"\\]*)"\]|\[(?P<index>0|[1-9][0-9]{0,8})\]""")
_VALUE_TYPES = {
    "stringValue": (str,),
    "numberValue": (int, Decimal, float),
    "boolValue": (bool,),
    "nullValue": (type(None), str, int),
}
_NULLS = (None, "NULL_VALUE", 0)


class PartialCall:
    """Builds the arguments. Each place is set once, and an array grows only at its end."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name = name
        self._reading = reading
        self._arguments: JsonObject = {}
        self._open_strings: dict[_Path, tuple[Json, list[str]]] = {}

    def add(self, argument: JsonObject) -> None:
        path = _parse_path(self._reading.required(argument, "jsonPath", str))
        values = _values(argument)
        if not path or len(values) != 1:
            self._reading.doubt("a partial argument needs one path and one value")
            return
        value = values[0]
        will_continue = self._reading.optional(argument, "willContinue", bool)
        if path in self._open_strings and isinstance(value, str):
            self._extend_string(path, value, will_continue)
        elif (parent := self._place(path, value)) is None:
            self._reading.doubt("a partial argument repeats a path, or skips an index")
        elif will_continue and isinstance(value, str):
            self._open_strings[path] = (parent, [value])
        elif will_continue:
            self._reading.doubt("a partial argument continues, but is not a string")

    def finish(self) -> None:
        if self._open_strings:
            self._reading.doubt("a partial argument does not end")
        self._reading.add_call(self._name, Embedded(self._arguments))

    def _extend_string(self, path: _Path, fragment: str, will_continue: bool) -> None:
        parent, fragments = self._open_strings[path]
        fragments.append(fragment)
        if not will_continue:
            parent[path[-1]] = "".join(fragments)
            del self._open_strings[path]

    def _place(self, path: _Path, value: Json) -> Json:
        """Put a value in a free place and return its parent, or return None."""
        parent: Json = self._arguments
        for step, next_step in pairwise(path):
            if not (_has(parent, step) or _insert(parent, step, [] if isinstance(next_step, int) else {})):
                return None
            parent = parent[step]
        return parent if _insert(parent, path[-1], value) else None


def _parse_path(text: str) -> _Path:
    """The steps of a path to one place. Empty for any other path."""
    if not text.startswith("$"):
        return ()
    steps: list[str | int] = []
    position = 1
    while match := _STEP.match(text, position):
        steps.append(int(match["index"]) if match["index"] else match[1] or match[2] or match[3] or "")
        position = match.end()
    return tuple(steps) if position == len(text) else ()


def _values(argument: JsonObject) -> list[Json]:
    """The values that an argument gives, or none if any has the wrong type."""
    values = []
    for field, types in _VALUE_TYPES.items():
        if field in argument:
            value = argument[field]
            if type(value) not in types or (field == "nullValue" and value not in _NULLS):
                return []
            values.append(None if field == "nullValue" else value)
    return values


def _has(parent: Json, step: str | int) -> bool:
    if isinstance(step, int):
        return isinstance(parent, list) and step < len(parent)
    return isinstance(parent, dict) and step in parent


def _insert(parent: Json, step: str | int, value: Json) -> bool:
    if isinstance(parent, list) and step == len(parent):
        parent.append(value)
    elif isinstance(parent, dict) and isinstance(step, str) and step not in parent:
        parent[step] = value
    else:
        return False
    return True
