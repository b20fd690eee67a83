"""The only changes ever made to a model's output. Each is deterministic, and leaves a record."""

import copy
import re
from collections import Counter
from collections.abc import Sequence

from fivegate.schemas.contracts.contract import RetiredValues
from fivegate.schemas.json_schema.shape import Shape, find, parse_path
from fivegate.schemas.mistakes import Mistake, at, suggestion
from fivegate.schemas.records.outcome import MAX_REASON_CHARACTERS, Reason
from fivegate.schemas.values import Json, JsonObject

_REASONING_TAGS = "think|thinking|thought|reasoning"
_REASONING_OPENS = re.compile(rf"\s*<({_REASONING_TAGS})>")
_REASONING_TAG = re.compile(rf"<(/?)(?:{_REASONING_TAGS})>")
_PAYLOAD_OPENS = re.compile(r"\s*[{\[`~]")
_FENCE_OPENS = re.compile(r"\s*(```+|~~~+)(?:[ \t]*json)?[ \t]*(?:\r?\n|(?=[{\[]))", re.IGNORECASE)


def unwrap(text: str, allowed: Sequence[str], error: str) -> tuple[str, list[JsonObject]]:
    """Take off what surrounds a payload. Each repair names the span of the original text that it kept."""
    start, end = 0, len(text)
    repairs = []
    for name, repair in (("reasoning", _after_reasoning), ("fence", _inside_fence)):
        if name in allowed and (span := repair(text, start)):
            start, end = span
            repairs.append({"repair": name, "error": error, "kept": [start, end]})
    return text[start:end], repairs


def _after_reasoning(text: str, start: int) -> tuple[int, int] | None:
    opening = _REASONING_OPENS.match(text, start)
    if opening is None:
        # A chat template can write the opening tag. But what begins as a payload may only quote the other.
        tag = None if _PAYLOAD_OPENS.match(text, start) else _REASONING_TAG.search(text, start)
        return (tag.end(), len(text)) if tag and tag[1] else None
    closing = f"</{opening[1]}>"
    position = text.find(closing, opening.end())
    return None if position < 0 else (position + len(closing), len(text))


def _inside_fence(text: str, start: int) -> tuple[int, int] | None:
    opening = _FENCE_OPENS.match(text, start)
    trimmed = text.rstrip()
    if opening is None or not trimmed.endswith(opening[1], opening.end()):
        return None
    return opening.end(), len(trimmed) - len(opening[1])


class Retirements:
    """Maps enum values that the schema no longer allows to the ones that replaced them."""

    def __init__(self, tables: Sequence[RetiredValues], shape: Shape) -> None:
        self._tables = []
        for index, table in enumerate(tables):
            with at(index, "field"):
                path = parse_path(table.field)
                choices = shape.at(path).choices
                if choices is None:
                    raise Mistake("is not an enum of strings")
            for old, new in table.map.items():
                if old in choices:
                    raise Mistake("is still allowed by the schema", index, "map", old)
                if new not in choices:
                    raise Mistake(f"the schema has no '{new}'{suggestion(new, choices)}", index, "map", old)
            self._tables.append((path, table))

    def apply(self, payload: Json, violation: Reason) -> tuple[Json, list[JsonObject]]:
        """One repair is recorded for each field and retired value, however long its list."""
        repairs: list[JsonObject] = []
        payload = copy.deepcopy(payload) if self._tables else payload
        for path, table in self._tables:
            counts: Counter[str] = Counter()
            for place, old in list(find(payload, path)):
                if isinstance(old, str) and old in table.map:
                    holder = payload
                    for step in place[:-1]:
                        holder = holder[step]
                    holder[place[-1]] = table.map[old]
                    counts[old] += 1
            repairs += [
                {
                    "repair": "retired_value",
                    "error": violation.message[:MAX_REASON_CHARACTERS],
                    "field": table.field,
                    "from": old,
                    "to": table.map[old],
                    "count": count,
                    "version": table.version,
                }
                for old, count in counts.items()
            ]
        return payload, repairs
