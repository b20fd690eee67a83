"""One source's text, in the forms that readers need. Each is made once, when it is first asked for."""

from bisect import bisect_right
from collections.abc import Hashable
from datetime import date
from functools import cached_property
from typing import Any

from msgspec import Struct

from fivegate.gates.evidence import folding
from fivegate.gates.evidence.folding import DASHES, INVISIBLE, LETTER, Folded, Span, pattern

# In characters searched, for one record. A step in Python costs about as much as a thousand.
MAX_EFFORT, STEP = 500_000_000, 1000

_UNITS = {"line": pattern(r"\r\n|[\n\r\v\f\x85\u2028\u2029]"), "paragraph": pattern(r"\n[^\S\n]*\n|\u2029")}
_SEEN = rf"{INVISIBLE}*"
_PART = rf"[[{LETTER}\p{{N}}_]--{INVISIBLE}]"
_JOINER = rf"{_SEEN}[\{DASHES}/\\@&+]{_SEEN}"
# Matches where a word, tag, address or number goes on across a position.
_INSIDE = pattern(
    rf"""(?x)
      (?<={_PART}{_SEEN}) (?!(?<=[\p{{Latin}}\p{{N}}])\p{{Hangul}}) (?<!\u200b) (?!\u200b) {_SEEN} {_PART}
    | (?<={_PART}{_SEEN}) {_JOINER} {_PART} | (?<={_PART}{_JOINER}) {_SEEN} {_PART}
    | (?<=\d) [.,:'’٫٬] \d | (?<=\d[.,:'’٫٬]) \d
    | (?<=[-−]) (?<!{_PART}[-−]) \d                          # -5
    | (?<={_PART}) \. \p{{Ll}} | (?<={_PART}\.) \p{{Ll}}       # mary.ann, but neither No.53 nor "end.Next"
    | (?<=\b\p{{Lu}}) ['’] \p{{Lu}} | (?<=\b\p{{Lu}}['’]) \p{{Lu}} # O'Dell, but neither Ann's nor d'Or
    | (?<=[nN]) ['’] [tT] \b
    """
)


class TooMuchToRead(Exception):
    pass


class Effort(Struct, gc=False):
    """At worst, one record's reading costs its claims times its sources, so it is capped."""

    _spent: int = 0

    def spend(self, amount: int) -> None:
        self._spent += amount
        if self._spent > MAX_EFFORT:
            raise TooMuchToRead


class Text:
    def __init__(self, original: str, effort: Effort, written_on: date | None = None) -> None:
        self.original, self.effort, self.written_on = original, effort, written_on
        # What readers have made of it, each under its own key.
        self.kept: dict[Hashable, Any] = {}

    @cached_property
    def words(self) -> Folded:
        return folding.as_words(self.original)

    @cached_property
    def name(self) -> Folded:
        return folding.as_name(self.original)

    @cached_property
    def laid_out(self) -> Folded:
        return folding.as_laid_out(self.original)

    @cached_property
    def lower(self) -> str:
        """With the offsets of `laid_out`."""
        return folding.lowered(self.laid_out.text)

    def is_whole(self, start: int, end: int) -> bool:
        """Whether a span cuts no word, tag or number."""
        text = self.original
        return (not start or text[start - 1] == " " or not _INSIDE.match(text, start)) and (
            text[end : end + 2].lstrip(".,:;")[:1] in " " or not _INSIDE.match(text, end)
        )

    def unit_at(self, unit: str, position: int) -> Span:
        """The line or paragraph around a position."""
        if (breaks := self.kept.get(unit)) is None:
            found = [each.span() for each in _UNITS[unit].finditer(self.original)]
            breaks = self.kept[unit] = [(0, 0), *found, (len(self.original), len(self.original) + 1)]
        index = bisect_right(breaks, position, key=lambda span: span[1])
        return breaks[index - 1][1], breaks[index][0]
