"""Where in its sources a claim's value stands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fivegate.gates.evidence.checks import ClaimCheck, Part
from fivegate.gates.evidence.folding import Span
from fivegate.gates.evidence.readers.words import TEXT
from fivegate.gates.evidence.text import Text
from fivegate.schemas.mistakes import Place


class Passage(NamedTuple):
    source: str
    start: int
    end: int


class Sought(NamedTuple):
    """One claim, with the sources that it may cite."""

    place: Place
    check: ClaimCheck
    parts: list[Part]
    texts: dict[str, Text]
    # Folded. With one, the value must stand inside it.
    quote: str | None = None

    def quoted(self, source: str, start: int = 0) -> Iterator[Span]:
        text = self.texts[source]
        yield from TEXT.find(text, self.quote or "", start, len(text.original))

    def places(self, part: Part, source: str, start: int, end: int) -> Iterator[Span]:
        """Each place between two offsets that bears a part out."""
        if part.wanted is None or (text := self.texts.get(source)) is None:
            return
        windows: Sequence[Span] | Iterator[Span] = [(start, end)]
        if self.quote is not None:
            # Folding can have shortened the quote's passage, though not by this much.
            quoted = self.quoted(source, max(start - 8 * len(self.quote), 0))
            windows = ((max(first, start), min(last, end)) for first, last in quoted)
        for first, last in windows:
            if first >= end:
                return
            for span in part.reader.find(text, part.wanted, first, last) if first < last else ():
                if part.labels is None or part.labels.fit(text, span):
                    yield span

    def everywhere(self, part: Part, after: Passage | None = None) -> Iterator[Passage]:
        """From a passage on, and then all round, so that a list in its source's order takes one pass."""
        if after and (text := self.texts.get(after.source)):
            for span in self.places(part, after.source, after.end, len(text.original)):
                yield Passage(after.source, *span)
        for source, text in self.texts.items():
            for span in self.places(part, source, 0, len(text.original)):
                yield Passage(source, *span)
