"""ECMA-262's word boundaries, for the backtracking engine, whose own count letters of every script."""

import copy
import re

from fivegate.schemas.json_schema import SchemaReader
from fivegate.schemas.values import Json

_BOUNDARIES = {
    r"\b": r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
    r"\B": r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
}
# A class is taken whole, since \b is a backspace there.
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


def with_ascii_boundaries(schema: Json) -> Json:
    schema = copy.deepcopy(schema)
    for node in SchemaReader(schema).subschemas():
        if "pattern" in node:
            node["pattern"] = _rewritten(node["pattern"])
        if by_pattern := node.get("patternProperties"):
            node["patternProperties"] = {_rewritten(pattern): child for pattern, child in by_pattern.items()}
    return schema


def _rewritten(pattern: str) -> str:
    return _ESCAPE_OR_CLASS.sub(lambda match: _BOUNDARIES.get(match[0], match[0]), pattern)
