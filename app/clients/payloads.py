"""From an accepted payload to the application's own model."""

import re
from typing import TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

from fivegate.gates.versions import Unconvertible
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, pointer

T = TypeVar("T")

_LEAP_SECOND = re.compile(r"((?:\d{4}-\d\d-\d\d[Tt])?\d\d:\d\d):60(?:\.\d+)?([Zz]|[+-]\d\d:\d\d)")
_NOT_A_TIME = ("datetime_parsing", "datetime_from_date_parsing", "time_parsing")


def as_model(model: TypeAdapter[T], payload: Json) -> T:
    """Raises `Unconvertible`, however the model fails, so that the record can be set aside."""
    try:
        return _validated(model, payload)
    except ValidationError as error:
        misfits = (f"{pointer(each['loc']) or '/'} ({each['type']})" for each in error.errors()[:5])
        raise Unconvertible(f"the model does not take {', '.join(misfits)}") from None
    except Exception as error:
        # Pydantic wraps only a validator's ValueError and AssertionError.
        raise Unconvertible(f"the model raises {type(error).__name__}") from None


def _validated(model: TypeAdapter[T], payload: Json) -> T:
    """JSON Schema's times have leap seconds and Python's do not, so one is read as the instant before it."""
    text = orjson.dumps(payload)
    try:
        return model.validate_json(text)
    except ValidationError as error:
        leaps = [
            ((0, *each["loc"]), leap)
            for each in error.errors()
            if each["type"] in _NOT_A_TIME and (leap := _LEAP_SECOND.fullmatch(str(each["input"])))
        ]
        if not leaps:
            raise
    # A copy, in a list so that the payload itself can be replaced.
    held = [orjson.loads(text)]
    for place, leap in leaps:
        _replace(held, place, leap[0], f"{leap[1]}:59.999999{leap[2]}")
    return model.validate_json(orjson.dumps(held[0]))


def _replace(node: Json, place: Place, old: str, new: str) -> None:
    """Pydantic's places also name the branches of unions, which are no steps in the payload."""
    for index, step in enumerate(place):
        try:
            child = node[step]
        except (LookupError, TypeError):
            continue
        if child == old:
            node[step] = new
        elif isinstance(child, dict | list):
            _replace(child, place[index + 1 :], old, new)
