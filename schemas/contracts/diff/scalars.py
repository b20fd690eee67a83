"""Changes to the keywords that hold no subschema."""

import math
from collections.abc import Iterator

from fivegate.schemas.contracts.diff.change import (
    ABSENT,
    LOOSER,
    TIGHTER,
    UNKNOWN,
    Impact,
    altered,
    of_sets,
    same,
)
from fivegate.schemas.json_schema.keywords import KINDS, allowed_kinds, kind_of, listed_values, type_names
from fivegate.schemas.values import JsonObject

# Each bound's keywords, its sign (1 where a higher figure is tighter), and its value when absent.
_BOUNDS = [
    (("minimum", "exclusiveMinimum"), 1, -math.inf),
    (("maximum", "exclusiveMaximum"), -1, math.inf),
    *(((f"min{of}",), 1, 0) for of in ("Length", "Items", "Properties")),
    *(((f"max{of}",), -1, math.inf) for of in ("Length", "Items", "Properties")),
]
_TESTS = ("pattern", "format", "multipleOf", "uniqueItems")
SCALAR_KEYWORDS = {"type", "enum", "const", *_TESTS}.union(*(keywords for keywords, _, _ in _BOUNDS))


def scalar_changes(old: JsonObject, new: JsonObject) -> Iterator[tuple[str, Impact]]:
    yield from _values(old, new)
    for keywords, sign, absent in _BOUNDS:
        before, after = (_tightness(node, keywords, sign, absent) for node in (old, new))
        if before != after:
            changed = [each for each in keywords if old.get(each) != new.get(each)]
            what = ", ".join(
                f"{key} {altered(old.get(key, ABSENT), new.get(key, ABSENT))}" for key in changed
            )
            yield what, TIGHTER if after > before else LOOSER
    for keyword in _TESTS:
        was, now = old.get(keyword) or ABSENT, new.get(keyword) or ABSENT
        if same(was, now):
            continue
        impact = TIGHTER if was is ABSENT else LOOSER if now is ABSENT else UNKNOWN
        if type(was) is type(now) is int:
            impact = of_sets(was % now, now % was)
        yield f"{keyword} {altered(was, now)}", impact


def _values(old: JsonObject, new: JsonObject) -> Iterator[tuple[str, Impact]]:
    before, after = allowed_kinds([old]), allowed_kinds([new])
    was, now = _listed(old, before), _listed(new, after)
    if was is not None and now is not None:
        if lost := [text for text in was if text not in now]:
            yield f"no longer takes {_some(lost)}", TIGHTER
        if gained := [text for text in now if text not in was]:
            yield f"now also takes {_some(gained)}", LOOSER
        return
    if before != after:
        impact = of_sets(set(before) - set(after), set(after) - set(before))
        yield f"type {describe_kinds(before)} → {describe_kinds(after)}", impact
    if now is not None:
        yield f"now takes only {_some(now)}", TIGHTER
    if was is not None:
        yield f"no longer limited to {_some(was)}", LOOSER


def describe_kinds(kinds: list[str]) -> str:
    return "any" if len(kinds) == len(KINDS) else " or ".join(type_names(kinds)) or "none"


def _listed(node: JsonObject, kinds: list[str]) -> list[str] | None:
    values = listed_values([node])
    return None if values is None else [text for text, value in values.items() if kind_of(value) in kinds]


def _tightness(node: JsonObject, keywords: tuple[str, ...], sign: int, absent: float) -> tuple[float, bool]:
    given = [(sign * node[each], each.startswith("exclusive")) for each in keywords if each in node]
    return max(given, default=(sign * absent, False))


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:5]) + (f" and {len(texts) - 5} more" if len(texts) > 5 else "")
