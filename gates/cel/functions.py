"""What fivegate adds to CEL."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from zoneinfo import ZoneInfo

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_math, ext_optional, ext_strings

from fivegate.schemas.values import MAX_SAFE_INTEGER, digest

_Type = cel.Type


def add_up(numbers: list[int | float]) -> int | float:
    """Fractions add as the decimals that they were written as, so 0.1 + 0.2 is 0.3."""
    if not all(type(number) in (int, float) for number in numbers):
        raise ValueError("sum() takes a list of numbers")
    if all(type(number) is int for number in numbers):
        total = sum(numbers)
        if abs(total) >= 2**63:
            raise ValueError("sum() overflows")
        return total
    return float(sum(Fraction(repr(number)) for number in numbers))


def _minor_units(amount: str | int | float, scale: int) -> int:
    try:
        exact = Decimal(str(amount))
    except InvalidOperation:
        raise ValueError("minorUnits() takes a decimal number") from None
    if not (exact.is_finite() and 0 <= scale <= 15 and abs(exact.adjusted()) < 30):
        raise ValueError("minorUnits() is out of range")
    units = Fraction(exact) * 10**scale
    if units.denominator != 1 or abs(units) > MAX_SAFE_INTEGER:
        raise ValueError(f"minorUnits() cannot hold this amount exactly in {scale} decimal places")
    return int(units)


def _local_date(time: datetime, zone: str) -> str:
    return time.astimezone(ZoneInfo(zone)).date().isoformat()


def _local_hour(time: datetime, zone: str) -> float:
    local = time.astimezone(ZoneInfo(zone))
    return local.hour + local.minute / 60 + (local.second + local.microsecond / 1e6) / 3600


def _function(
    name: str, body: Callable[..., object], returns: cel.Type, *signatures: list[cel.Type]
) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}_{index}", returns, parameters, impl=body)
        for index, parameters in enumerate(signatures)
    ]
    return cel.FunctionDecl(name, overloads)


FUNCTIONS = [
    _function("sum", add_up, _Type.DYN, [_Type.LIST]),
    _function(
        "minorUnits",
        _minor_units,
        _Type.INT,
        *([amount, _Type.INT] for amount in (_Type.STRING, _Type.INT, _Type.DOUBLE)),
    ),
    _function("sha256", lambda text: digest(text.encode()), _Type.STRING, [_Type.STRING]),
    _function("localDate", _local_date, _Type.STRING, [_Type.TIMESTAMP, _Type.STRING]),
    _function("localHour", _local_hour, _Type.DOUBLE, [_Type.TIMESTAMP, _Type.STRING]),
]
EXTENSIONS = [
    ext_bindings.ExtBindings(),
    ext_math.ExtMath(),
    ext_optional.ExtOptional(),
    ext_strings.ExtStrings(),
]
