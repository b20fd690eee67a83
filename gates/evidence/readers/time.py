"""Times of day: on either clock, in figures or in words."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import time
from functools import cache
from typing import Any

import regex

from fivegate.gates.evidence.folding import EDGE, any_of, keyword, pattern
from fivegate.gates.evidence.locales.language import Language, language, or_none
from fivegate.gates.evidence.locales.number_words import number_words, squeezed
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.text import Text

_VALUE = pattern(r"(?:\d{4}-\d\d-\d\d[Tt ])?(\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?(?:[Zz]|[+-]\d\d:\d\d)?")
_HALVES = {"am": (0, 12), "pm": (12, 24)}
_FRACTIONS = {"half": 30, "quarter": 15}
_WHICH_HALF = "does not say whether it is before or after noon"


class TimeReader(Scanner):
    remedy = "it must say whether it is before or after noon"

    def __init__(self, languages: Sequence[Language]) -> None:
        self._languages = or_none(languages)

    def wanted(self, value: Any) -> tuple[int, ...] | None:
        match = _VALUE.fullmatch(value)
        return tuple(int(part) for part in match.groups() if part) if match else None

    def keys(self, reading: time) -> list[Hashable]:
        """A value with no seconds is borne out by any second of its minute."""
        return [(reading.hour, reading.minute), (reading.hour, reading.minute, reading.second)]

    def show(self, reading: time) -> str:
        return reading.isoformat("seconds" if reading.second else "minutes")

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [_times(each).scan(text) for each in self._languages]


class _Times:
    def __init__(self, own: Language | None) -> None:
        spoken = own or language("en")
        is_english, words = spoken.code == "en", number_words(spoken)
        self._values, self._is_english = words.values, is_english
        self._has_12_hours = (
            own is not None and "h" in own.locale.time_formats["short"].pattern.partition(":")[0]
        )
        following, leading = _periods(spoken, "format"), _periods(spoken, "stand-alone")
        if is_english:
            following |= {f"in the {word}": hours for word, hours in leading.items() if word not in _HALVES}
        following |= _HALVES | {f"{half[0]}.m": hours for half, hours in _HALVES.items()}
        moments = {word: hours for word, hours in leading.items() if hours[0] == hours[1]}
        # Where the pattern has the period first, as in 午後4時.
        is_first = spoken.locale.datetime_skeletons["hm"].pattern[0] in "aB"
        leading = {it: hours for it, hours in leading.items() if it not in _HALVES and it not in moments}
        leading |= following if is_first else {}
        self._periods = {squeezed(word): hours for word, hours in (leading | following | moments).items()}
        self._pattern = _pattern(spoken, leading, following, moments)

    def scan(self, text: Text) -> Iterator[Mention]:
        position = 0
        while match := self._pattern.search(text.lower, position):
            period = match["period"] or match["moment"]
            # In German, "2 am Montag" is no time.
            if period == "am" and not (self._is_english or text.laid_out.text[match.start("period")] == "A"):
                period = None
            is_range = match["way"] in ("to", "till", "before", "after") and match["by"] not in _FRACTIONS
            if (
                is_range
                and "minute" not in match[0]
                and (match["minute"] or self._number(match["by"]) not in (20, 25))
            ):
                # "10 to 4 pm" is as likely two times as one.
                position = match.end("way")
                continue
            position = match.end()
            if period or match["minute"] or match["oclock"] or match["way"]:
                yield Mention(*match.span(), frozenset(self._read(match, period)))

    def _read(self, match: "regex.Match[str]", period: str | None) -> set[time]:
        hours = self._periods[squeezed(period)] if period else None
        written = match["hour"] or str(hours and hours[0])
        hour, minute = self._number(written), 30 if match["half"] else self._number(match["minute"] or "0")
        if match["way"]:
            by = _FRACTIONS.get(match["by"]) or self._number(match["by"])
            minute += by if match["way"] in ("past", "after") else -by
        if hour > 24 or (hour == 24 and minute > 0):
            return set()
        if hours and hour <= 12:
            candidates = [
                min((hour % 12, hour % 12 + 12), key=lambda each: _distance(each + minute // 60, *hours))
            ]
        elif hour <= 12 and (
            not written.isdigit()
            or match["way"]
            or "clock" in match[0]
            or (self._has_12_hours and len(written) == 1 and hour)
        ):
            candidates = [hour % 12, hour % 12 + 12]
        else:
            candidates = [hour]
        return {
            time(*divmod((each * 60 + minute) % 1440, 60), int(match["second"] or 0)) for each in candidates
        }

    def _number(self, written: str) -> int:
        return int(written) if written.isdigit() else self._values[squeezed(written)]


def _pattern(
    spoken: Language, leading: Iterable[str], following: Iterable[str], moments: Iterable[str]
) -> "regex.Pattern[str]":
    counts = number_words(spoken).counts
    hours, minutes = (any_of(word for word, n in counts.items() if 0 < n < most) for most in (25, 60))
    # Such as "Uhr". An h alone is as often a length of time.
    units = regex.findall(r"[^\sHah']+(?:h\w+)?", spoken.locale.datetime_skeletons["H"].pattern)
    oclock = rf"(?P<oclock> ?(?:o['\" ]? ?clock|{any_of(['点', *map(keyword, units)])}){EDGE})"
    period = rf"[ \u00a0]?(?P<period>{any_of(following)}){EDGE}(?:(?<=\.m)\.)?"
    relative = (
        rf"(?:a )?(?P<by>half|quarter|{minutes}|[1-5]?\d)(?: minutes?)? (?P<way>past|after|to|till|before) "
    )
    hour = rf"(?:(?<![\d$£€#]|\d[.,:/])(?P<hour>[0-2]?\d)(?!\d)|{EDGE}(?P<hour>{hours}){EDGE})"
    after_hour = [
        r":(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d+)?)?(?![:\d])",
        rf"\.(?P<minute>[0-5]\d)(?={period}|{oclock})",
        r"(?P<oclock>h)(?P<minute>[0-5]\d)(?!\d)",
        rf"[ -](?:oh )?(?P<minute>{minutes}){EDGE}(?={period})",
    ]
    after_unit = [
        r" ?(?P<minute>[0-5]?\d) ?[分분]",
        " ?(?P<half>半|반)",
        r"(?<=uhr) (?P<minute>[0-5]\d)(?![\d.,:]\d?\d)",
    ]
    clock = rf"{hour}(?:{'|'.join(after_hour)})?(?:{oclock}(?:{'|'.join(after_unit)})?)?(?:{period})?"
    before = rf"(?:(?P<period>{any_of(leading)}) ?(?:at )?)?(?:{relative})?"
    return pattern(rf"(?=\w){EDGE}{before}(?:{clock}|{EDGE}(?P<moment>{any_of(moments)}){EDGE})")


def _periods(spoken: Language, context: str) -> dict[str, tuple[int, int]]:
    """Each word for a part of the day, with the hours at which it begins and ends."""
    hours = dict(_HALVES)
    for name, (rule, *_) in spoken.locale.day_period_rules.get(None, {}).items():
        hours[name] = (
            rule.get("from", rule.get("at", 0)) // 3600,
            rule.get("before", rule.get("at", 0)) // 3600,
        )
    names = spoken.locale.day_periods[context]
    return {
        keyword(word).rstrip("."): hours[name]
        for width in ("abbreviated", "wide")
        for name, word in sorted(names[width].items(), key=lambda item: item[0] in _HALVES)
        if name in hours
    }


def _distance(hour: int, first: int, end: int) -> int:
    if (hour - first) % 24 < (end - first) % 24:
        return 0
    return min((first - hour) % 24, (hour - end) % 24 + 1)


@cache
def _times(own: Language | None) -> _Times:
    return _Times(own)
