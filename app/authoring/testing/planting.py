"""Wrong values of the kinds that models write: invented, scaled, and cut from a longer one."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal

from fivegate.gates.common.claims import ClaimField
from fivegate.schemas.values import Json

_DATE, _TIME = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"(\d\d?):\d\d")
_DECIMAL = re.compile(r"-?\d{1,15}(\.\d+)?")


def wrong_values(value: Json, field: ClaimField) -> Iterator[tuple[str, Json]]:
    kind = field.terms.read_as or field.value.format
    if type(value) in (int, float) or (kind in ("number", "percent") and _DECIMAL.fullmatch(str(value))):
        for name, number in _numbers(Decimal(str(value))):
            yield name, type(value)(number)
    elif not isinstance(value, str) or field.value.choices:
        return
    elif kind in ("date", "date-time") and _DATE.match(value):
        yield "invented", f"{date.fromisoformat(value[:10]) - timedelta(days=397)}{value[10:]}"
    elif kind == "time" and (match := _TIME.match(value)):
        yield "twelve hours off", f"{(int(match[1]) + 12) % 24:02}{value[match.end(1) :]}"
    elif kind == "currency":
        yield "invented", "NOK" if value.upper() != "NOK" else "NZD"
    else:
        yield (
            "invented",
            f"{value[:-2]}{'zq' if value[-2:].isalpha() else '97' if value[-2:] != '97' else '79'}",
        )
        if value[-2:].isalnum() and value[-2:].isascii() and len(value) > 1:
            yield "cut", value[:-1]


def _numbers(number: Decimal) -> Iterator[tuple[str, Decimal]]:
    yield "invented", number + 7919
    if number:
        yield "scaled", number * 1000
    if abs(number) >= 100 and (cut := Decimal(f"{abs(number):f}"[1:])) >= 10:
        yield "cut", cut
