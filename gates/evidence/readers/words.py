"""Text and names: the value's own characters, on whole words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fivegate.gates.evidence import folding
from fivegate.gates.evidence.folding import Folded, Span
from fivegate.gates.evidence.readers.reader import Mention
from fivegate.gates.evidence.text import STEP, Text


@dataclass(frozen=True, eq=False)
class WordsReader:
    fold: Callable[[str], Folded]
    folded: Callable[[Text], Folded]

    def wanted(self, value: Any) -> str | None:
        return self.fold(value).text.strip(" ") or None

    def find(self, text: Text, wanted: str, start: int, end: int) -> Span | None:
        folded = self.folded(text)
        position, last = folded.position(start), folded.position(end)
        while True:
            found = folded.text.find(wanted, position, last)
            text.effort.spend((last if found < 0 else found + len(wanted)) - position + STEP)
            if found < 0:
                return None
            span = folded.original(found, found + len(wanted))
            if span[0] >= start and text.is_whole(*span):
                return span
            position = found + 1

    def mentions(self, text: Text) -> Sequence[Mention]:
        return ()

    def show(self, reading: Any) -> str:
        return str(reading)


TEXT = WordsReader(folding.as_words, lambda text: text.words)
NAME = WordsReader(folding.as_name, lambda text: text.name)
