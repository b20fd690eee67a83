"""What it costs to explain a violation of a recursive schema. Every branch of a union is then followed."""

from fivegate.schemas.json_schema.reader import SchemaReader, types_of
from fivegate.schemas.values import Json, JsonObject

_MOST_VISITS = 5000


def branching(reader: SchemaReader) -> int:
    """At most how many ways there are into one level of a payload. 1 unless the schema refers to itself."""
    nodes = reader.subschemas()
    unions = [node[keyword] for node in nodes for keyword in ("anyOf", "oneOf") if keyword in node]
    ways = 1 + sum(max(0, sum(map(_may_nest, union)) - 1) for union in unions)
    return ways if ways > 1 and _is_recursive(reader, nodes) else 1


def is_explicable(payload: Json, ways: int) -> bool:
    level, visits_each, visits = [payload], 1, 0
    while level and visits <= _MOST_VISITS:
        visits_each *= ways
        visits += visits_each * len(level)
        level = [part for value in level for part in _parts(value)]
    return visits <= _MOST_VISITS


def _may_nest(branch: Json) -> bool:
    return isinstance(branch, dict) and bool({"object", "array"} & {*(types_of(branch) or ["object"])})


def _is_recursive(reader: SchemaReader, nodes: list[JsonObject]) -> bool:
    if reader.unfollowable():
        return True
    # Each reference, with those inside its target. Whatever cannot be peeled off is in a cycle.
    places = [(reader.place(node), node["$ref"]) for node in nodes if "$ref" in node]
    within = {}
    for reference in {reference for _, reference in places}:
        if isinstance(target := reader.resolve(reference), dict):
            start = reader.place(target)
            within[reference] = {other for place, other in places if place[: len(start)] == start}
    while leaves := [reference for reference, others in within.items() if not others & within.keys()]:
        for reference in leaves:
            del within[reference]
    return bool(within)


def _parts(value: Json) -> Json:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
