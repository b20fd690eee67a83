"""Where in a source a cited passage stands, found by the evidence gate's own rules of matching."""

import re
from bisect import bisect_right
from itertools import accumulate

from fivegate.gates.evidence.amounts import amounts_in
from fivegate.gates.evidence.matching import fold, is_whole
from fivegate.schemas.contracts.contract import AmountTerms

_WORD = re.compile(r"\S+")
_NUMBER = re.compile(r"[-−]?\d+(?:[.,/'’٫٬،]\d+|[ \u00a0\u202f]\d{3}(?!\d))*")

Span = tuple[int, int]


class Passages:
    """Spans are in the text as it was written, although matching is on its folded form."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._words = [(word.span(), folded) for word in _WORD.finditer(text) if (folded := fold(word[0]))]
        self._folded = " ".join(folded for _, folded in self._words)
        self._starts = list(accumulate((len(folded) + 1 for _, folded in self._words), initial=0))

    def find(self, passage: str, *, whole: bool) -> Span | None:
        words, start = fold(passage), -1
        while words and (start := self._folded.find(words, start + 1)) >= 0:
            if not whole or is_whole(words, self._folded, start):
                return self._written(start)[0], self._written(start + len(words) - 1)[1]
        return None

    def find_amount(self, units: float, terms: AmountTerms) -> Span | None:
        numbers = _NUMBER.finditer(self._text)
        return next((number.span() for number in numbers if units in amounts_in(number[0], terms)), None)

    def _written(self, position: int) -> Span:
        """The character at a folded position; or its whole word, if folding changed that word's length."""
        index = bisect_right(self._starts, position) - 1
        (start, end), folded = self._words[index]
        if end - start != len(folded):
            return start, end
        start += position - self._starts[index]
        return start, start + 1
