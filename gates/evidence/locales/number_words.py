"""A language's words for numbers, found by having CLDR's rules spell them out."""

from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import product

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from fivegate.gates.evidence.folding import any_of, keyword
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language

_SIZES = [10**power for power in (2, 3, 4, 5, 6, 7, 8, 9, 12)]


def squeezed(phrase: str) -> str:
    """How a phrase is looked up, however its words were set apart."""
    return "".join(phrase.replace("-", " ").split())


class NumberWords:
    def __init__(self, language: Language) -> None:
        self._engine = None
        with suppress(ValueError):
            self._engine = RbnfEngine.for_language(language.code)
        # Up to 99, and whole hundreds.
        self.counts = {word: n for n in (*range(100), *range(100, 1000, 100)) for word in self._spelt(n)}
        self.ordinals = {word: n for n in range(1, 32) for word in self._spelt(n, "spellout-ordinal")}
        self.ordinal_endings = {
            word.lstrip("0123456789") for n in range(1, 32) for word in self._spelt(n, "digits-ordinal")
        }
        self.magnitudes = self._magnitudes(language)
        # A hundred can change before what follows it: "ciento uno", "centottanta".
        for first, *rest in map(str.split, self._spelt(101)):
            if rest and first not in self.magnitudes:
                self.counts.setdefault(first, 100)
        for n in (8, *range(80, 90)):
            for word, hundred in product(self._spelt(100 + n), self._spelt(100)):
                if " " not in word and word.startswith(hundred):
                    self.counts.setdefault(word.removeprefix(hundred), n)
        # As they are written, since M is a million and m a metre.
        self.abbreviations = {
            word: size
            for word, size, follows in language.magnitudes("short")
            if follows and keyword(word) not in self.magnitudes
        }
        self.conjunctions = self._between(21, 101, 1001, 1100)
        self.points = self._between(Decimal("2.5"))
        self.minus = {word.split()[0] for word in self._spelt(-2) if " " in word}
        self.half = keyword(supplement.HALF.get(language.code, ""))
        self.count_pattern = any_of(self.counts)
        self.values = {squeezed(word): n for word, n in (self.ordinals | self.counts).items()}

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
        for word, size in supplement.MAGNITUDES.get(language.code, {}).items():
            found[keyword(word)] = size
        # People often leave out Devanagari's dot.
        return found | {word.replace("\u093c", ""): size for word, size in found.items()}

    def _between(self, *numbers: int | Decimal) -> set[str]:
        words = {word for n in numbers for phrase in self._spelt(n) for word in phrase.split()[1:-1]}
        return words - self.counts.keys() - self.magnitudes.keys()

    def _spelt(self, number: int | Decimal, kind: str = "spellout-cardinal") -> set[str]:
        found = set()
        for name in self._engine.rulesets if self._engine else ():
            if self._engine and (
                name.startswith(kind) or (name, kind) == ("spellout-numbering", "spellout-cardinal")
            ):
                with suppress(RbnfError, RecursionError):
                    found.add(keyword(self._engine.format_number(number, ruleset_names=[name]).text))
        return found - {""}


@cache
def number_words(language: Language) -> NumberWords:
    return NumberWords(language)
