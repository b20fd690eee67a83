"""A text with its typography folded away, and the way back to its own offsets."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from typing import TypeAlias

import regex

Span: TypeAlias = tuple[int, int]

# Scripts that put no space between words.
UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[\p{{L}}\p{{M}}--[{UNSPACED}]]"
# Not between two letters of one word.
EDGE = rf"(?:(?<!{LETTER})|(?!{LETTER}))"
# Begins a search. Most positions are inside a plain word, and the first test is the cheap one.
WORD_START = rf"(?!(?<=[a-z])[a-z])(?=\w){EDGE}"

DASHES = "-‐‑‒–−﹣－"
_ALIKE = {
    **dict.fromkeys(DASHES + "—―", "-"),
    **dict.fromkeys("‘’‛ʼ′´＇", "'"),
    **dict.fromkeys("“”„", '"'),
    **dict(zip("يىك", "ییک", strict=True)),
}
INVISIBLE = r"[\p{Cf}ـ]"
# Ligatures and Arabic presentation forms. Elsewhere, compatibility folding would turn 10² into 102.
_SHAPED = r"[\ufb00-\ufb06\ufb50-\ufdfb\ufe70-\ufefc\uff61-\uff9f]"
# Normalising a run of marks takes quadratic time, so one that no language has is cut up.
_COMPOSED = r"\P{M}?\p{M}{1,64}|[\u1100-\u11ff]{2,3}"


def pattern(source: str) -> "regex.Pattern[str]":
    return regex.compile(source, regex.V1)


def any_of(phrases: Iterable[str], between: str = r"[ \u00a0-]?") -> str:
    """A pattern for the longest of the phrases, however their words are set apart."""
    tree = _tree({" ".join(each.replace("-", " ").split()) for each in phrases} - {""}, between)
    return f"(?:{tree or '(?!)'})"


def _tree(phrases: set[str], between: str) -> str:
    """Phrases that begin alike share their beginning, or each would be tried in turn at every position."""
    branches = [
        (between if first == " " else regex.escape(first)) + _tree({each[1:] for each in alike}, between)
        for first, alike in groupby(sorted(phrases - {""}, reverse=True), key=lambda each: each[0])
    ]
    if len(branches) == 1 and "" not in phrases:
        return branches[0]
    return f"(?:{'|'.join(branches)}){'?' * ('' in phrases)}" if branches else ""


class Folded:
    """`table` replaces one character by one. What `irregular` matches is then given to `fold`."""

    __slots__ = ("_ends", "_starts", "text")

    def __init__(self, text: str, irregular: "regex.Pattern[str] | None", fold: Callable[[str], str]) -> None:
        # Each stretch whose length has changed: its span here, and its span in the original.
        self._starts: list[tuple[int, int, int, int]] = []
        self._ends: list[int] = []
        self.text = (
            irregular.sub(lambda match: self._note(match, fold(match[0])), text) if irregular else text
        )

    def original(self, start: int, end: int) -> Span:
        return (self._back(start, 2), self._back(end - 1, 3)) if self._starts else (start, end)

    def position(self, original: int) -> int:
        """Where an offset of the original stands here."""
        if not self._starts:
            return original
        if not (index := bisect_right(self._ends, original)):
            return min(original, self._starts[0][0])
        _, end, _, original_end = self._starts[index - 1]
        ahead = self._starts[index][0] if index < len(self._starts) else len(self.text)
        return min(end + original - original_end, ahead)

    def _note(self, match: "regex.Match[str]", folded: str) -> str:
        start, end = match.span()
        if len(folded) != end - start:
            here = start + (self._starts[-1][1] - self._starts[-1][3] if self._starts else 0)
            self._starts.append((here, here + len(folded), start, end))
            self._ends.append(end)
        return folded

    def _back(self, position: int, side: int) -> int:
        index = bisect_right(self._starts, position, key=lambda stretch: stretch[0])
        if not index:
            return position + side - 2
        stretch = self._starts[index - 1]
        return stretch[side] if position < stretch[1] else stretch[3] + position - stretch[1] + side - 2


class _Table(dict[int, str]):
    """For `str.translate`, filled as characters are met."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def __missing__(self, code: int) -> str:
        changed = self._change(chr(code))
        # Text cannot make it grow past the characters that are in use.
        if code < 0x10000:
            self[code] = changed
        return changed


def _plain(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    if "！" <= character <= "～" or "￠" <= character <= "￦":
        return unicodedata.normalize("NFKC", character)[0]
    if character.isspace() and character not in " \t\n\r":
        return (
            "\n"
            if character in "\v\f\x85\u2028\u2029"
            else "\t"
            if character in "\u2001\u2003\u3000"
            else "\u00a0"
        )
    return _ALIKE.get(character) or unicodedata.normalize("NFC", character)[0]


def _lower(character: str) -> str:
    """Accents go too, since people leave them out."""
    base = unicodedata.normalize("NFD", character)[0] if character < "\u0530" else character
    return "i" if base == "ı" else base.lower()[0]


_PLAIN, _LOWER = _Table(_plain), _Table(_lower)
_SPACED = _Table(lambda character: " " if character.isspace() else _plain(character))
_CASELESS = _Table(lambda character: "i" if character in "İı" else _plain(character).lower()[0])
_LETTERS = rf"{INVISIBLE}+|{_SHAPED}+|{_COMPOSED}"
_IRREGULAR = pattern(_LETTERS)
_IRREGULAR_OR_GAP = pattern(rf"[ {INVISIBLE}]{{2,}}|{_LETTERS}")
_NOT_IN_A_NAME = pattern(
    rf"(?:[\s{INVISIBLE}]|(?<![0-9])\p{{P}}|\p{{P}}(?![0-9]))+|[ßς]|{_SHAPED}+|{_COMPOSED}"
)
# Latin, and Persian as it is typed today. Most text holds nothing else, and only its gaps need folding.
_UNUSUAL = re.compile(r"[^ -~\u200c\u00c0-\u024fء-غفقل-وپچژکگی،؛؟]")
_GAP = pattern(r"[ \u200c]{2,}|\u200c")
_UNSEEN, _SHAPE = pattern(INVISIBLE), pattern(_SHAPED)


def _letters(stretch: str) -> str:
    stretch = _UNSEEN.sub("", stretch)
    # Only the Arabic yeh composes with a hamza.
    stretch = stretch.replace("ی\u0654", "ئ")
    return unicodedata.normalize("NFKC" if _SHAPE.match(stretch) else "NFC", stretch).translate(_PLAIN)


def _in_words(stretch: str) -> str:
    return (
        " "
        if (" " in stretch and not stretch.strip(" ").isprintable()) or stretch.isspace()
        else _letters(stretch)
    )


def _closed(gap: str) -> str:
    return " " if " " in gap else ""


def _in_a_name(stretch: str) -> str:
    return "".join(
        each for each in _letters(stretch).casefold() if unicodedata.category(each)[0] not in "PZC"
    )


def as_words(text: str) -> Folded:
    """Blind to normal form, ligatures, joiners, the script of digits, and kinds of space, dash and quote."""
    if text.isprintable() if text.isascii() else not _UNUSUAL.search(text):
        return Folded(text, _GAP if "  " in text or "\u200c" in text else None, _closed)
    return Folded(text.translate(_SPACED), _IRREGULAR_OR_GAP, _in_words)


def as_name(text: str) -> Folded:
    """Also blind to letter case, spacing, and punctuation that is not between digits."""
    return Folded(text.translate(_CASELESS), _NOT_IN_A_NAME, _in_a_name)


def as_laid_out(text: str) -> Folded:
    """Keeps lines and gaps, since one space can join a number's groups and any other parts two columns."""
    return Folded(text, None, str) if text.isascii() else Folded(text.translate(_PLAIN), _IRREGULAR, _letters)


def lowered(laid_out: str) -> str:
    """Of the same length."""
    return laid_out.translate(_LOWER)


@cache
def keyword(word: str) -> str:
    """A word from a contract or from locale data, as it would stand in `lowered` text."""
    return lowered(as_laid_out(word).text).replace("\u00a0", " ").strip()
