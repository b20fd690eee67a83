"""What stands beside a number, and changes its sign or its size, or makes it no number at all."""

from collections.abc import Collection
from functools import cache, cached_property
from typing import NamedTuple

import regex

from fivegate.gates.evidence.folding import EDGE, LETTER, any_of, keyword, pattern
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, currency_codes, language
from fivegate.gates.evidence.locales.number_words import number_words
from fivegate.gates.evidence.locales.world import world

_GAP, _WIDE_GAP = r"[ \u00a0]?", r"[ \t\u00a0]{0,48}"
_STEM = 6
_MAGNITUDE = "stands beside a magnitude; name its language under 'locales'"
_SIGN = "stands beside what may be a sign"
_PERCENTAGE = "is a percentage; write 'as: percent'"
_PART = "is part of a longer word or number"


class Setting(NamedTuple):
    """With a doubt, the number is not there."""

    sign: int = 1
    doubt: str = ""
    # The way of writing a minus that a contract must name, under `amount.negative`.
    convention: str = ""
    is_percentage: bool = False


# In masked text, each character of a currency is one of these. A letter alone may also begin an id.
_SURE, _UNSURE = "\x01", "\x02"
CURRENCY = r"(?:\x01+\.?|\x02\.?)"
_PRICED_BEFORE, _PRICED_AFTER = pattern(rf"(?<=\x01\.?{_GAP})"), pattern(rf"{_GAP}\x01")

# These look behind a number's start.
_MINUS = pattern(rf"(?<=(?:^|[\s:=|(]|{CURRENCY})-(?:{CURRENCY}{_GAP})?)")
_DASH = pattern(
    rf"""(?x)(?<= (?:(?<!-\ ?(?=-\ ))-|[▲△±]) {_GAP} (?:{CURRENCY}{_GAP})?
                # Spreadsheets set the sign and currency at one edge of a cell, and the number at the other.
                | (?<![\w\x01])[-(] {CURRENCY} (?:[ \t\u00a0]{{2,48}}|\t) )"""
)
_OPENED = pattern(rf"(?<=[(<]{_WIDE_GAP}(?:{CURRENCY}{_WIDE_GAP})?)")
_CREDIT_BEFORE = pattern(rf"(?<=(?<!\w|\d{_WIDE_GAP})(?P<side>[cd])r\.?{_WIDE_GAP}(?:{CURRENCY}{_GAP})?)")
_JOINED_BEFORE = pattern(
    rf"""(?x)(?<= (?:[{LETTER}--\p{{Hangul}}]|\x02) (?<!(?<!{LETTER})x)    # P250, but not 2x3
                | [\p{{N}}_\#^廿卅] | \w/ | \d\x01                       # #250, INV/250, 12€50
                | (?<![\p{{L}}\p{{M}}.\x01\x02)])[.,٫٬]    # .50, but not Rs.50
                | (?<![\x01/])\x01[.,] )                  # $.50"""
)
# These match from its end.
_CLOSED = pattern(rf"{_WIDE_GAP}(?:{CURRENCY}{_WIDE_GAP})?[)>]")
_TRAILING = pattern(rf"(?:{_GAP}{CURRENCY})?(?:-(?![\w\x01\x02])| -[ \t\r]*(?:\n|\Z))")
_CREDIT = pattern(rf"(?:{_GAP}{CURRENCY})?{_WIDE_GAP}(?P<side>[cd])r(?!\w)")
_CURRENCY_AFTER = pattern(rf"{_GAP}{CURRENCY}(?= )")
_AND_A_HALF = pattern(rf" ?{any_of(keyword(it) for each in supplement.HALF.values() for it in each)}{EDGE}")
_FRACTION = pattern(
    rf"{_GAP}(?:\p{{No}}|\d/\d)| ?[x×*] ?10(?:\^|\p{{No}})"
    rf"|{_AND_A_HALF.pattern}| (?:and|{any_of(supplement.WITH)}) \d\d?/(?:\d|100)(?![\d/])"
    rf"|[ -](?:and (?:a|one) (?:half|quarter|third)|half|thirds?|quarters|fifths?|tenths?)(?!{LETTER}|-\w)"
)
# These are magnitudes only beside a currency.
_SHORT = pattern(rf"{_GAP}(?:m|b|mm|mi|bi|mil|tn){EDGE}")
_NAMED_AFTER = pattern(r"\.? \x01{3}(?!\x01* ?\d)")
_WORD_BEFORE = pattern(r"(?<=([\p{L}\p{M}]{1,30}) )")
# The dash in "$20-$35" is no sign.
_PRICE_RANGE = pattern(r"-(?=\x01{1,3}\d)(?<=\x01\d[\d.,]{0,12}(?:[km]|bn| \p{L}+illion)?-)")


class Forms(NamedTuple):
    """One text three times, with the same offsets."""

    written: str
    lower: str
    masked: str


class Surroundings:
    def __init__(self, own: Language | None) -> None:
        english = language("en")
        spoken = own or english
        languages = [english, spoken]
        names = {keyword(each) for each in world().currency_symbols} | {*supplement.CURRENCY_WORDS}
        names |= {code.lower() for code in currency_codes() - supplement.WORDLIKE_CODES}
        names |= {noun for each in languages for noun in each.currency_nouns}
        self._currency = pattern(
            # Most positions are inside a plain word or a number, and the first test is the cheap one.
            r"(?![ 0-9]|(?<=[a-z])[a-z])"
            rf"(?:\p{{Sc}}|{EDGE}(?:[a-z]{{1,3}}\p{{Sc}}|{any_of(names - {'cr', 'dr', 'x'})}{EDGE}))"
            # DM200 is money, and dm3 a volume.
            r"(?!(?<=dm)[23](?![.,]?\d))"
            + "".join(f"|{major}" for major in supplement.RUN_TOGETHER.get(spoken.code, ())[:1])
        )
        self._at_home = (
            {keyword(own.locale.currency_symbols.get(it, "")) for it in own.currencies} if own else set()
        )

        words = number_words(own) if own else None
        units = {unit for each in languages for unit in each.units}
        ours = {*words.magnitudes} if words else set()
        magnitudes = ours | _foreign(world().magnitudes, units)
        stems = any_of(word for word in magnitudes if len(word) >= _STEM)
        self._magnitude = pattern(
            rf"(?:\s{{0,4}}|[-多余餘几幾]| - )(?:{stems}|{any_of(magnitudes)}(?:{EDGE}|(?<=\p{{Hangul}})))"
        )
        leading = (_foreign(world().leading_magnitudes, units) - ours) | spoken.leading_magnitudes
        self._magnitude_before = pattern(rf"(?<=(?<!\d ){EDGE}{any_of(leading)}[ \u00a0]-?)")
        self._pieces = _Pieces(own) if own else None
        shortened = any_of(["K", "k", "M", "B", "MM", "MF", *(words.abbreviations if words else ())])
        # On a receipt, "12.50 T" is taxed.
        taxed = "(?!T)" if spoken.code == "en" else ""
        self._shortened = pattern(rf"{_GAP}{taxed}{shortened}(?!{LETTER}|[-.]\w|\d)")
        # As in "£1.6 billion ($2.54 billion)", which gives one amount twice.
        self._after_large_amount = pattern(
            rf"(?<=\d {any_of(ours)}(?: \w{{1,12}}){{0,3}} \( ?(?:\S{{1,4}} ?)?)"
        )

        minus = words.minus if words else set()
        said = any_of(minus if own and own.code in supplement.SURE_OF_MINUS else ())
        doubtful = rf"{any_of([*supplement.MINUS, *minus])}(?<!{EDGE}{any_of(supplement.NO_MINUS)})"
        self._said_minus = pattern(rf"(?<=(?<!\d ?){EDGE}{said}{_GAP}(?:{CURRENCY}{_GAP})?)")
        self._may_be_minus = pattern(rf"(?<={EDGE}{doubtful}{_GAP}(?:{CURRENCY}{_GAP})?)")
        percent = any_of(world().percent | (own.percent if own else set()))
        self._percent = pattern(rf"[ \u00a0-]?(?:[%٪‰]|{percent}{EDGE})")
        leading_percent = any_of(own.leading_percent if own else ())
        self._percent_before = pattern(rf"(?<=(?:(?<!\d ?)[%٪‰]|{EDGE}{leading_percent}) ?)")
        self._units = units
        self._joined_after = pattern(
            rf"[\p{{Latin}}\p{{N}}_\x02]|-(?!(?:a-)?{LETTER}{{3}}|\x01{{4}}|(?<=\p{{L}}-)\x01{{3}})|/\d|\x01\d"
        )

    @cached_property
    def _suffix(self) -> "regex.Pattern[str]":
        """Slow to compile, and few numbers have a letter joined to them."""
        suffixes = {it for it in self._units if len(it) > 1 or it in "gl"} - {"st", "nd", "rd", "th"}
        return pattern(rf"{any_of([*suffixes, *supplement.COUNTERS])}{EDGE}|(?<=[.,]\d\d)[a-z]{{1,2}}(?!\w)")

    def forms(self, written: str, lower: str) -> Forms:
        def mask(match: "regex.Match[str]") -> str:
            is_letter = len(match[0]) == 1 and match[0].isascii() and match[0].isalpha()
            return _UNSURE if is_letter and match[0] not in self._at_home else _SURE * len(match[0])

        masked = self._currency.sub(mask, lower.replace(_SURE, "\0").replace(_UNSURE, "\0"))
        return Forms(written, lower, _PRICE_RANGE.sub("~", masked))

    def of(self, text: Forms, start: int, end: int) -> Setting:
        _, lower, masked = text
        is_negative = _MINUS.match(masked, start) or self._said_minus.match(masked, start)
        if self._percent.match(lower, end) or self._percent_before.match(lower, start):
            is_whole = not _JOINED_BEFORE.match(masked, start)
            return Setting(-1 if is_negative else 1, _PERCENTAGE, is_percentage=is_whole)
        if self._has_magnitude(text, start, end):
            return Setting(doubt=_MAGNITUDE)
        if self._pieces and not lower[start].isdigit() and self._pieces.has(lower, start, end):
            return Setting(doubt=_PART)
        conventions = self._conventions(text, start, end)
        is_joined = self._joined_after.match(masked, end) and not self._suffix.match(lower, end)
        if is_joined and not conventions.keys() & {"trailing", "CR"}:
            return Setting(doubt=_PART)
        if is_negative:
            return Setting(-1, _SIGN if conventions else "")
        has_dash = _DASH.match(masked, start) and "brackets" not in conventions
        if len(conventions) > 1 or has_dash or self._may_be_minus.match(masked, start):
            return Setting(doubt=_SIGN)
        if _JOINED_BEFORE.match(masked, start):
            return Setting(doubt=_PART)
        return next((Setting(sign, convention=name) for name, sign in conventions.items()), Setting())

    def _has_magnitude(self, text: Forms, start: int, end: int) -> bool:
        written, lower, masked = text
        return bool(
            self._magnitude.match(lower, end)
            or (
                (currency := _CURRENCY_AFTER.match(masked, end))
                and (self._magnitude.match(lower, currency.end()) or _AND_A_HALF.match(lower, currency.end()))
            )
            or _FRACTION.match(lower, end)
            or self._shortened.match(written, end)
            or self._magnitude_before.match(lower, start)
            or (
                (short := _SHORT.match(lower, end))
                and (_PRICED_BEFORE.match(masked, start) or _NAMED_AFTER.match(masked, short.end()))
            )
        )

    def _conventions(self, text: Forms, start: int, end: int) -> dict[str, int]:
        found: dict[str, int] = {}
        masked = text.masked
        if _CLOSED.match(masked, end) and _OPENED.match(masked, start):
            is_converted = self._after_large_amount.match(text.lower, start) and is_priced(text, start, end)
            found |= {} if is_converted else {"brackets": -1}
        if _TRAILING.match(masked, end):
            found["trailing"] = -1
        if entry := _CREDIT.match(masked, end) or _CREDIT_BEFORE.match(masked, start):
            found["CR"] = -1 if entry["side"] == "c" else 1
        return found


def is_priced(text: Forms, start: int, end: int) -> bool:
    return bool(_PRICED_BEFORE.match(text.masked, start) or _PRICED_AFTER.match(text.masked, end))


class _Pieces:
    """Numbers in words that a neighbouring word shows to be pieces of other numbers."""

    def __init__(self, own: Language) -> None:
        words = number_words(own)
        self._magnitudes = _foreign(world().magnitudes, ())
        # No fraction has such a numerator, as in "a million fourth quarter".
        self._large = tuple(words.magnitudes)
        self._stems = {word[:_STEM] for word in words.magnitudes if len(word) >= _STEM}
        self._per_cent = tuple(it for it in world().percent | own.percent if " " in it)
        # Not the first two, as in "two first prizes" and "treinta segundos".
        ordinal = any_of(it for it, n in words.ordinals.items() if n > 2 and it not in words.counts)
        ending, irregular = any_of(supplement.FRACTION_ENDINGS), any_of(map(keyword, supplement.FRACTIONS))
        compound = any_of(it for it, n in words.ordinals.items() if n > 20)
        self._after = pattern(
            rf"""(?x)[ -] (?: (?:{ordinal}{ending}?|{irregular}) (?!{LETTER}|-\w)   # tres cuartos
                            | \p{{L}}++ (?<={compound}) )                         # twenty-first"""
        )

    def has(self, lower: str, start: int, end: int) -> bool:
        before = _WORD_BEFORE.match(lower, start)
        return bool(
            (before and (before[1] in self._magnitudes or before[1][:_STEM] in self._stems))
            or lower.endswith(self._per_cent, 0, end)
            or (self._after.match(lower, end) and not lower.endswith(self._large, 0, end))
        )


def _foreign(magnitudes: Collection[str], units: Collection[str]) -> set[str]:
    """A magnitude that is also a common word or a unit counts only in its own locale."""
    return {
        word
        for word in magnitudes
        if word not in units
        and word not in supplement.ALSO_WORDS
        and (len(word) > 2 or word in ("bn", "mn") or word[0] >= "\u0900")
    }


@cache
def surroundings(own: Language | None) -> Surroundings:
    return Surroundings(own)
