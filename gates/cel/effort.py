"""Bounds the work that grows with the product of two sizes. CEL itself only counts the turns of loops."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import orjson

from fivegate.schemas.json_schema.shape import FieldPath, find

# Items, times the bytes that are read again for each.
MAX_REREAD = 10_000_000
REREADS_TOO_MUCH = f"reads over {MAX_REREAD:,} bytes, counting each value again for every item that uses it"


class Repetition(NamedTuple):
    """For each item or character at `over`, all that is at `reads` is read."""

    over: list[FieldPath]
    reads: list[FieldPath]

    def is_excessive(self, variables: Mapping[str, Any]) -> bool:
        values = (value for path in self.over for _, value in find(variables, path))
        turns = sum(len(value) for value in values if isinstance(value, str | list | dict))
        return rereads_too_much(turns, self.reads, variables)


def rereads_too_much(turns: int, paths: Iterable[FieldPath], variables: Mapping[str, Any]) -> bool:
    sizes = (max((_size(value) for _, value in find(variables, path)), default=0) for path in set(paths))
    return turns > 1 and turns * sum(sizes) > MAX_REREAD


def _size(value: Any) -> int:
    return len(orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS))
