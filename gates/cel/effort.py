"""The one allowance for an expression's work. It is counted and not timed, so every machine agrees."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from fivegate.schemas.json_schema.shape import FieldPath, find

# A step is one turn of a loop, or this many bytes that the turn reads again.
MAX_STEPS, BYTES_A_STEP = 1_000_000, 100

TOO_MUCH_EFFORT = (
    f"takes over {MAX_STEPS:,} steps: one for each turn of a loop, "
    f"and one for each {BYTES_A_STEP} bytes that are read again for every item"
)


def steps(turns: int, rereads: Iterable[FieldPath], variables: Mapping[str, Any]) -> int:
    size = sum(_size(value) for path in rereads for _, value in find(variables, path)) if turns else 0
    return turns + turns * size // BYTES_A_STEP


def _size(value: Any) -> int:
    return len(orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS))
