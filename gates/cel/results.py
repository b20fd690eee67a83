"""From an expression's value to the JSON that is stored and sent."""

import math
from datetime import datetime
from typing import Any

import orjson

from fivegate.gates.cel.library import Failure
from fivegate.schemas.json_schema.shape import ANYTHING, Shape, of_kind
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json, format_time


class Unbuildable(Exception):
    pass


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


def as_stored(shape: Shape) -> Shape:
    """The shape of what `as_json` makes."""
    if shape.kinds is None or "timestamp" not in shape.kinds:
        return shape
    is_always = shape.kinds <= {"timestamp", "null"}
    return of_kind("string", *shape.kinds - {"timestamp"}, format="date-time" if is_always else None)
