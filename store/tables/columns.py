"""A cell, as text or as a database driver's value, turned into its column's declared type."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal, InvalidOperation
from uuid import UUID

import orjson

from fivegate.gates.structure import strict_json
from fivegate.schemas.settings.tables import ColumnType
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json, format_time, parse_time

# Not 1.000, which is a thousand in much of the world.
_INTEGER = re.compile(r"[+-]?\d+(\.00?|(\.\d+)?[eE][+-]?\d+)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_ZONE = re.compile(r" (?:UTC|GMT|([+-][\d:]+))$")
_BOUNDS = strict_json.Bounds(depth=64)
_PLAIN_SQL_ARRAY = re.compile(r'\{[^{}"\\:]*\}')
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


class Misfit(Exception):
    """Why a cell is not of its column's type. The message never holds the cell."""


def read_cell(name: str, declared: ColumnType, cell: object) -> Json:
    """A `json` cell is text."""
    try:
        if cell is None or cell == "":
            if declared.endswith("?"):
                return None
            if cell is None or declared not in ("string", "list"):
                raise Misfit(f"is empty, which only '{declared}?' allows")
        return _READERS[declared.removesuffix("?")](cell)
    except Misfit as misfit:
        raise Misfit(f"column '{name}' {misfit}") from None


def _string(cell: object) -> str:
    if isinstance(cell, str):
        if "\0" in cell:
            raise Misfit("holds a NUL character")
        return cell
    if isinstance(cell, UUID) or type(cell) is int:
        return str(cell)
    if isinstance(cell, Decimal) and cell.is_finite():
        return format(cell, "f")
    raise Misfit(f"must be a string, not {type(cell).__name__}")


def _integer(cell: object) -> int:
    exact = _exact(cell, _INTEGER)
    if exact is None or exact != exact.to_integral_value():
        raise Misfit("must be an integer, such as 1000")
    if isinstance(cell, str) and int(exact.as_tuple().exponent) > 0:
        raise Misfit("has an exponent that hides digits, perhaps rounded by a spreadsheet; write them out")
    if not -MAX_SAFE_INTEGER <= exact <= MAX_SAFE_INTEGER:
        raise Misfit("is an integer past ±(2^53 − 1); declare it as a string")
    return int(exact)


def _number(cell: object) -> float:
    exact = _exact(cell, _NUMBER)
    if exact is None or not math.isfinite(rounded := float(exact)):
        raise Misfit("must be a finite number, such as 1234.5")
    if rounded.is_integer() and exact not in (Decimal(rounded), Decimal(repr(rounded))):
        raise Misfit("has more digits than a number can keep; declare it as a string")
    return rounded


def _exact(cell: object, spelling: re.Pattern[str]) -> Decimal | None:
    """The finite amount that a cell holds, if it holds one."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float | Decimal):
        return None
    if isinstance(cell, str) and not spelling.fullmatch(cell):
        return None
    try:
        exact = Decimal(cell)
    except InvalidOperation:
        return None
    return exact if exact.is_finite() else None


def _boolean(cell: object) -> bool:
    if isinstance(cell, str | int) and (word := str(cell).lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    raise Misfit("must be true or false")


def _timestamp(cell: object) -> str:
    try:
        if isinstance(cell, datetime) and cell.tzinfo is not None:
            return format_time(cell)
        return format_time(parse_time(_ZONE.sub(_plain_zone, cell) if isinstance(cell, str) else cell))
    except OverflowError:
        raise Misfit("is not a time that exists") from None
    except ValueError as error:
        raise Misfit(str(error)) from None


def _plain_zone(match: re.Match[str]) -> str:
    return match[1] or "Z"


def _date(cell: object) -> str:
    if type(cell) is date:
        return cell.isoformat()
    if not (isinstance(cell, str) and _DATE.fullmatch(cell)):
        raise Misfit("must be a date, such as 2026-01-31")
    try:
        return date.fromisoformat(cell).isoformat()
    except ValueError:
        raise Misfit("is not a date that exists") from None


def _list(cell: object) -> list[str]:
    items = _split(cell.strip()) if isinstance(cell, str) else cell
    if not isinstance(items, list):
        raise Misfit(f"must be a list, not {type(cell).__name__}")
    try:
        return [_string(item) for item in items]
    except Misfit as misfit:
        raise Misfit(f"has an item that {misfit}") from None


def _split(text: str) -> object:
    if text.startswith("["):
        try:
            return orjson.loads(text)
        except orjson.JSONDecodeError:
            raise Misfit('starts with [ but is not a JSON array, such as ["a", "b"]') from None
    if text.startswith("{"):
        # PostgreSQL's arrays of enums and of other users' types arrive as text.
        if not _PLAIN_SQL_ARRAY.fullmatch(text):
            raise Misfit("starts with { but is not a plain SQL array; use text[] or a JSON array")
        return [None if item == "NULL" else item for item in _between_commas(text[1:-1])]
    return _between_commas(text)


def _between_commas(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]


def _json(cell: object) -> Json:
    try:
        return plain_json(strict_json.parse(cell if isinstance(cell, str) else _string(cell)))
    except strict_json.Flaw as flaw:
        raise Misfit(f"is not JSON with one reading ({flaw.code})") from None


def plain_json(parsed: Json) -> Json:
    """From what the strict parser gives, in which fractions are exact."""
    try:
        return strict_json.checked(parsed, _BOUNDS)
    except strict_json.Flaw as flaw:
        raise Misfit(
            f"holds a value that is not read alike by all, at {flaw.path or '/'} ({flaw.code})"
        ) from None


_READERS: dict[str, Callable[[object], Json]] = {
    "string": _string,
    "integer": _integer,
    "number": _number,
    "boolean": _boolean,
    "timestamp": _timestamp,
    "date": _date,
    "list": _list,
    "json": _json,
}
