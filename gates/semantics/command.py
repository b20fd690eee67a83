"""The canonical command: what would be done, built from checked values alone."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import orjson

from fivegate.gates.cel.expressions import Failure, Scope, Variables, evaluator
from fivegate.schemas.json_schema.shape import ANYTHING, Shape
from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json, format_time


class Unbuildable(Exception):
    pass


class Command:
    """With no fields, it is the variable `default`."""

    def __init__(
        self,
        fields: Mapping[str, str] | None,
        scope: Scope,
        *,
        default: str = "payload",
        called: str = "command field",
    ) -> None:
        expressions = {}
        for name, source in (fields or {}).items():
            with at(name):
                expressions[name] = scope.compile(source)
                if ("now",) in expressions[name].reads:
                    raise Mistake("cannot use 'now', or a retry would never be the same command")
        self._labels = {name: f"{called} {name}" for name in expressions}
        self._values, self._default = evaluator(expressions.values()), default
        self.shape = Shape.of(expressions) if fields else scope.variables[default]

    def build(self, variables: Variables) -> Json:
        """Numbers keep the types that rules know them by."""
        if not self._labels:
            return variables[self._default]
        values = self._values(variables)
        return {
            name: value if value is None or type(value) is str else as_json(self._labels[name], value)
            for name, value in zip(self._labels, values, strict=True)
        }


def canonical(command: Json) -> Json:
    """5.0 and 5 are one command."""
    return ANYTHING.typed(command) if b".0" in orjson.dumps(command) else command


def as_json(name: str, value: Any) -> Json:
    if value is None or isinstance(value, (str, bool)):
        return value
    match value:
        case int() if abs(value) <= MAX_SAFE_INTEGER:
            return value
        case float() if math.isfinite(value):
            return value
        case datetime():
            return format_time(value)
        case list():
            return [as_json(name, item) for item in value]
        case dict() if all(isinstance(key, str) for key in value):
            return {key: as_json(name, value[key]) for key in sorted(value)}
    complaint = value.message if isinstance(value, Failure) else "JSON cannot hold this value exactly"
    raise Unbuildable(f"{name}: {complaint}")
