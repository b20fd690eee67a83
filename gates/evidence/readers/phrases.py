"""The longest phrase that spells one number: "2 million and 500 thousand", "einundzwanzig", "9천만"."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

from fivegate.gates.evidence.folding import EDGE, LETTER, any_of, keyword, pattern
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, currency_codes
from fivegate.gates.evidence.locales.number_words import number_words, squeezed
from fivegate.gates.evidence.readers.figures import Figures

_MAX_PIECES = 40
_AT_EDGE = pattern(rf"{EDGE}|(?<=[천만억조])(?:원|달러|엔|유로|명|개)")
# As in 30 MUSD and 500 TEUR.
_PREFIXES = {"k": 10**3, "K": 10**3, "T": 10**3, "M": 10**6}
_PREFIXED = pattern(r"[ \u00a0]?(?P<prefix>[kKTM])(?P<code>[A-Z]{3})(?!\w)")
_HALF = Decimal("0.5")
# English says "a million" and "half a million".
_ARTICLES = {"a": Decimal(1), "half a": _HALF, "quarter of a": Decimal("0.25")}


class Phrase(NamedTuple):
    start: int
    end: int
    readings: frozenset[Decimal]
    # What its first figure alone can be read as.
    bare: frozenset[Decimal]
    has_magnitude: bool = False
    in_words: bool = False


class _Sum(NamedTuple):
    """A phrase so far. Each term is an amount, and the magnitude that it was last multiplied by."""

    terms: tuple[tuple[Decimal, int], ...]
    end: int
    # What is added next must be less than this.
    room: int

    def plus(self, amount: Decimal, end: int, *, in_words: bool) -> "_Sum":
        size = 100 if in_words and amount >= 100 else 1
        return _Sum((*self.terms, (amount, size)), end, size if size > 1 else 0)

    def times(self, size: int, end: int) -> "_Sum | None":
        kept = tuple(term for term in self.terms if term[1] >= size)
        amount = (
            sum(term[0] for term in self.terms[len(kept) :]) if len(kept) < len(self.terms) else 1
        ) * Decimal(size)
        return (
            None
            if kept and amount >= kept[-1][1]
            else _Sum((*kept, (amount, size)), end, size if size >= 100 else 0)
        )

    @property
    def value(self) -> Decimal:
        return sum((amount for amount, _ in self.terms), Decimal(0))


class Phrases:
    """With no language, it reads figures alone."""

    def __init__(self, figures: Figures, own: Language | None) -> None:
        self._figures = figures
        self._words = words = number_words(own) if own else None
        figure = f"(?P<figure>{figures.run})"
        if not (own and words):
            self._first = pattern(figure)
            return
        self._sizes = {squeezed(word): size for word, size in words.magnitudes.items()}
        self._abbreviations = words.abbreviations | ({"k": 1000} if own.code == "en" else {})
        count, size = f"(?P<count>{words.count_pattern})", any_of(words.magnitudes)
        alone = any_of(
            word
            for word, it in words.magnitudes.items()
            if it in (100, 1000) and not word.endswith("s") and word != "grand"
        )
        article = rf"(?P<article>{any_of(_ARTICLES if own.code == 'en' else (), ' ')})(?= {size}{EDGE})|"
        codes = any_of(code.lower() for code in currency_codes() - supplement.WORDLIKE_CODES)
        self._first = pattern(rf"{figure}|{EDGE}(?:{article}{count}|(?P<size>{alone}))")
        # As in "75 USD million". And in French, "20 cents" is not two thousand.
        currency, not_cents = rf"(?:[ \u00a0]?(?:\p{{Sc}}|{codes})(?= ))?", rf"(?!(?<=\d) ?cents?{EDGE})"
        self._size = pattern(rf"{currency}{not_cents}(?:[ \u00a0-]?|  (?=\p{{Han}}))(?P<size>{size})")
        self._abbreviation = pattern(
            rf"[ \u00a0]?(?P<short>{any_of(map(keyword, self._abbreviations))})(?!{LETTER}|-\w|\d)"
        )
        self._more = pattern(rf"(?P<gap>,? ?{any_of(words.conjunctions)} ?|,? |-|)(?:{figure}|{count})")
        self._half = pattern(rf" ?{any_of([words.half], ' ?')}")
        self._point = pattern(rf" ?{any_of(words.points)}(?: ?{count})+")

    def scan(self, lower: str, written: str) -> Iterator[Phrase]:
        position = 0
        while match := self._first.search(lower, position):
            phrase = self._phrase(match, written)
            position = phrase.end if phrase else match.end()
            if phrase:
                yield phrase

    def _phrase(self, first: "regex.Match[str]", written: str) -> Phrase | None:
        start, end = first.span()
        if first["figure"]:
            bare = frozenset(self._figures.readings(first[0]))
            if not self._words:
                return Phrase(start, end, bare, bare)
            # A figure that cannot be read still has its magnitude.
            sums = [
                self._go_on(_Sum(((each, 1),), end, 0), first.string, written)
                for each in bare or [Decimal(1)]
            ]
        else:
            if first["size"]:
                size = self._sizes[squeezed(first[0])]
                begun = _Sum(((Decimal(size), size),), end, size)
            else:
                begun = _Sum((), end, 0).plus(
                    _ARTICLES.get(first["article"]) or self._count(first[0]), end, in_words=True
                )
            bare, sums = frozenset({begun.value}), [self._go_on(begun, first.string, "")]
        if not (whole := [each for each in sums if each]):
            return None
        readings = frozenset(each.value for each in whole if bare)
        has_magnitude = whole[0].terms[0][1] > 1
        return Phrase(
            start, max(each.end for each in whole), readings, bare, has_magnitude, not first["figure"]
        )

    def _go_on(self, so_far: _Sum, lower: str, written: str) -> _Sum | None:
        """The longest sum that ends where a word does. `written` is given only after a figure."""
        best = so_far if _AT_EDGE.match(lower, so_far.end) else None
        if (
            written
            and (short := self._abbreviation.match(lower, so_far.end))
            and not self._size.match(lower, so_far.end)
        ):
            size = self._abbreviations.get(word := written[short.start("short") : short.end()])
            # On a receipt, "12.50 T" is taxed.
            if size and word != "T":
                return so_far.times(size, short.end())
        if (
            written
            and (prefixed := _PREFIXED.match(written, so_far.end))
            and prefixed["code"] in currency_codes()
        ):
            return so_far.times(_PREFIXES[prefixed["prefix"]], prefixed.end())
        before_last = best
        for _ in range(_MAX_PIECES):
            is_settled = True
            if match := self._size.match(lower, so_far.end):
                if not (longer := so_far.times(self._sizes[squeezed(match["size"])], match.end())):
                    # As in "5 million and 6 million", where the 6 begins a number of its own.
                    return before_last
            elif match := self._half.match(lower, so_far.end):
                size = so_far.terms[-1][1]
                longer = _Sum((*so_far.terms, (_HALF * size, size)), match.end(), 0)
            elif not so_far.room and (match := self._point.match(lower, so_far.end)):
                digits = "".join(str(self._count(each)) for each in match.captures("count"))
                longer = _Sum((*so_far.terms, (Decimal(f"0.{digits}"), 1)), match.end(), 0)
            elif so_far.room and (match := self._more.match(lower, so_far.end)):
                amounts = (
                    self._figures.readings(match["figure"])
                    if match["figure"]
                    else {self._count(match["count"])}
                )
                if (
                    len(amounts) != 1
                    or (amount := amounts.pop()) >= so_far.room
                    or (match["figure"] and "," in match["gap"])
                ):
                    break
                before_last, longer = best, so_far.plus(amount, match.end(), in_words=not match["figure"])
                # In "2 million and 3 cars", the 3 counts something else.
                is_settled = not (
                    match["gap"] and amount * 100 < so_far.room and (match["figure"] or written)
                )
            else:
                break
            so_far = longer
            if is_settled and _AT_EDGE.match(lower, so_far.end):
                best = so_far
        return best

    def _count(self, word: str) -> Decimal:
        return Decimal(self._words.values[squeezed(word)] if self._words else 0)
