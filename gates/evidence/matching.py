"""Literal matching, blind only to differences that carry no meaning."""

import re
import unicodedata

# Latin and Persian letters and marks that no step changes, alone or together.
_ALREADY_FOLDED = re.compile(r"[\x00-\u024fء-غفقل-وپچژکگی،؛؟\u200c]*")
_LETTER_VARIANTS = {"ي": "ی", "ى": "ی", "ك": "ک", "ـ": ""}
# Arabic presentation forms. Compatibility folding stops there, since elsewhere it turns 10² into 102.
_SHAPED_LETTERS = re.compile(r"[\ufb50-\ufdff\ufe70-\ufefc]+")
_OTHER_DIGITS = re.compile(r"[^\D0-9]")
# Normalising a run of combining marks takes quadratic time, so one that no language has is cut up.
_LONG_RUN = re.compile(r"([^\w\x00-\x7f]{64})")
_HYPHENS = "-‐‑"
_NUMBER_SEPARATORS = ".,٫٬"
_HALF_SPACE = "\u200c"

# Counted in characters searched. A step in Python costs about as much as a thousand.
_MAX_EFFORT = 500_000_000
_STEP = 1000


class TooMuchToSearch(Exception):
    pass


def fold(text: str) -> str:
    """Fold Unicode normal form, white space, the script of digits, and Arabic and Persian letter variants."""
    if not (text.isascii() or _ALREADY_FOLDED.fullmatch(text)):
        text = _SHAPED_LETTERS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        composed = [unicodedata.normalize("NFC", piece) for piece in _LONG_RUN.split(text)]
        text = _OTHER_DIGITS.sub(lambda match: str(int(match[0])), "".join(composed))
        for variant, letter in _LETTER_VARIANTS.items():
            text = text.replace(variant, letter)
    return " ".join(text.split())


class Search:
    """One record's searches in folded text. At worst their cost is claims times sources, so it is capped.

    Each search starts at the last match in its text, so claims in the text's own order take one pass.
    """

    def __init__(self) -> None:
        self._effort = 0
        self._last: dict[str, int] = {}

    def finds(self, words: str, text: str, *, whole: bool) -> bool:
        """With `whole`, they must not be part of a longer word, tag or number."""
        if not words:
            return False
        last = self._last.get(text, 0)
        return self._finds(words, text, whole, last, len(text)) or self._finds(
            words, text, whole, 0, min(last + len(words) - 1, len(text))
        )

    def _finds(self, words: str, text: str, whole: bool, position: int, end: int) -> bool:
        while True:
            start = text.find(words, position, end)
            self._effort += (end if start < 0 else start + len(words)) - position + _STEP
            if self._effort > _MAX_EFFORT:
                raise TooMuchToSearch
            if start < 0:
                return False
            if not whole or is_whole(words, text, start):
                self._last[text] = start
                return True
            position = start + 1


def is_whole(words: str, text: str, start: int) -> bool:
    end = start + len(words)
    if text[start - 1 : start] == " " == text[end : end + 1]:
        return True
    before, after = text[max(start - 2, 0) : start][::-1], text[end : end + 2]
    negated = words[0].isdigit() and before[:1] in ("-", "−")
    return not (negated or _continues(words[0], before) or _continues(words[-1], after))


def _continues(edge: str, beyond: str) -> bool:
    """`beyond` is the two characters past one edge of a match, nearest first."""
    near, far = beyond[:1], beyond[1:]
    if not near or near == " ":
        return False
    if near.isalnum() or near == "_" or unicodedata.category(near).startswith("M"):
        return True
    if near in _NUMBER_SEPARATORS:
        return edge.isdigit() and far.isdigit()
    if near == _HALF_SPACE:
        return edge.isalpha() and far.isalpha()
    return near in _HYPHENS and far.isalnum()
