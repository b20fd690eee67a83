"""Numbers and amounts. A number is read whole, and one that could mean two things is not read."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import cache, partial
from itertools import chain, pairwise, tee
from typing import Any, Literal, TypeAlias

from fivegate.gates.evidence.folding import pattern
from fivegate.gates.evidence.locales.language import Language, or_none
from fivegate.gates.evidence.readers.figures import Figures
from fivegate.gates.evidence.readers.phrases import Phrase, Phrases
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.readers.surroundings import (
    Forms,
    Setting,
    Surroundings,
    has_unnamed_cents,
    is_priced,
    surroundings,
)
from fivegate.gates.evidence.text import Text
from fivegate.schemas.contracts.contract import NumberFormat

NumberKind: TypeAlias = Literal["number", "money", "percent"]

# Two phrases further apart than this have no bearing on each other.
_MAX_GAP = 32
_ONE = frozenset({Decimal(1)})
_DECIMAL = pattern(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?")
# As in "between 2 and 3 million".
_RANGE = pattern(r"(?: ?[-~〜至到] ?| [^\W\d]{1,4} )\p{Sc}?")
# Dates such as 20270301, "1 12 2000" and "3 days ago".
_ALSO_NUMBERS = pattern(r"\d+|(?:\d \d\d?|\d\d \d) \d+|.* (?:days?|ago)")
_CONVENTION = "may be negative; list '{}' under 'amount.negative' if that means a minus"
_UNREADABLE = "is not written as the contract's 'locales' or 'amount.formats' write a number"


class NumberReader(Scanner):
    """`calendar` reads the dates and times, since no part of those is a number."""

    remedy = "name one locale under 'locales', or one of 'amount.formats'"

    def __init__(
        self,
        languages: Sequence[Language],
        calendar: Sequence[Scanner],
        formats: tuple[NumberFormat, ...] | None = None,
        negative: Collection[str] = (),
        *,
        kind: NumberKind = "number",
    ) -> None:
        self._languages, self._calendar = or_none(languages), calendar
        self._formats, self._negative, self._kind = formats, negative, kind

    def wanted(self, value: Any) -> Decimal | None:
        try:
            return Decimal(text) if _DECIMAL.fullmatch(text := str(value)) else None
        except InvalidOperation:
            return None

    def show(self, reading: Decimal) -> str:
        return f"{reading:f}"

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [self._scan(text, _phrases(self._formats, it), surroundings(it)) for it in self._languages]

    def _free(self, text: Text, phrases: Phrases) -> Iterator[Phrase]:
        """The phrases that are no part of a date or a time."""
        taken = [
            [each for each in reader.scanned(text) if not _is_counted(each, text.lower)]
            for reader in self._calendar
        ]
        for each in phrases.scan(text.lower, text.laid_out.text):
            if not any(_overlaps(it, each) for it in taken):
                yield each

    def _scan(self, text: Text, phrases: Phrases, around: Surroundings) -> Iterator[Mention]:
        # The readers of amounts and of other numbers share this work.
        text.kept[phrases], free = tee(text.kept.get(phrases) or self._free(text, phrases))
        if around not in text.kept:
            forms = around.forms(text.laid_out.text, text.lower)
            text.kept[around] = forms, cache(partial(around.of, forms))
        lower, (forms, setting_of) = text.lower, text.kept[around]
        doubts_next = skips_next = False
        for phrase, following in pairwise(chain(free, [None])):
            if not phrase or skips_next:
                skips_next = False
                continue
            if following and following.start - phrase.end > _MAX_GAP:
                following = None
            # "Two fifty" is one number, and nobody knows which.
            in_doubt = doubts_next
            doubts_next = bool(following and _runs_into(phrase, following, lower, around))
            if following and _shares_magnitude(phrase, following, lower):
                in_doubt = True
            if following and (cents := _with_cents(phrase, following, forms, around)):
                phrase, skips_next = cents, True
            elif unit := around.minor_unit.match(lower, phrase.end):
                phrase = phrase._replace(
                    end=unit.end(), readings=frozenset(each / 100 for each in phrase.readings)
                )
            if in_doubt or doubts_next:
                yield Mention(
                    phrase.start, phrase.end, resembles=phrase.bare, doubt="is part of a longer number"
                )
            else:
                yield self._mention(phrase, forms, setting_of(phrase.start, phrase.end))

    def _mention(self, phrase: Phrase, text: Forms, setting: Setting) -> Mention:
        start, end = phrase[:2]
        sign, doubt, convention, is_percentage = setting
        if convention and convention not in self._negative:
            doubt = _CONVENTION.format(convention)
        if self._kind == "percent":
            doubt = "" if is_percentage else "is not a percentage"
        is_article = phrase.in_words and phrase.readings == _ONE
        if self._kind == "money" and is_article and not is_priced(text, start, end):
            doubt = "is a word for one, with no currency"
        resembles = phrase.bare | phrase.readings
        if doubt or not phrase.readings:
            return Mention(start, end, resembles=resembles, doubt=doubt or _UNREADABLE)
        start -= sign < 0 and text.lower[start - 1 : start] == "-"
        return Mention(start, end, frozenset(sign * each for each in phrase.readings), resembles)


@cache
def _phrases(formats: tuple[NumberFormat, ...] | None, own: Language | None) -> Phrases:
    return Phrases(Figures(formats, own), own)


def _is_counted(mention: Mention, lower: str) -> bool:
    return _ALSO_NUMBERS.fullmatch(lower, mention.start, mention.end) is not None


def _overlaps(mentions: list[Mention], phrase: Phrase) -> bool:
    index = bisect_right(mentions, phrase.start, key=lambda mention: mention.end)
    return index < len(mentions) and mentions[index].start < phrase.end


def _runs_into(phrase: Phrase, following: Phrase, lower: str, around: Surroundings) -> bool:
    gap = lower[phrase.end : following.start]
    if phrase.in_words and following.in_words and gap in ("", " ", "-"):
        return lower[following.end : following.end + 4] not in (" way", "-way")
    if not gap:
        return phrase.has_magnitude and following.end - following.start == 1
    return gap in around.inside_a_number


def _shares_magnitude(phrase: Phrase, following: Phrase, lower: str) -> bool:
    return (
        following.has_magnitude
        and not phrase.has_magnitude
        and min(phrase.bare, default=0) < min(following.bare, default=0)
        and _RANGE.fullmatch(lower, phrase.end, following.start) is not None
    )


def _with_cents(phrase: Phrase, cents: Phrase, text: Forms, around: Surroundings) -> Phrase | None:
    """As in "7 dollars and 20 cents"."""
    if max(cents.readings, default=100) >= 100:
        return None
    parts = {each / 100 for each in cents.readings}
    if unit := around.minor_unit.match(text.lower, cents.end):
        if not around.major_unit.fullmatch(text.masked, phrase.end, cents.start):
            return None
    elif has_unnamed_cents(text, phrase.end, cents[:2]) and all(it == int(it) for it in phrase.readings):
        # "20 euros 5" may be 20.05 or 20.50.
        parts |= {each / 10 for each in cents.readings if each < 10}
    else:
        return None
    readings = frozenset(whole + part for whole in phrase.readings for part in parts)
    return phrase._replace(end=unit.end() if unit else cents.end, readings=readings)
