"""JSON with no second reading: what two parsers could read differently is refused."""

import json
import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import chain

import jiter
import orjson
from msgspec import Struct

from fivegate.schemas.values import MAX_SAFE_INTEGER, Json, JsonObject, pointer

_BACKSLASH = ord("\\")
_ESCAPED_HALF = re.compile(rb"\\u[dD][89a-fA-F]")
_NOT_FINITE = Decimal("Infinity")
_ONLY_PLAIN = orjson.OPT_STRICT_INTEGER | orjson.OPT_PASSTHROUGH_SUBCLASS


class Flaw(Exception):
    """Why the structure gate stops a record: a reason code, a message and a place."""

    def __init__(self, code: str, message: str, path: str = "") -> None:
        super().__init__(code)
        self.code, self.message, self.path = code, message, path


class Halves(Flaw):
    """The only fault of a text is that it escapes halves of surrogate pairs, as a stream's chunks may."""


class Document(Struct, frozen=True):
    """Parsed JSON in which fractions are still exact, as `Decimal`.

    A document with a flaw must not pass. It is still readable, so that the envelope and the
    provider's terminal state can be judged first.
    """

    value: Json
    flaw: Flaw | None = None


@dataclass(frozen=True, slots=True)
class Bounds:
    depth: int
    string: int = sys.maxsize
    array: int = sys.maxsize


class _RepeatedKey(JsonObject):
    key: str


class _NotJson(float):
    """NaN or Infinity, written as a bare word."""


def read(data: str | bytes) -> Document:
    """Parse one JSON text. Raises `Flaw` if nothing in it can be read."""
    if isinstance(data, str):
        data = data.encode(errors="surrogatepass")
    try:
        return Document(_strictly(data))
    except ValueError as error:
        flaw = _name_flaw(str(error), data)
    if flaw.code == "invalid_unicode":
        with suppress(ValueError):
            _strictly(_ESCAPED_HALF.sub(rb"\\uee", data))
            flaw = Halves(flaw.code, flaw.message)
    try:
        text = data.decode(errors="surrogatepass")
        value = json.loads(
            text,
            object_pairs_hook=_mark_repeats,
            parse_int=_integer,
            parse_float=_fraction,
            parse_constant=_NotJson,
        )
    except (ValueError, RecursionError):
        raise flaw from None
    return Document(value, flaw)


def parse(data: str | bytes) -> Json:
    """The value of a `Document`. Raises its flaw too."""
    document = read(data)
    if document.flaw:
        raise document.flaw
    return document.value


def checked(value: Json, bounds: Bounds) -> Json:
    """Return part of a `Document` as plain JSON, with floats, or raise its first `Flaw`."""
    return value if _written_if_fine(value, bounds) else _check(value, bounds, [])


def checked_and_written(value: Json, bounds: Bounds) -> tuple[Json, bytes]:
    """What `checked` returns, and its JSON."""
    if data := _written_if_fine(value, bounds):
        return value, data
    value = _check(value, bounds, [])
    return value, orjson.dumps(value)


def _strictly(data: bytes) -> Json:
    return jiter.from_json(
        data, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal", cache_mode="keys"
    )


def _written_if_fine(value: Json, bounds: Bounds) -> bytes | None:
    """Clear most values without a walk in Python: orjson refuses to write what needs a closer look."""
    try:
        data = orjson.dumps(value, option=_ONLY_PLAIN)
    except TypeError:
        return None
    is_fine = (
        len(data) <= bounds.string
        and (len(data) <= 2 * bounds.array or data.count(b",") < bounds.array)
        and (
            len(data) - len(data.replace(b"{", b"").replace(b"[", b"")) <= bounds.depth
            or _is_within(value, bounds.depth)
        )
        and (_BACKSLASH not in data or b"\\u0000" not in data)
    )
    return data if is_fine else None


def _is_within(value: Json, depth: int) -> bool:
    level: list[Json] = [[value]]
    for _ in range(depth + 1):
        members = chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [each for each in members if isinstance(each, (dict, list))]):
            return True
    return False


def _check(value: Json, bounds: Bounds, path: list[str | int]) -> Json:
    if isinstance(value, str):
        return _check_string(value, bounds, path)
    if isinstance(value, _NotJson):
        raise Flaw("invalid_json", "not valid JSON: NaN and Infinity are not numbers", pointer(path))
    if isinstance(value, Decimal | float):
        return _check_fraction(Decimal(value), path)
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        raise Flaw(
            "number_out_of_range", "an integer past ±(2^53 − 1) is not read alike by all", pointer(path)
        )
    if not isinstance(value, dict | list):
        return value

    if len(path) >= bounds.depth:
        raise Flaw("limit_exceeded", f"nested more than {bounds.depth} levels deep", pointer(path))
    if isinstance(value, _RepeatedKey):
        key = _check_string(value.key, bounds, path)
        raise Flaw("duplicate_key", f"the key '{key}' appears twice", pointer([*path, key]))
    if isinstance(value, dict):
        return {
            _check_string(key, bounds, path): _check(item, bounds, [*path, key])
            for key, item in value.items()
        }
    if len(value) > bounds.array:
        raise Flaw("limit_exceeded", f"an array has more than {bounds.array} items", pointer(path))
    return [_check(item, bounds, [*path, index]) for index, item in enumerate(value)]


def _check_string(text: str, bounds: Bounds, path: list[str | int]) -> str:
    if len(text) > bounds.string:
        raise Flaw("limit_exceeded", f"a string has more than {bounds.string} characters", pointer(path))
    if "\0" in text:
        raise Flaw("invalid_unicode", "a string holds a NUL character", pointer(path))
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Flaw("invalid_unicode", "a string holds half of a surrogate pair", pointer(path)) from None
    return text


def _check_fraction(exact: Decimal, path: list[str | int]) -> float:
    rounded = float(exact)
    if not math.isfinite(rounded):
        raise Flaw("number_out_of_range", "a number is too large to be finite", pointer(path))
    if rounded.is_integer() and Decimal(repr(rounded)) != exact:
        raise Flaw("number_out_of_range", f"a number would be rounded to {rounded!r}", pointer(path))
    return rounded


def _name_flaw(complaint: str, data: bytes) -> Flaw:
    if complaint.startswith("Detected duplicate key"):
        return Flaw("duplicate_key", complaint.removeprefix("Detected "))
    if complaint.startswith("recursion limit"):
        return Flaw("limit_exceeded", "nested too deeply to be read")
    if complaint.startswith(("number out of range", "Internal error")):
        return Flaw("number_out_of_range", "a number is too long to be read")
    if complaint.startswith(("invalid unicode", "lone leading surrogate", "unexpected end of hex escape")):
        return Flaw("invalid_unicode", f"not valid Unicode: {complaint}")
    if b"\0" in data:
        return Flaw("invalid_unicode", "holds a NUL character")
    return Flaw("invalid_json", f"not valid JSON: {complaint}")


def _mark_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            repeated = _RepeatedKey(pairs)
            repeated.key = key
            return repeated
        found[key] = value
    return found


def _integer(digits: str) -> int | Decimal:
    # Converting a long integer takes quadratic time, and it is out of range anyway.
    return int(digits) if len(digits) < 400 else _NOT_FINITE


def _fraction(digits: str) -> Decimal:
    try:
        return Decimal(digits)
    except InvalidOperation:
        return _NOT_FINITE
