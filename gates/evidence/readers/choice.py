"""One of an enum's values, by its own words or its aliases. The longest match wins."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fivegate.gates.evidence.folding import EDGE, any_of, keyword, pattern
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.text import Text

_GAP = pattern(r"[\s_-]+")


class ChoiceReader(Scanner):
    remedy = "give each word to one value only, under 'aliases'"

    def __init__(self, spellings: Mapping[str, Sequence[str]]) -> None:
        self._meanings: dict[str, list[tuple[str, str]]] = {}
        for value, words in spellings.items():
            for word in words:
                self._meanings.setdefault(_GAP.sub("", keyword(word)), []).append((word, value))
        phrases = (_GAP.sub(" ", keyword(word)) for words in spellings.values() for word in words)
        self._pattern = pattern(EDGE + any_of(phrases, between=r"[\s_-]{0,4}") + EDGE)

    def wanted(self, value: Any) -> str:
        return str(value)

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [self._scan(text)]

    def _scan(self, text: Text) -> Iterator[Mention]:
        for match in self._pattern.finditer(text.lower):
            written = text.laid_out.text[match.start() : match.end()]
            meanings = self._meanings.get(_GAP.sub("", match[0]), ())
            # A code such as IN or A is not the word "in" or "a".
            values = {value for word, value in meanings if word == written}
            values = values or {value for word, value in meanings if not (word.isupper() and len(word) <= 3)}
            if values and text.is_whole(*text.laid_out.original(*match.span())):
                yield Mention(*match.span(), frozenset(values))
