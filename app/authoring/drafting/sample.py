"""A plain value for a schema, as a first case for its author to edit. A pattern is beyond it."""

import math

from fivegate.schemas.json_schema.keywords import allowed_kinds
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.values import Json, JsonObject

SOURCE_ID = "note"

_MAX_DEPTH = 8
_MAX_FULL_DEPTH = 5
_FORMATS = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T09:00:00Z",
    "duration": "PT1H",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "09:00:00Z",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def sample(reader: SchemaReader, node: Json, full: bool, within: tuple[int, ...] = ()) -> Json:
    """With `full`, optional fields are filled too, as far as they do not recur."""
    said = _merged(reader, node, set())
    if listed := said.get("examples") or said.get("enum") or ([said["const"]] if "const" in said else None):
        return "supported" if "supported" in listed else next(iter(listed))
    kinds = allowed_kinds([said]) if "type" in said else ["object" if "properties" in said else "string"]
    if len(within) > _MAX_DEPTH or id(node) in within:
        return [] if "array" in kinds else None
    within = (*within, id(node))
    match kinds[0] if kinds else "null":
        case "object":
            fields = said.get("properties", {})
            value = {
                name: sample(reader, fields.get(name), full, within) for name in said.get("required", ())
            }
            for name in fields if full and len(within) < _MAX_FULL_DEPTH else ():
                if name not in value and (more := sample(reader, fields[name], full, within)) is not None:
                    value[name] = more
            if "evidence_refs" in value:
                value |= {"status": "supported", "evidence_refs": [SOURCE_ID]}
                value |= {"value": sample(reader, fields.get("value"), full, within)}
            return value
        case "array":
            leading = [sample(reader, item, full, within) for item in said.get("prefixItems", ())]
            item = sample(reader, said.get("items"), full, within)
            return leading or ([] if item is None else [item] * min(int(said.get("minItems") or 1), 100))
        case "string":
            text = "example".ljust(min(int(said.get("minLength", 0)), 1000), "x")
            return _FORMATS.get(said.get("format", ""), text[: int(said.get("maxLength", len(text)))])
        case "number" | "integer":
            low = said.get("minimum", math.floor(said.get("exclusiveMinimum", -(2**53))) + 1)
            high = said.get("maximum", math.ceil(said.get("exclusiveMaximum", 2**53)) - 1)
            return min(max(said.get("multipleOf", 1), low), high)
        case "boolean":
            return False
    return None


def _merged(reader: SchemaReader, node: Json, seen: set[int]) -> JsonObject:
    """A node's keywords, with those of its references and of its first alternative."""
    if not isinstance(node, dict) or id(node) in seen:
        return {}
    seen.add(id(node))
    said = reader.keywords(node)
    others = [reader.resolve(said["$ref"])] if "$ref" in said else []
    for other in (*others, *said.get("allOf", ()), *said.get("anyOf", ())[:1], *said.get("oneOf", ())[:1]):
        more = _merged(reader, other, seen)
        said = more | said
        if "properties" in more:
            said["properties"] = more["properties"] | said["properties"]
            said["required"] = [*said.get("required", ()), *more.get("required", ())]
    return said
