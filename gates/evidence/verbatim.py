"""A shortcut for words that a model has copied exactly, as it mostly does. No text is folded for it."""

from collections.abc import Iterable

from fivegate.gates.evidence.search import Passage
from fivegate.gates.evidence.text import Effort
from fivegate.schemas.records.submission import Source
from fivegate.schemas.values import Json


def copied(
    words: Json, sources: Iterable[Source], effort: Effort, within: Passage | None = None
) -> Passage | None:
    """Where they stand between spaces, so that no folding could change the answer. None decides nothing."""
    # A tatweel passes for a letter, and is folded away.
    if not (type(words) is str and words[:1].isalnum() and words[0] != "ـ" and not words[-1].isspace()):
        return None
    for source in sources:
        text = source.text or ""
        if within is None:
            start = text.find(words)
            effort.spend(len(text) if start < 0 else start)
        else:
            start = text.find(words, within.start, within.end) if source.id == within.source else -1
        end = start + len(words)
        if (
            start >= 0
            and text[start - 1 : start] in " \n"
            and text[end : end + 2].lstrip(".,:;")[:1] in " \n"
        ):
            return Passage(source.id, start, end)
    return None
