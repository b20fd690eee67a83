"""A language's words for numbers, found by having CLDR's rules spell them out."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cache, cached_property
from itertools import product

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from fivegate.gates.evidence.folding import any_of, keyword
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, spellings

_SIZES = [10**power for power in (2, 3, 4, 5, 6, 7, 8, 9, 12)]
# One of each shape that a language may build in its own way.
_SAMPLES = [103, 340, 1000, 1170, 2100, 9023, 46_162, 254_008, 7_100_000, 530_402_614, 2_800_000_000]
_DECADES = {*range(10, 20), *range(20, 101, 10)}


def squeezed(phrase: str) -> str:
    """How a phrase is looked up, however its words were set apart."""
    return "".join(phrase.replace("-", " ").split())


class NumberWords:
    def __init__(self, language: Language) -> None:
        # With its other regions and scripts, for "septante" and 萬.
        names = (it for it in RbnfEngine.get_supported_languages() if it.partition("_")[0] == language.code)
        self._engines = [*map(RbnfEngine.for_language, names)]
        # Up to 99, and whole hundreds.
        self.counts = {word: n for n in (*range(100), *range(100, 1000, 100)) for word in self._spelt(n)}
        self.ordinals = {word: n for n in range(1, 32) for word in self._spelt(n, "spellout-ordinal")}
        self.ordinal_endings = {
            word.lstrip("0123456789") for n in range(1, 32) for word in self._spelt(n, "digits-ordinal")
        }
        self.magnitudes = self._magnitudes(language)
        # A word can change beside another: "ciento uno", "centottanta", 一百一十, "quatre-vingt mille".
        hundreds, thousands = self._spelt(100), self._spelt(1000)
        for first, *rest in map(str.split, self._spelt(101)):
            if rest and first not in self.magnitudes and f"{first} {rest[0]}" not in hundreds:
                self.counts.setdefault(first, 100)
        for n in (8, *range(10, 20), *range(80, 90)):
            for word, hundred in product(self._spelt(100 + n), hundreds):
                if " " not in word and word.startswith(hundred):
                    self.counts.setdefault(word.removeprefix(hundred), n)
        for word, thousand in product(self._spelt(80_000), thousands):
            if word.endswith(f" {thousand}"):
                self.counts.setdefault(word.removesuffix(f" {thousand}"), 80)
        # As they are written, since M is a million and m a metre.
        self.abbreviations: dict[str, int] = {}
        for word, size, follows in language.magnitudes("short"):
            if follows and keyword(word) not in self.magnitudes:
                # One with two sizes has none.
                self.abbreviations[word] = size if self.abbreviations.get(word, size) == size else 0
        # Chinese marks a skipped place, so its 三百五 is not 305.
        self.skips = self._inside(101, 100, 1) & self._spelt(0)
        self.conjunctions = self._between(21, 101, 1001, 1100)
        self.points = self._between(Decimal("2.5")) - self.conjunctions or self._inside(Decimal("2.5"), 2, 5)
        self.is_spaced = any(" " in word for word in self._spelt(Decimal("2.5")))
        self.minus = {
            word.split()[0].removesuffix(two)
            for word, two in product(self._spelt(-2), self._spelt(2))
            if word.endswith(two)
        }
        self.halves = [*map(keyword, supplement.HALF.get(language.code, ()))]
        self.count_pattern = any_of(self.counts)
        self.values = {squeezed(word): n for word, n in (self.ordinals | self.counts).items()}

    @cached_property
    def centuries(self) -> set[str]:
        """How a year in words begins: "two thousand", "nineteen eighty"."""
        seconds = [word for word, n in (self.counts | self.magnitudes).items() if n in _DECADES]
        pairs = product(self._spelt(19) | self._spelt(20), seconds)
        return self._spelt(1900) | self._spelt(2000) | {*map(" ".join, pairs)}

    def samples(self) -> Iterator[tuple[int, str]]:
        """Numbers, each as the language usually spells it."""
        for engine, number in product(self._engines[:1], _SAMPLES):
            with suppress(RbnfError, RecursionError):
                yield number, keyword(engine.format_number(number).text)

    def _magnitudes(self, language: Language) -> dict[str, int]:
        found = {keyword(word): size for word, size, follows in language.magnitudes("long") if follows}
        for size in _SIZES:
            for times in (1, 2, 5) if size > 100 else (1,):
                units = sorted(self._spelt(times), key=len, reverse=True)
                for word in self._spelt(times * size):
                    unit = next((each for each in units if word.startswith(each)), "")
                    rest = word.removeprefix(unit).strip(" -")
                    if rest and " " not in rest and (unit or (times == 1 and size <= 1000)):
                        found.setdefault(rest, size)
        # 十万 is no magnitude of its own, or 七百十万 would be 700 times it.
        factors = found | dict.fromkeys(self._spelt(10), 10)
        for (first, times), (second, size) in product(factors.items(), [*found.items()]):
            if found.get(first + second) == times * size:
                del found[first + second]
        for word, size in supplement.MAGNITUDES.get(language.code, {}).items():
            found[keyword(word)] = size
        return {each: size for word, size in found.items() for each in spellings(word)}

    def _between(self, *numbers: int | Decimal) -> set[str]:
        words = {word for n in numbers for phrase in self._spelt(n) for word in phrase.split()[1:-1]}
        return words - self.counts.keys() - self.magnitudes.keys()

    def _inside(self, whole: int | Decimal, first: int, last: int) -> set[str]:
        """What stands between two numbers in the word for a third."""
        return {
            word.removeprefix(head).removesuffix(tail)
            for word, head, tail in product(*map(self._spelt, (whole, first, last)))
            if word.startswith(head) and word.endswith(tail)
        } - {""}

    def _spelt(self, number: int | Decimal, kind: str = "spellout-cardinal") -> set[str]:
        found = set()
        for engine in self._engines:
            # A private set of rules spells only pieces, such as "e cinquenta".
            for name in (name for name, rules in engine.rulesets.items() if not rules.is_private):
                if name.startswith(kind) or (name, kind) == ("spellout-numbering", "spellout-cardinal"):
                    with suppress(RbnfError, RecursionError):
                        found |= spellings(keyword(engine.format_number(number, ruleset_names=[name]).text))
        return found - {""}


@cache
def number_words(language: Language) -> NumberWords:
    return NumberWords(language)
