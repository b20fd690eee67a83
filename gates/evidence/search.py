"""Where in its sources a claim's value stands."""

from collections.abc import Iterator

from msgspec import Struct

from fivegate.gates.evidence.checks import ClaimCheck, Part
from fivegate.gates.evidence.readers.words import TEXT
from fivegate.gates.evidence.text import Text
from fivegate.schemas.mistakes import Place


class Passage(Struct, frozen=True, gc=False):
    source: str
    start: int
    end: int


class Sought(Struct, frozen=True):
    """One claim, with the sources that it may cite."""

    place: Place
    check: ClaimCheck
    parts: list[Part]
    texts: dict[str, Text]
    # Folded. With one, the value must stand inside it.
    quote: str | None = None
    # Where the quote was first found, and so where the value most likely is.
    quoted: Passage | None = None

    def first(self, part: Part, source: str, start: int, end: int) -> Passage | None:
        """The first place between two offsets that bears a part out."""
        if part.wanted is None or (text := self.texts.get(source)) is None:
            return None
        if self.quote is None:
            return _between(part, source, text, start, end)
        # Folding can have shortened the quote's passage, though not by this much.
        position, length = max(start - 8 * len(self.quote), 0), len(text.original)
        while (quoted := TEXT.find(text, self.quote, position, length)) and quoted[0] < end:
            if found := _between(part, source, text, max(quoted[0], start), min(quoted[1], end)):
                return found
            position = quoted[0] + 1
        return None

    def anywhere(self, part: Part, after: Passage | None = None) -> Passage | None:
        it = self.quoted if part.wanted is not None else None
        if it and (found := _between(part, it.source, self.texts[it.source], it.start, it.end)):
            return found
        for source, start in self.starts(after):
            if found := self.first(part, source, start, len(self.texts[source].original)):
                return found
        return None

    def everywhere(self, part: Part, after: Passage | None = None) -> Iterator[Passage]:
        for source, start in self.starts(after):
            while found := self.first(part, source, start, len(self.texts[source].original)):
                yield found
                start = found.start + 1

    def starts(self, after: Passage | None) -> list[tuple[str, int]]:
        """From a passage on, and then all round, so that a list in its source's order takes one pass."""
        starts = [(after.source, after.end)] if after and after.source in self.texts else []
        for source in self.texts:
            starts.append((source, 0))
        return starts


def _between(part: Part, source: str, text: Text, start: int, end: int) -> Passage | None:
    while start < end and (span := part.reader.find(text, part.wanted, start, end)):
        if part.labels is None or part.labels.fit(text, span):
            return Passage(source, *span)
        start = span[0] + 1
    return None
