"""Dates: in figures, spelt out, in the Persian calendar, and relative to when the source was written."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from typing import Any

import jdatetime
import regex

from fivegate.gates.evidence.folding import (
    EDGE,
    LETTER,
    WORD_START,
    any_of,
    as_laid_out,
    keyword,
    lowered,
    pattern,
)
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, language, or_none
from fivegate.gates.evidence.locales.number_words import NumberWords, number_words, squeezed
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.text import Text

_FIRST_YEAR = 1600
_JALALI_YEARS, _BUDDHIST_YEARS = range(1200, 1500), range(2400, 2700)
# A date with no year is in the year of writing, unless it lies just across New Year.
_SOON, _LATELY = timedelta(days=120), timedelta(days=45)
_UNDATED = "needs the source's 'written_at'"

_START, _END = r"(?<![\d#]|\d[.,:/])", r"(?!\d|[.,:/]\d|%)"
_FIGURES = pattern(
    rf"""(?x){_START}(?<!\d-)(?:
        (?P<a>\d{{1,4}}) (?P<sep>[-/.\\]|\.\ |\ [-/]\ ) (?P<b>\d\d?) (?P=sep) (?P<c>\d{{4}}|\d\d?)
        (?!\d|(?P=sep)\d(?!\d?:))
      | (?P<a>\d\d?) \  (?P<b>\d\d?) \  (?P<c>(?:19|20)\d\d) {_END}
      | (?P<a>(?:19|20)\d\d) \  (?P<b>\d\d) \  (?P<c>\d\d) {_END}
      | (?<!\w)(?P<a>20\d\d) (?P<b>[01]\d) (?P<c>[0-3]\d) (?!\w) {_END}
    )"""
)


class DateReader(Scanner):
    def __init__(self, languages: Sequence[Language]) -> None:
        self._languages = or_none(languages)

    def wanted(self, value: Any) -> date | None:
        """Also from a date-time, as it is where that is written."""
        with suppress(ValueError):
            return date.fromisoformat(value[:10])
        return None

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [_dates(each).scan(text) for each in self._languages]


def whole_date(text: str) -> dict[str, date]:
    """The Gregorian date that a whole text is, by the order of its figures: "dMy", "Mdy" or both."""
    return _dates(None).whole(lowered(as_laid_out(text).text))


def has_short_year(text: str) -> bool:
    return _dates(None).has_short_year(lowered(as_laid_out(text).text))


class _Dates:
    """English is read under every locale, where that has no use for the same word."""

    def __init__(self, own: Language | None) -> None:
        english = language("en-GB")
        spoken = own or english
        self._orders = [own.date_order] if own else ["dMy", "Mdy"]
        self._is_jalali, self._is_buddhist = spoken.code in ("fa", "ps"), spoken.code == "th"
        self._months = english.months | language("en").months | spoken.months
        jalali = jdatetime.date.j_months_fa + jdatetime.date.j_months_en if self._is_jalali else []
        self._jalali = {keyword(name): index % 12 + 1 for index, name in enumerate(jalali)}
        self._days = number_words(spoken).values
        self._other_months, self._other_years = spoken.relative("month"), spoken.relative("year")
        self._spelt = _spelt_pattern(spoken, [*self._months, *self._jalali])
        self._counted = [*_counted_patterns(spoken)]
        extra = supplement.RELATIVE_DAYS.get(spoken.code, {})
        days = spoken.relative("day") | {keyword(word): offset for word, offset in extra.items()}
        self._offsets = {squeezed(word): offset for word, offset in days.items()}
        shifted = rf"(?:days?|weeks?|months?) (?:after|before|from) |{any_of(supplement.MORNING_AFTER)} "
        self._relative = pattern(rf"{WORD_START}(?P<shifted>{shifted})??(?P<word>{any_of(days)}){EDGE}")

    def scan(self, text: Text) -> Iterator[Mention]:
        lower, today = text.lower, text.written_on
        for match in _FIGURES.finditer(lower):
            if readings := self.figures(match, self._orders):
                yield Mention(*match.span(), frozenset(readings))
        for match in self._spelt.finditer(lower):
            # In French, "dix-sept" is no day in September.
            if match["month"] in self._days and not (match["day"] or "").isdigit():
                continue
            needs_today = match["day"] and not (match["year"] or match["unread"] or today)
            yield Mention(
                *match.span(), frozenset(self._read(match, today)), doubt=_UNDATED if needs_today else ""
            )
        for match in self._relative.finditer(lower):
            if not match["shifted"]:
                yield _from_today(match, today, self._offsets[squeezed(match["word"])])
        for form, sign in self._counted:
            for match in form.finditer(lower):
                yield _from_today(match, today, sign * self._number(match[1] or match[2]))

    def whole(self, lower: str) -> dict[str, date]:
        if (match := _FIGURES.fullmatch(lower)) and len(match["a"]) <= 2:
            a, b, year = int(match["a"]), int(match["b"]), match["c"]
            found = {"dMy": self._date(year, b, a), "Mdy": self._date(year, a, b)}
        else:
            spelt = None if match else self._spelt.fullmatch(lower)
            dates = self.figures(match, ()) if match else self._read(spelt, None) if spelt else set()
            found = dict.fromkeys(self._orders, dates)
        return {order: each for order, dates in found.items() for each in dates}

    def has_short_year(self, lower: str) -> bool:
        if match := _FIGURES.fullmatch(lower):
            return len(match["a"]) < 4 and len(match["c"]) < 4
        match = self._spelt.fullmatch(lower)
        return bool(match and len(match["year"] or "") == 2)

    def figures(self, match: "regex.Match[str]", orders: Sequence[str]) -> set[date]:
        a, b, c = match["a"], match["b"], match["c"]
        if len(a) == 4:
            return self._date(a, int(b), int(c)) if len(c) < 4 else set()
        if len(a) == 2 and len(c) <= 2 and "yMd" in orders:
            return self._date(a, int(b), int(c))
        if len(a) > 2 or len(c) == 1 or (len(c) == 2 and match["sep"] == ". "):
            return set()
        read = {"dMy": self._date(c, int(b), int(a)), "Mdy": self._date(c, int(a), int(b))}
        # One that the locale cannot read may still have only one meaning.
        ours = {each for order in orders for each in read.get(order, ())}
        return ours or read["dMy"] | read["Mdy"]

    def _read(self, match: "regex.Match[str]", today: date | None) -> set[date]:
        if not match["day"] or match["unread"]:
            return set()
        day, name = self._number(match["day"]), match["month"]
        is_jalali = name in self._jalali and name not in self._months
        months = self._jalali if is_jalali else self._months
        month = self._number(match["number"]) if match["number"] else months.get(name or "", 0)
        if match["year"]:
            year_in_figures = "".join(str(self._number(digit)) for digit in match["year"])
            found = self._date(year_in_figures, month, day)
            is_other_calendar = name and is_jalali != (int(year_in_figures) in _JALALI_YEARS)
            return set() if is_other_calendar else found
        if today is None:
            return set()
        here = (
            jdatetime.date.fromgregorian(date=today)
            if is_jalali or (self._is_jalali and not month)
            else today
        )
        if match["other_month"]:
            year, index = divmod(
                here.year * 12 + here.month - 1 + self._other_months[match["other_month"]], 12
            )
            return self._date(str(year), index + 1, day)
        if match["other_year"]:
            return self._date(str(here.year + self._other_years[match["other_year"]]), month, day)
        last, this, following = (self._date(str(here.year + step), month, day) for step in (-1, 0, 1))
        near = {each for each in following if each - today <= _SOON} | {
            each for each in last if today - each <= _LATELY
        }
        nearest = sorted(last | this | following, key=lambda each: abs(each - today))[:1]
        return near or this | {*nearest}

    def _number(self, written: str) -> int:
        return int(written) if written.isdigit() else self._days[squeezed(written)]

    def _date(self, written_year: str, month: int, day: int) -> set[date]:
        year = int(written_year)
        with suppress(ValueError):
            if self._is_jalali and year in _JALALI_YEARS:
                return {jdatetime.date(year, month, day).togregorian()}
            if self._is_buddhist and year in _BUDDHIST_YEARS:
                year -= 543
            elif len(written_year) == 2 and not (self._is_jalali or self._is_buddhist):
                # As POSIX reads it.
                year += 2000 if year < 69 else 1900
            if year >= _FIRST_YEAR:
                return {date(year, month, day)}
        return set()


def _spelt_pattern(spoken: Language, months: list[str]) -> "regex.Pattern[str]":
    words = number_words(spoken)
    # Such as "de" in "9 de agosto de 1971".
    literals = regex.findall(r"'(\p{L}+)\.?'", spoken.locale.date_formats["long"].pattern)
    joiners = any_of([*supplement.DATE_JOINERS, *map(keyword, literals)])
    gap = rf"(?:\.?[ \u00a0]?[-/.,]?[ \u00a0]?(?:{joiners} )?)"
    endings = any_of([*words.ordinal_endings, *supplement.ORDINAL_ENDINGS])
    counts = [] if spoken.code in ("en", "de") else [word for word, n in words.counts.items() if 0 < n < 32]
    in_words = rf"{EDGE}(?P<day>{any_of([*words.ordinals, *counts])})(?:م| ?ام)?{EDGE}"
    day = rf"(?:{_START}(?P<day>[0-3]?\d)(?:{endings}{EDGE})?|{in_words})"
    month = rf"{EDGE}(?P<month>{any_of(months)}){EDGE}(?: ?ماه)?"
    other_month, other_year = (any_of(spoken.relative(field), " ") for field in ("month", "year"))
    # A year in words is not read, and must not be taken for this one.
    unread = rf"(?P<unread>{any_of(words.centuries if words.is_spaced else ())})"
    year = rf"{gap}(?:(?:سال )?(?P<year>\d{{4}}){_END}|(?P<other_year>{other_year}){EDGE}|{unread})"
    short_year = rf"(?:[-/']|,? '|(?<=(?<!{LETTER}){LETTER}{{3}}) ?)(?P<year>\d\d){_END}(?! ?[ap]\.?m)"
    perhaps_year = r" (?P<unread>\d\d)(?=[.,]?(?:[\r\n]|\Z)|[.,] )"
    forms = [
        _unspaced_form(words, other_year),
        # In "for 2 March 5th", the day is the ordinal.
        rf"{day}{gap}{month}(?:{year}|{short_year}|{perhaps_year})?(?!{gap}\d\d?(?:st|nd|rd|th))",
        rf"{month}\.?[-/ \u00a0]?(?:the )?{day}(?!\d|[.:]\d\d(?!\d))(?:{year}|[-/](?P<year>\d\d){_END})?",
        rf"{_START}(?P<year>\d{{4}}){gap}{month}{gap}{day}{_END}(?!{year})",
        rf"{_START}(?P<year>\d{{4}})[-/](?P<day>\d\d?)[-/]{month}",
        rf"{day}{gap}(?P<other_month>{other_month}){EDGE}",
        # No date, and yet its year is no number.
        rf"{month}{gap}(?P<year>(?:1[3-9]|20)\d\d){_END}",
    ]
    return pattern(rf"{WORD_START}(?:{'|'.join(forms)})")


def _unspaced_form(words: NumberWords, other_year: str) -> str:
    """As in 2027年3月5日, 二〇二七年三月五日 and 来年3月5日."""
    counts = {word: n for word, n in words.counts.items() if pattern(r"\p{scx=Han}+").fullmatch(word)}
    digit, number = (any_of(word for word, n in counts.items() if n < most) for most in (10, 32))
    # The year of an era, or any other word for a year, leaves the date in doubt.
    other = r"(?:\d{0,3}|\p{Hangul}{1,2})[年년]|지난해"
    year = rf"(?P<year>\d{{4}}|{digit}{{4}}) ?[年년]|(?P<other_year>{other_year})|(?P<unread>{other})"
    month, day = (rf"(?P<{name}>\d\d?|{number})" for name in ("number", "day"))
    begins = r"(?=[\p{scx=Han}\p{Hangul}]|\d{1,4}+ ?[年년月월])"
    return rf"{begins}(?:(?:{year})[ の的]?)?(?<!\d){month} ?[月월] ?{day} ?[日일号號]"


def _counted_patterns(spoken: Language) -> Iterator[tuple["regex.Pattern[str]", int]]:
    """Such as "in 3 days", each with its direction."""
    count = rf"(?:{_START}(\d{{1,3}})|({number_words(spoken).count_pattern}))"
    for tense, direction in (("future", 1), ("past", -1)):
        for form in sorted({*map(keyword, spoken.data("date_fields")["day"][tense].values())}):
            if "{0}" in form:
                yield pattern(EDGE + count.join(map(regex.escape, form.split("{0}"))) + EDGE), direction


def _from_today(match: "regex.Match[str]", today: date | None, days: int) -> Mention:
    if today is None:
        return Mention(*match.span(), doubt=_UNDATED)
    return Mention(*match.span(), frozenset({today + timedelta(days)}))


@cache
def _dates(own: Language | None) -> _Dates:
    return _Dates(own)
