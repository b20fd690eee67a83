"""A number in digits, by the separators of a format or a locale."""

import re
from collections.abc import Sequence
from decimal import Context, Decimal

from fivegate.gates.evidence.locales.language import Language
from fivegate.schemas.contracts.contract import DEFAULT_FORMATS, NumberFormat

_MAX_CHARACTERS = 40
# Rounds no number that can be read. Python's default keeps 28 digits, and a program may have changed that.
EXACT = Context(prec=200)
_THOUSANDS, _LAKHS = r"[1-9]\d{0,2}(?:_\d{3})+", r"[1-9]\d?(?:_\d\d)*_\d{3}"
_SPACES = " \u00a0"


def _format(groups: str, decimal: str, grouping: str = _THOUSANDS) -> re.Pattern[str]:
    grouped = grouping.replace("_", f"[{groups}]")
    return re.compile(rf"(0|[1-9]\d*|{grouped})(?:[{decimal}](\d+))?")


FORMATS: dict[NumberFormat, re.Pattern[str]] = {
    "1,250.00": _format(",", "."),
    "1.250,00": _format(".", ","),
    "1 250,00": _format(_SPACES, ","),
    "1 250.00": _format(_SPACES, "."),
    "1'250.00": _format("'", "."),
    "1,250/00": _format(",٬،", "/"),
    "1,25,000.00": _format(",", ".", _LAKHS),
}
# Persian's own separators each have one meaning, so no contract needs to name them.
_PERSIAN = _format(",٬،", ".٫")


class Figures:
    """`run` matches digits with all that joins them, so that no part of a number is seen alone."""

    def __init__(self, formats: Sequence[NumberFormat] | None, own: Language | None = None) -> None:
        if formats or own is None:
            self._formats = [FORMATS[name] for name in formats or DEFAULT_FORMATS]
            spaces = any(" " in name for name in formats or DEFAULT_FORMATS)
            unless = ""
        else:
            groups, decimal = own.separators
            spaces = True
            # With a decimal comma, spaces or dots may group. Elsewhere, "2 125.00" is two columns.
            unless = "" if decimal == "," or groups == " " else r"(?!\.\d)"
            has_lakhs = own.locale.decimal_formats[None].grouping == (3, 2)
            self._formats = [_format(groups, decimal, f"{_THOUSANDS}|{_LAKHS}" if has_lakhs else _THOUSANDS)]
            self._formats += (
                [] if unless else [_format(_SPACES, decimal), _format(".", decimal)][: 1 + (decimal == ",")]
            )
        spaced = rf"[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}}(?!\d))++{unless}|" if spaces else ""
        self.run = rf"(?:{spaced}[1-9]\d{{0,2}}(?:\u00a0\d{{3}}(?!\d))+|\d+)(?:[-.,:/'`·‚⁄٫٬،⹁]\d+)*"

    def readings(self, run: str) -> set[Decimal]:
        if len(run) > _MAX_CHARACTERS:
            return set()
        formats = [*self._formats, _PERSIAN] if "٫" in run or "٬" in run or "،" in run else self._formats
        return {
            Decimal("".join(filter(str.isdigit, match[1])) + (f".{match[2]}" if match[2] else ""))
            for format in formats
            if (match := format.fullmatch(run))
        }
