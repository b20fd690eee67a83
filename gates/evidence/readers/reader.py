"""What the gate asks of a reader, and how a reader of typed values answers it."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from fivegate.gates.evidence.folding import Span
from fivegate.gates.evidence.text import STEP, Text

_EFFORT_A_CHARACTER, _EFFORT_A_MENTION = 35, 3 * STEP


class Mention(NamedTuple):
    """The longest stretch of text that spells one value. It states the value only if it has one reading."""

    start: int
    end: int
    readings: frozenset[Any] = frozenset()
    # What a careless reader might take it for, and why it is not that.
    resembles: frozenset[Any] = frozenset()
    doubt: str = ""


class Reader(Protocol):
    def wanted(self, value: Any) -> Hashable | None:
        """A claim's value as a reading, or None if it is no value of this kind."""

    def find(self, text: Text, wanted: Any, start: int, end: int) -> Span | None:
        """The first place between two offsets that states it."""

    def mentions(self, text: Text) -> Sequence[Mention]:
        """All that it reads in a text, for a rejection to tell."""

    def show(self, reading: Any) -> str: ...


class Scanner(ABC):
    """Reads a text once, however many claims cite it. Each of the contract's locales has its own scan."""

    # Which setting decides between two readings.
    remedy = "name only the locale that it is written in, under 'locales'"

    @abstractmethod
    def scans(self, text: Text) -> Iterable[Iterable[Mention]]:
        """With the offsets of `text.laid_out`."""

    def keys(self, reading: Any) -> Iterable[Hashable]:
        """The wanted values that a reading bears out."""
        return (reading,)

    def show(self, reading: Any) -> str:
        return str(reading)

    def find(self, text: Text, wanted: Any, start: int, end: int) -> Span | None:
        if (index := text.kept.get((self, "index"))) is None:
            index = {}
            for mention in self.mentions(text):
                for key in self.keys(*mention.readings) if len(mention.readings) == 1 else ():
                    index.setdefault(key, []).append(mention[:2])
            text.kept[self, "index"] = index
        spans = index.get(wanted, ())
        text.effort.spend(STEP)
        number = bisect_left(spans, (start, 0))
        return spans[number] if number < len(spans) and spans[number][1] <= end else None

    def mentions(self, text: Text) -> list[Mention]:
        original = text.laid_out.original
        return [
            Mention(*original(it.start, it.end), it.readings, it.resembles, it.doubt)
            for it in self.scanned(text)
        ]

    def scanned(self, text: Text) -> list[Mention]:
        """With the offsets of `text.laid_out`."""
        if (kept := text.kept.get(self)) is None:
            found = []
            for scan in self.scans(text):
                text.effort.spend(_EFFORT_A_CHARACTER * len(text.original))
                for mention in scan:
                    text.effort.spend(_EFFORT_A_MENTION)
                    found.append(mention)
            kept = text.kept[self] = _merged(found)
        return kept


def _merged(mentions: list[Mention]) -> list[Mention]:
    """Where locales overlap, they speak of one mention."""
    merged: list[Mention] = []
    for each in sorted(mentions, key=lambda mention: mention.start):
        if merged and each.start < (last := merged[-1]).end:
            readings, resembles = last.readings | each.readings, last.resembles | each.resembles
            merged[-1] = Mention(
                last.start, max(last.end, each.end), readings, resembles, last.doubt or each.doubt
            )
        else:
            merged.append(each)
    return merged
