"""Numbers and amounts. A number is read whole, and one that could mean two things is not read."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal, InvalidOperation, localcontext
from functools import cache, partial
from itertools import chain, pairwise, tee
from operator import attrgetter
from typing import Any, Literal, TypeAlias

from fivegate.gates.evidence.folding import EDGE, any_of, keyword, pattern
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, language, or_none
from fivegate.gates.evidence.locales.number_words import number_words
from fivegate.gates.evidence.readers.figures import EXACT, Figures
from fivegate.gates.evidence.readers.phrases import Phrase, Phrases
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.readers.surroundings import CURRENCY, Forms, Setting, is_priced, surroundings
from fivegate.gates.evidence.text import Text
from fivegate.schemas.contracts.contract import NumberFormat

NumberKind: TypeAlias = Literal["number", "money", "percent"]

# Two phrases further apart than this have no bearing on each other.
_MAX_GAP = 32
_END = attrgetter("end")
_ONE = frozenset({Decimal(1)})
_DECIMAL = pattern(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?")
# As in "between 2 and 3 million".
_RANGE = pattern(r"(?: ?[-~〜至到] ?| [\p{L}\p{M}\x02]{1,4} )(?:\x01{1,3} ?)?")
_AFTER_BETWEEN = pattern(rf"(?<={EDGE}{any_of(supplement.BETWEEN)} (?:\w+ )?)")
_LAST_IN_CLAUSE = pattern(r"(?<![.,]\d+)(?:[.,;!?]?(?:[\r\n]|\Z)|[.,;!?] )")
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

    def scanned(self, text: Text) -> list[Mention]:
        with localcontext(EXACT):
            return super().scanned(text)

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [self._scan(text, it) for it in self._languages]

    def _free(self, text: Text, phrases: Phrases) -> Iterator[Phrase]:
        """The phrases that are no part of a date or a time."""
        taken = [
            [each for each in reader.scanned(text) if not _is_counted(each, text.lower)]
            for reader in self._calendar
        ]
        for each in phrases.scan(text.lower, text.laid_out.text):
            if not any(_overlaps(it, each) for it in taken):
                yield each

    def _scan(self, text: Text, own: Language | None) -> Iterator[Mention]:
        phrases, around, pairs = _phrases(self._formats, own), surroundings(own), _pairs(own)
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
            in_doubt = doubts_next
            doubts_next = bool(following and pairs.are_one(phrase, following, lower))
            if following and _shares_magnitude(phrase, following, forms.masked):
                in_doubt = True
            if following and (cents := pairs.with_cents(phrase, following, forms)):
                phrase, skips_next = cents, True
            elif unit := pairs.minor_unit.match(lower, phrase.end):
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
        is_article = phrase.in_words and (
            phrase.readings == _ONE or text.lower[start:end] in supplement.WORDLIKE_NUMBERS
        )
        if self._kind == "money" and is_article and not is_priced(text, start, end):
            doubt = "may be another word, and has no currency"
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
    index = bisect_right(mentions, phrase.start, key=_END)
    return index < len(mentions) and mentions[index].start < phrase.end


class _Pairs:
    """How one phrase bears on the next."""

    def __init__(self, own: Language | None) -> None:
        english, words = language("en"), number_words(own) if own else None
        spoken = own or english
        self._and, self._one_word = spoken.conjunction, words.values if words else {}
        point = any_of([*supplement.POINTS, *(words.points if words and words.is_spaced else ())])
        inside = [
            # "4 point 6", and Bulgarian's "три цяло и едно".
            rf" {point} (?:(?<!\d \p{{L}}+ )\p{{L}}+ )?",
            rf"{any_of(supplement.OVER)} ?|(?<=\p{{Han}})[点點](?=\d)",
            # A Spanish price, "12 con 50".
            rf" con (?=\w{{1,20}}{_LAST_IN_CLAUSE.pattern})",
            # Tokenised text, "1 , 250 . 50".
            r"(?<=\d)(?<!\d{4}|\.\d\d?) (?:\. (?=\d)|, (?=\d{3}(?!\d)))",
        ]
        self._inside = pattern("|".join(inside))
        ours = any_of(map(keyword, [*supplement.CENTS, *supplement.MINOR_UNITS.get(spoken.code, ())]))
        self.minor_unit = pattern(rf"[ \u00a0-]?{ours}{EDGE}")
        # After a currency's whole units, another language's word will do, or the letter in "43c".
        anyones = any_of(map(keyword, chain(supplement.CENTS, *supplement.MINOR_UNITS.values())))
        self._any_minor_unit = pattern(rf"[ \u00a0]?{anyones}(?:{EDGE}|(?<=\p{{Hangul}}))|[cp](?!\w)")
        plus = rf"(?:{any_of([*supplement.WITH, english.conjunction, self._and])} )?"
        # As in "Canadian dollars", "de dólares" and "dólares canadienses".
        named = rf"(?: \w+'?)?[ \u00a0]?{CURRENCY}(?: ?{CURRENCY})?"
        country = r"(?: \w{5,}(?= \w))?" if spoken.has_noun_first else ""
        self._major_unit = pattern(rf"(?:{named}{country},? ?|(?<=\x01\.? ?[\d.,]{{1,20}}) ){plus}")
        self._currency_name = pattern(rf" \x01{{4,}} {plus}")

    def are_one(self, phrase: Phrase, following: Phrase, lower: str) -> bool:
        """As in "two fifty", which is one number, and nobody knows which."""
        gap = lower[phrase.end : following.start]
        if phrase.in_words and following.in_words:
            if gap in ("", " ", "-"):
                return lower[following.end : following.end + 4] not in (" way", "-way")
            if gap == f" {self._and} ":
                # As in "diez y seis" and "vier und fünfzig".
                before, _, after = lower[phrase.start : following.end].partition(gap)
                is_round = any(each % 10 == 0 and 0 < each <= 1000 for each in phrase.readings)
                joined = before.split()[-1] + self._and + after.split()[0]
                return joined in self._one_word or (is_round and max(following.readings, default=10) < 10)
        if not gap:
            return phrase.has_magnitude and following.end - following.start == 1
        inside = self._inside.match(lower, phrase.end)
        return inside is not None and inside.end() >= following.start

    def with_cents(self, phrase: Phrase, cents: Phrase, text: Forms) -> Phrase | None:
        """As in "7 dollars and 20 cents"."""
        if max(cents.readings, default=100) >= 100:
            return None
        parts = {each / 100 for each in cents.readings}
        if unit := self._any_minor_unit.match(text.lower, cents.end):
            if not self._major_unit.fullmatch(text.masked, phrase.end, cents.start):
                return None
        # As in "20 euros 50", where nothing follows that the 50 could count.
        elif (
            self._currency_name.fullmatch(text.masked, phrase.end, cents.start)
            and _LAST_IN_CLAUSE.match(text.masked, cents.end)
            and all(it == int(it) for it in phrase.readings)
            and not _AFTER_BETWEEN.match(text.lower, phrase.start)
        ):
            # "20 euros 5" may be 20.05 or 20.50.
            parts |= {each / 10 for each in cents.readings if each < 10}
        else:
            return None
        readings = frozenset(whole + part for whole in phrase.readings for part in parts)
        return phrase._replace(end=unit.end() if unit else cents.end, readings=readings)


@cache
def _pairs(own: Language | None) -> _Pairs:
    return _Pairs(own)


def _shares_magnitude(phrase: Phrase, following: Phrase, masked: str) -> bool:
    return (
        following.has_magnitude
        and not phrase.has_magnitude
        and min(phrase.bare, default=0) < min(following.bare, default=0)
        and _RANGE.fullmatch(masked, phrase.end, following.start) is not None
    )
