"""The amounts that a text states. A number is read whole, and one that could mean two things is not read."""

import re
import unicodedata
from collections.abc import Collection
from functools import cache

from fivegate.schemas.contracts.contract import AmountTerms, NumberFormat


def _format(thousands: str, decimal: str, groups: str = r"[1-9]\d{0,2}(?:_\d{3})+") -> re.Pattern[str]:
    grouped = groups.replace("_", f"[{thousands}]")
    return re.compile(rf"(0|[1-9]\d*|{grouped})(?:[{decimal}](\d+))?")


_FORMATS: dict[NumberFormat, re.Pattern[str]] = {
    "1,250.00": _format(",", "."),
    "1.250,00": _format(".", ","),
    "1 250,00": _format(" \u00a0", ","),
    "1 250.00": _format(" \u00a0", "."),
    "1'250.00": _format("'’", "."),
    "1,250/00": _format(",٬،", "/"),
    "1,25,000.00": _format(",", ".", r"[1-9]\d?(?:_\d\d)*_\d{3}"),
}
# Persian's own separators each have one meaning, so no contract needs to name them.
_PERSIAN = _format(",٬،", ".٫")

_MAX_CHARACTERS = 40
_UNSEEN = re.compile("[\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_LOOK_ALIKES = re.compile("[\u00ad\u2004-\u200a\u202f\u205f‐‑‒–−﹣－，．％（）‘′´＇]|[^\\D0-9]")
_PLAIN = {
    **dict.fromkeys("\u00ad‐‑‒–−﹣－", "-"),
    **dict.fromkeys("\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f", "\u00a0"),
    **dict.fromkeys("‘′´＇", "'"),
    **dict(zip("，．％（）", ",.%()", strict=True)),
}

_SYMBOL = "[A-Z]{0,2}[$¢-¥₠-⃀﷼฿]"
# A currency that is not known here would hide the sign beyond it.
_ABBREVIATIONS = "[Kk]r|zł|Kč|Ft|lei|Fr|Rs|Rp|RM|TL|R|лв|руб|грн|ریال|ريال|تومان|درهم|دلار|یورو|円|元|원"
_CURRENCY = rf"(?:{_SYMBOL}|[A-Z]{{3}}|(?:{_ABBREVIATIONS})\.?)"
_GAP = "[ \u00a0]?"
_MAGNITUDE = (
    "(?i:hundred|thousand|tausend|(?:m|b|tr)illi(?:on|ard)(?:s|en|e|es)?|lakhs?|crores?|bn|mn|mio|mrd|tsd"
    "|هزار|م[یي]ل[یي]?(?:ون|ارد?)|[أا]لف)"
)
# These two are matched against the few characters before a number.
_MINUS = re.compile(rf"(?:^|[\s:=|(]|{_SYMBOL})-(?:{_CURRENCY}{_GAP})?\Z")
_DOUBT_BEFORE = re.compile(
    rf"""(?: [\w%٪‰#^]                          # P250, ٪19
           | [-—]{_GAP}(?:{_CURRENCY}{_GAP})?   # P-250, and "- 250", which may be a dash or a minus
           | (?<![^\W\d])(?<!\.)[.,٫٬]          # .50, but neither Rs.50 nor Total....50
           | \w/                                # INV/250
           | (?i:minus|منفی){_GAP}(?:{_SYMBOL})?
         )\Z""",
    re.VERBOSE,
)
_DOUBT_AFTER = re.compile(rf"\w|-|/\d|{_GAP}(?:[%٪‰]|(?:C[Rr]|{_MAGNITUDE})\b)|{_GAP}{_CURRENCY}-(?!\w)")
# Brackets mean a negative amount to an accountant, and nothing to anybody else.
_OPENS = re.compile(rf"[(<]{_GAP}(?:{_CURRENCY}{_GAP})?\Z")
_CLOSES = re.compile(rf"{_GAP}(?:{_CURRENCY}{_GAP})?[)>]")
# Spreadsheets set the sign and the currency at one edge of a cell, and the number at the other.
_FAR_SIGN = re.compile(rf"(?<!\w)[-(]{_CURRENCY}\Z")
_CONTEXT = 8
_CELL = 48


def amounts_in(text: str, terms: AmountTerms) -> set[int]:
    """In minor units."""
    if not text.isascii():
        text = _LOOK_ALIKES.sub(_plain, _UNSEEN.sub("", text))
    formats = [_FORMATS[name] for name in terms.formats]
    amounts = set()
    for run in _runs(any(" " in name for name in terms.formats)).finditer(text):
        units = _units(run[0], formats, terms.scale)
        if units is not None and (sign := _sign(text, *run.span())):
            amounts.add(sign * units)
    return amounts


@cache
def _runs(spaces_group: bool) -> re.Pattern[str]:
    """Digits with all that joins them, so that no part of a number, date or time is seen alone."""
    space = "[ \u00a0]" if spaces_group else "\u00a0"
    return re.compile(rf"(?:[1-9]\d{{0,2}}(?:{space}\d{{3}}(?!\d))+|\d+)(?:[-.,:/'’`·‚⁄٫٬،]\d+)*")


def _units(run: str, formats: Collection[re.Pattern[str]], scale: int) -> int | None:
    if len(run) > _MAX_CHARACTERS:
        return None
    if "٫" in run or "٬" in run or "،" in run:
        formats = [*formats, _PERSIAN]
    readings = {
        ("".join(filter(str.isdigit, match[1])), (match[2] or "").rstrip("0"))
        for format in formats
        if (match := format.fullmatch(run))
    }
    if len(readings) != 1:
        return None
    whole, fraction = readings.pop()
    return int(whole + fraction.ljust(scale, "0")) if len(fraction) <= scale else None


def _sign(text: str, start: int, end: int) -> int:
    """1 or -1, or 0 if what surrounds the number leaves any doubt that it is an amount, or of its sign."""
    before = max(start - _CONTEXT, 0)
    if _DOUBT_AFTER.match(text, end) or (_CLOSES.match(text, end) and _OPENS.search(text, before, start)):
        return 0
    if _MINUS.search(text, before, start):
        return -1
    left = text[max(start - _CELL, 0) : start]
    edge = len(left.rstrip(" \t\u00a0"))
    if left[edge:] not in ("", " ", "\u00a0") and _FAR_SIGN.search(left, max(edge - _CONTEXT, 0), edge):
        return 0
    return 0 if _DOUBT_BEFORE.search(text, before, start) else 1


def _plain(match: re.Match[str]) -> str:
    return _PLAIN.get(match[0]) or str(unicodedata.digit(match[0]))
