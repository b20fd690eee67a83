"""Why a value was not found: what was read in its place, or what left it in doubt."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from msgspec.structs import replace

from fivegate.gates.cel.expressions import show
from fivegate.gates.evidence.checks import Part
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.readers.words import NAME, TEXT
from fivegate.gates.evidence.search import Sought

_MAX_TOLD = 4
_MAX_LOOKED_AT = 2000


def listed(references: Iterable[str]) -> str:
    return "the source " + " or ".join(f"'{reference}'" for reference in references)


def complaint(sought: Sought, part: Part) -> str:
    where = listed(sought.texts)
    if part.wanted is None:
        return (
            f"{show(part.value)!r} is empty, or not written as a value of its kind, so it is not in {where}"
        )
    is_amount = sought.check.terms.amount and isinstance(part.wanted, Decimal)
    value = f"the amount {part.wanted:f}" if is_amount else show(part.value)
    if sought.quote is not None and replace(sought, quote=None, quoted=None).anywhere(part):
        return f"{value} is in {where}, but not inside the quote"
    if part.labels and sought.anywhere(replace(part, labels=None)):
        beside = "after one of its labels" if part.labels.wanted else "apart from its not_labels"
        return f"{value} is in {where}, but not {beside}{_read_instead(sought, part)}"
    name = NAME.wanted(show(part.value)) if part.reader is TEXT else None
    if name and sought.anywhere(replace(part, reader=NAME, wanted=name)):
        return f"{value} is in {where} only in another case, spacing or punctuation; 'as: name' ignores those"
    return f"{value} is not in {where}{_doubt(sought, part) or _read_instead(sought, part)}"


def _doubt(sought: Sought, part: Part) -> str:
    reader, undated = part.reader, ""
    if not isinstance(reader, Scanner):
        return ""
    for source, mention in _in_reach(sought, part):
        place = f"what stands at character {mention.start}" + (
            f" of '{source}'" if len(sought.texts) > 1 else ""
        )
        readings = sorted(map(reader.show, mention.readings))
        is_among = any(part.wanted in reader.keys(each) for each in mention.readings)
        if is_among and len(readings) > 1:
            return f": {place} can be {' or '.join(readings[:_MAX_TOLD])}; {reader.remedy}"
        if part.wanted in mention.resembles and not mention.readings:
            return f": {place} {mention.doubt}"
        if isinstance(part.wanted, Decimal) and part.wanted.copy_abs() in mention.resembles:
            return f": {place} {f'reads {readings[0]}' if readings else mention.doubt}"
        if mention.doubt and not (mention.readings or mention.resembles):
            undated = undated or f": {place} {mention.doubt}"
    return undated


def _read_instead(sought: Sought, part: Part) -> str:
    readings = (
        each
        for _, mention in _in_reach(sought, part)
        if len(mention.readings) == 1
        for each in mention.readings
    )
    read = list(dict.fromkeys(map(part.reader.show, readings)))
    if not read:
        return ""
    there = "there it" if part.labels or sought.quote else "it"
    return f"; {there} has {', '.join(read[:_MAX_TOLD])}{' and others' * (len(read) > _MAX_TOLD)}"


def _in_reach(sought: Sought, part: Part) -> Iterator[tuple[str, Mention]]:
    """The mentions that would have counted: inside the quote, and after the labels."""
    for source, text in sought.texts.items():
        start, end = 0, len(text.original)
        if sought.quote is not None:
            start, end = TEXT.find(text, sought.quote, start, end) or (0, 0)
        within = [each for each in part.reader.mentions(text) if start <= each.start and each.end <= end]
        for mention in within[:_MAX_LOOKED_AT]:
            if part.labels is None or part.labels.fit(text, mention[:2]):
                yield source, mention
