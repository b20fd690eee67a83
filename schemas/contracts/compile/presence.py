"""Conditions on which fields are present. Closing an object, or requiring all its fields, may defeat them."""

from collections.abc import Iterator

from fivegate.schemas.contracts.compile.parts import Inexpressible, Part, given
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.values import Json

_CONDITIONAL = ("not", "oneOf", "anyOf", "then", "else", "dependentSchemas", "dependencies")


def check_closable(reader: SchemaReader, parts: list[Part], names: list[str], provider: str) -> None:
    """Raise if an open object needs a key that it does not name."""
    only = f"{provider} writes only the fields under 'properties'"
    for part, _, least in given(parts, "minProperties"):
        if least > len(names):
            raise Inexpressible(part.place, f"needs {least} keys (minProperties), but {only}")
    for part, keyword, value in given(parts, "required", "dependentRequired", *_CONDITIONAL):
        for name, wanted in _demands(reader, {keyword: value}, True, set()):
            if wanted and name not in names:
                raise Inexpressible(part.place, f"needs '{name}' ({keyword}), but {only}; describe it there")


def check_fillable(
    reader: SchemaReader, parts: list[Part], names: list[str], optional: list[str], provider: str
) -> None:
    """Raise if an object may not have all of its fields at once."""
    remedy = f"but {provider} writes every field; let the optional ones be null instead"
    for part, _, most in given(parts, "maxProperties"):
        if most < len(names):
            raise Inexpressible(part.place, f"may have {most} of its fields (maxProperties), {remedy}")
    for part, keyword, needs in given(parts, "dependentRequired"):
        for name in optional:
            if not set(needs.get(name, ())) <= set(names):
                raise Inexpressible(part.place, f"needs '{name}' to be absent ({keyword}), {remedy}")
    for part, keyword, value in given(parts, *_CONDITIONAL):
        for name, wanted in _demands(reader, {keyword: value}, True, set()):
            if not wanted and name in optional:
                raise Inexpressible(part.place, f"may need '{name}' to be absent ({keyword}), {remedy}")


def _demands(
    reader: SchemaReader, node: Json, holds: bool, seen: set[tuple[int, bool]]
) -> Iterator[tuple[str, bool]]:
    """The fields that may have to be present (True) or absent (False) for a schema to hold, or to fail."""
    if isinstance(node, list):
        yield from ((name, holds) for name in node)
    if not isinstance(node, dict) or (id(node), holds) in seen:
        return
    seen.add((id(node), holds))
    yield from ((name, not holds) for name, child in node.get("properties", {}).items() if child is False)
    children = [node.get("required"), node.get("then"), node.get("else")]
    children += [reader.resolve(node["$ref"])] if "$ref" in node else []
    for keyword in ("allOf", "anyOf", "oneOf"):
        children += node.get(keyword, ())
    for keyword in ("dependentRequired", "dependentSchemas", "dependencies"):
        children += node.get(keyword, {}).values()
    for child in children:
        yield from _demands(reader, child, holds, seen)
    for child in (node.get("not"), *node.get("oneOf", ())):
        yield from _demands(reader, child, not holds, seen)
