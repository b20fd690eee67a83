"""Which of a source's values a claim means: the one that its labels come before."""

from collections.abc import Sequence

import regex

from fivegate.gates.evidence.folding import EDGE, Span, any_of, as_laid_out, keyword, lowered, pattern
from fivegate.gates.evidence.text import STEP, Text

_MAX_BEFORE = 300
# Nothing but signs, and perhaps a currency.
_NO_WORDS = pattern(r"[^\w]*(?:(?:[A-Z]{1,3}|[^\W\d]{1,2}|руб|ریال|ريال|تومان)[^\w]*)?")
_ENDS_IN_A_FIGURE = pattern(r"\d[^\w%]*(?:[A-Z]{1,3})?\s*$")


class Labels:
    def __init__(self, wanted: Sequence[str] | None, unwanted: Sequence[str] | None) -> None:
        self.wanted = wanted
        self._wanted, self._unwanted = wanted and _pattern(wanted), unwanted and _pattern(unwanted)

    def fit(self, text: Text, span: Span) -> bool:
        text.effort.spend(10 * STEP)
        (start, end), original = text.unit_at("line", span[0]), text.original
        before = original[max(start, span[0] - _MAX_BEFORE) : span[0]]
        is_lone = (
            end - start < _MAX_BEFORE
            and _NO_WORDS.fullmatch(before)
            and _NO_WORDS.fullmatch(original[span[1] : end])
        )
        if is_lone and (above := original[max(start - _MAX_BEFORE, 0) : start].rstrip().splitlines()[-1:]):
            # A line with a value of its own has used its label.
            before = before if _ENDS_IN_A_FIGURE.search(above[0]) else f"{above[0]} {before}"
        words = lowered(as_laid_out(before).text)
        return not (self._wanted and not self._wanted.search(words)) and not (
            self._unwanted and self._unwanted.search(words)
        )


def _pattern(labels: Sequence[str]) -> "regex.Pattern[str]":
    return pattern(EDGE + any_of(map(keyword, labels), between=r"[\W_]{0,4}") + EDGE)
