"""What a provider asks of a compiled schema as a whole."""

from collections.abc import Iterator

from fivegate.schemas.contracts.compile.parts import Inexpressible
from fivegate.schemas.contracts.compile.profile import Profile
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.values import JsonObject

_LONG_ENUM = 250


def check_whole(schema: JsonObject, profile: Profile) -> None:
    if profile.object_root and schema.get("type") != "object":
        found = "a union" if "anyOf" in schema else f"of the type {schema.get('type')}"
        raise Inexpressible((), f"is {found}, but {profile.name} needs an object; put it in a field of one")
    if not _can_end(schema):
        cause = f"is recursive and would never end, since {profile.name} writes every field"
        raise Inexpressible((), f"{cause}; let the recursive field be null, or a list")
    for name, count in _sizes(schema).items():
        if count > profile.limits.get(name, count):
            what = name.replace("_", " ")
            raise Inexpressible((), f"has {count} {what}, and {profile.name} takes {profile.limits[name]}")


def _sizes(schema: JsonObject) -> dict[str, int]:
    """A definition counts once, however often it is used."""
    nodes = SchemaReader(schema).subschemas()
    fields = [(node, name, child) for node in nodes for name, child in node.get("properties", {}).items()]
    enums = [node["enum"] for node in nodes if "enum" in node]
    lengths = [(len(values), sum(len(str(value)) for value in values)) for values in enums]
    names = [*schema.get("$defs", ()), *(name for _, name, _ in fields)]
    return {
        "properties": len(fields),
        "optional_properties": len(fields) - sum(len(node.get("required", ())) for node in nodes),
        "union_properties": sum("anyOf" in child for _, _, child in fields),
        "levels": _levels(schema, schema, {}),
        "enum_values": sum(count for count, _ in lengths),
        "characters": sum(map(len, names)) + sum(length for _, length in lengths),
        "characters_in_long_enum": max(
            (length for count, length in lengths if count > _LONG_ENUM), default=0
        ),
    }


def _levels(node: JsonObject, root: JsonObject, known: dict[str, int]) -> int:
    if name := _target(node):
        if name not in known:
            known[name] = 0
            known[name] = _levels(root["$defs"][name], root, known)
        return known[name]
    deepest = max((_levels(child, root, known) for child in _children(node)), default=0)
    return deepest + (node.get("type") == "object")


def _can_end(schema: JsonObject) -> bool:
    finite: set[str] = set()

    def ends(node: JsonObject) -> bool:
        if name := _target(node):
            return name in finite
        if "anyOf" in node:
            return any(map(ends, node["anyOf"]))
        if node.get("minItems"):
            return all(map(ends, _children(node)))
        return all(ends(node.get("properties", {}).get(name, {})) for name in node.get("required", ()))

    while more := {name for name, node in schema.get("$defs", {}).items() if ends(node)} - finite:
        finite |= more
    return ends(schema)


def _target(node: JsonObject) -> str:
    return str(node.get("$ref", "")).removeprefix("#/$defs/")


def _children(node: JsonObject) -> Iterator[JsonObject]:
    yield from node.get("properties", {}).values()
    yield from (*node.get("anyOf", ()), *node.get("prefixItems", ()))
    if "items" in node:
        yield node["items"]
