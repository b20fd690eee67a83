"""Patterns with lookaround or backreferences. They need an engine that backtracks, and so an allowance."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import jsonschema_rs
import orjson

from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.values import Json

# In steps, each about a character read. It grows with the payload, so that it bounds a whole batch too.
_ALLOWANCE, _ALLOWANCE_A_BYTE, _MOST_ALLOWANCE = 10**7, 10**4, 10**9
_STEPS_A_RETREAT, _FEWEST_RETREATS = 30, 64
_KEYWORD = "fivegate:pattern"

# ECMA-262's word boundaries. The engine's own count letters of every script.
_BOUNDARIES = {
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}
# A class is taken whole, since \b is a backspace there.
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


class TooSlow(Exception):
    """A payload has used up its allowance, so nothing is known of whether it fits."""


@dataclass
class _Meter:
    left: int

    def matches(self, pattern: str, text: str) -> bool:
        """Charges for the worst case: every character and every retreat may read the whole text."""
        retreats = max(_FEWEST_RETREATS, 1 << (len(text) - 1).bit_length())
        while True:
            self.left -= retreats * (len(text) + _STEPS_A_RETREAT)
            if self.left < 0:
                return False
            try:
                _engine(pattern, retreats).validate(text)
            except jsonschema_rs.ValidationError as error:
                if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
                    return False
                retreats *= 2
            else:
                return True


_METER: ContextVar[_Meter] = ContextVar("meter")


class _MeteredPattern:
    def __init__(self, parent_schema: Json, value: str, schema_path: Json) -> None:
        self._written, self._pattern = value, _rewritten(value)

    def validate(self, instance: Json) -> None:
        if isinstance(instance, str) and not _METER.get().matches(self._pattern, instance):
            raise ValueError(f'{orjson.dumps(instance).decode()} does not match "{self._written}"')


class MeteredSchema:
    """`schema` needs `keywords`, and may be used only under `allowance`."""

    keywords: dict[str, Any] = {_KEYWORD: _MeteredPattern}

    def __init__(self, schema: Json) -> None:
        self.schema = copy.deepcopy(schema)
        self._for_keys: list[str] = []
        for node in SchemaReader(self.schema).subschemas():
            if "pattern" in node and _backtracks(_rewritten(node["pattern"])):
                node[_KEYWORD] = node.pop("pattern")
            if by_pattern := node.get("patternProperties"):
                node["patternProperties"] = {_rewritten(each): child for each, child in by_pattern.items()}
                self._for_keys += filter(_backtracks, node["patternProperties"])

    @contextmanager
    def allowance(self, payload: Json) -> Iterator[None]:
        size = len(orjson.dumps(payload, default=str))
        meter = _Meter(min(_ALLOWANCE + _ALLOWANCE_A_BYTE * size, _MOST_ALLOWANCE))
        # The library matches keys by itself, so each is tried here first, wherever it stands.
        for pattern in self._for_keys:
            for key in _keys(payload):
                meter.matches(pattern, key)
        if meter.left < 0:
            raise TooSlow
        _METER.set(meter)
        yield
        # Raised only now, since the library takes any error for a mismatch, which `not` would reverse.
        if meter.left < 0:
            raise TooSlow


@cache
def _engine(pattern: str, retreats: int) -> jsonschema_rs.Validator:
    options = jsonschema_rs.FancyRegexOptions(backtrack_limit=retreats)
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)


def _backtracks(pattern: str) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions())
    except jsonschema_rs.ValidationError:
        return True
    return False


def _keys(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(part)


def _rewritten(pattern: str) -> str:
    return _ESCAPE_OR_CLASS.sub(lambda match: _BOUNDARIES.get(match[0], match[0]), pattern)
