"""Times of day: on either clock, in figures or in words."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import time
from functools import cache
from typing import Any

import regex

from fivegate.gates.evidence.folding import EDGE, WORD_START, any_of, keyword, pattern
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, language, or_none
from fivegate.gates.evidence.locales.number_words import number_words, squeezed
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.text import Text

_VALUE = pattern(r"(?:\d{4}-\d\d-\d\d[Tt ])?(\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?(?:[Zz]|[+-]\d\d:\d\d)?")
_HALVES = {"am": (0, 12), "pm": (12, 24)}
_FRACTIONS = {"half": 30, "quarter": 15}
# Korean joins "at", "from", "until" and "about" to the time.
_WORD_END = rf"(?:{EDGE}|(?=에|부터|까지|쯤|반))"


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
        parts = {word: hours for word, hours in leading.items() if word not in _HALVES}
        if is_english:
            following |= {f"in the {word}": hours for word, hours in parts.items()}
        during = {
            f"{it} {word}": parts[word] for it in supplement.DURING.get(spoken.code, ()) for word in parts
        }
        self._during = {*map(squeezed, during.keys() - following)}
        following |= during
        following |= _HALVES | {f"{half[0]}.m": hours for half, hours in _HALVES.items()}
        moments = {word: hours for word, hours in leading.items() if hours[0] == hours[1]}
        # Where the pattern has the period first, as in 午後4時.
        is_first = any(spoken.locale.datetime_skeletons[it].pattern[0] in "aB" for it in ("hm", "Bhm"))
        leading = {it: hours for it, hours in leading.items() if it not in _HALVES and it not in moments}
        leading |= following if is_first else {}
        self._periods = {squeezed(word): hours for word, hours in (leading | following | moments).items()}
        # In "20일 저녁 7시", the evening is that of the hour after it.
        following = {it: hours for it, hours in following.items() if it.isascii() or words.is_spaced}
        before, after = (
            {keyword(word): minutes for word, minutes in table.get(spoken.code, {}).items()}
            for table in (supplement.BEFORE_THE_HOUR, supplement.AFTER_THE_HOUR)
        )
        self._shifts = {squeezed(word): minutes for word, minutes in (before | after).items()}
        self._pattern = _pattern(spoken, leading, following, moments, (before, after))
        # With accents, since "as 8 horas" is a length of time.
        self._clock, self._at = (
            pattern(rf"(?i)(?<=(?<!\d ){EDGE}{any_of(table.get(spoken.code, ()))} ?)")
            for table in (supplement.CLOCK, supplement.AT)
        )

    def scan(self, text: Text) -> Iterator[Mention]:
        position, written = 0, text.laid_out.text
        while match := self._pattern.search(text.lower, position):
            is_range = match["way"] in ("to", "till", "before", "after") and match["by"] not in _FRACTIONS
            if (
                is_range
                and " min" not in match[0]
                and (match["minute"] or self._number(match["by"]) not in (20, 25))
            ):
                # "10 to 4 pm" is as likely two times as one.
                position = match.end("way")
                continue
            position = match.end()
            is_marked = bool(match["colon"] or match["oclock"] or match["way"])
            period = self._period(match, written, is_marked=is_marked)
            if period or is_marked or self._is_led(match, written):
                yield Mention(*match.span(), frozenset(self._read(match, period)))

    def _period(self, match: "regex.Match[str]", written: str, *, is_marked: bool) -> str | None:
        if not (period := match["period"]):
            return match["moment"]
        # In German, "2 am Montag" is no time.
        if period == "am" and not self._is_english and written.startswith(" a", match.start("period") - 1):
            return None
        is_time = is_marked or match["unit"] or match["shift"]
        return period if is_time or squeezed(period) not in self._during else None

    def _is_led(self, match: "regex.Match[str]", written: str) -> bool:
        """As in "kl. 15" and "om 15 uur". A lower hour may be either side of noon, or a length of time."""
        start, hour = match.start(), match["hour"]
        if not hour or not (hour.startswith("0") or 12 < self._number(hour) < 24):
            return False
        return bool(self._clock.match(written, start) or (match["unit"] and self._at.match(written, start)))

    def _read(self, match: "regex.Match[str]", period: str | None) -> set[time]:
        hours = self._periods[squeezed(period)] if period else None
        written = match["hour"] or str(hours and hours[0])
        hour, minute = self._number(written), self._number(match["minute"] or "0")
        # "Las tres y diez" is 3:10, unless it follows "entre".
        if match["joined"] and minute <= 12:
            return set()
        minute += sum(self._shifts[squeezed(each)] for each in match.captures("shift"))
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
            or match["shift"]
            or "clock" in match[0]
            or (self._has_12_hours and written[0] != "0" and (hour < 10 or match["oclock"]))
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
    spoken: Language,
    leading: Iterable[str],
    following: Iterable[str],
    moments: Iterable[str],
    shifts: tuple[Iterable[str], Iterable[str]],
) -> "regex.Pattern[str]":
    words = number_words(spoken)
    zero, hours, minutes, tens = (
        any_of(word for word, n in words.counts.items() if n in among)
        for among in (range(1), range(1, 25), range(1, 60), range(10, 60))
    )
    shift_before, shift_after = (f"(?P<shift>{any_of(each)})" for each in shifts)
    # Such as "Uhr". An h alone is as often a length of time.
    marks = regex.findall(r"[^\sHah']+(?:h\w+)?", spoken.locale.datetime_skeletons["H"].pattern)
    mark = any_of(map(keyword, [*marks, *supplement.OCLOCK.get(spoken.code, ())]))
    oclock = rf"(?P<oclock> ?(?:o['\" ]? ?clock|{mark}){_WORD_END})"
    if not words.is_spaced:
        # 1時間 is an hour long, and 一点五万 is a number.
        oclock += rf"(?![間间]|(?!{tens}|{zero}{minutes}|{minutes}[分刻]){words.count_pattern})"
    unit = rf"(?P<unit> ?{any_of(spoken.hours if spoken.code in supplement.AT else ())}{EDGE})"
    period = rf"[ \u00a0]?(?P<period>{any_of(following)}){EDGE}(?:(?<=\.m)\.)?"
    relative = (
        rf"(?:a )?(?P<by>half|quarter|{minutes}|[1-5]?\d)(?: min(?:ute)?s?)? "
        r"(?P<way>past|after|to|till|before) "
    )
    hour = rf"(?:(?<![\d$£€#]|\d[.,:/])(?P<hour>[0-2]?\d)(?!\d)|{EDGE}(?P<hour>{hours}){EDGE})"
    joined = any_of([] if spoken.code == "en" else [spoken.conjunction])
    spoken_minute = rf"(?:(?P<joined>{joined}) |(?:oh?|{zero}) )?(?P<minute>{minutes}){EDGE}(?={period})"
    after_hour = [
        r"(?P<colon>:)(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.\d+)?)?(?![:\d]|[ap](?!\.?\w))",
        r"\.(?P<minute>[0-5]\d)(?![.,]?\d)",
        r"(?P<oclock>h)(?P<minute>[0-5]\d)(?!\d)",
        rf"[ -]{spoken_minute}",
    ]
    after_unit = [
        rf" ?{zero}?(?P<minute>[0-5]?\d|{minutes}) ?[分분]",
        rf"(?<=\p{{Han}}){zero}?(?P<minute>{minutes})(?!刻)",
        r"(?<=\p{Latin}) (?P<minute>[0-5]\d)(?![\d.,:]\d?\d)",
        f" {spoken_minute}",
    ]
    clock = rf"{hour}(?:{'|'.join(after_hour)})?(?:(?:{oclock}|{unit})(?:{'|'.join(after_unit)})?)?"
    clock = rf"(?:{shift_before} )?{clock}(?: ?{shift_after}{_WORD_END})?(?:{period})?"
    at = any_of(["at", *supplement.CLOCK.get(spoken.code, ())])
    before = rf"(?:(?P<period>{any_of(leading)}) ?(?:{at} )?)?(?:{relative})?"
    return pattern(rf"{WORD_START}{before}(?:{clock}|{EDGE}(?P<moment>{any_of(moments)}){EDGE})")


def _periods(spoken: Language, context: str) -> dict[str, tuple[int, int]]:
    """Each word for a part of the day, with the hours at which it begins and ends."""
    hours = dict(_HALVES)
    for name, (rule, *_) in spoken.locale.day_period_rules.get(None, {}).items():
        hours[name] = (
            rule.get("from", rule.get("at", 0)) // 3600,
            rule.get("before", rule.get("at", 0)) // 3600,
        )
    names = spoken.locale.day_periods[context]
    found: dict[str, tuple[int, int]] = {}
    for width in ("abbreviated", "wide"):
        for name in sorted(names[width].keys() & hours, key=lambda name: (name in _HALVES, hours[name])):
            word, (first, end) = keyword(names[width][name]).rstrip("."), hours[name]
            # One word can name two parts in a row: "du matin" is the night's end and the morning.
            began, ended = found.get(word, (first, first))
            found[word] = began if ended == first else first, end
    return found


def _distance(hour: int, first: int, end: int) -> int:
    if (hour - first) % 24 < (end - first) % 24:
        return 0
    return min((first - hour) % 24, (hour - end) % 24 + 1)


@cache
def _times(own: Language | None) -> _Times:
    return _Times(own)
