"""Keywords that look like constraints, and that a validator passes over in silence."""

import copy
from collections.abc import Iterator
from difflib import get_close_matches

import orjson

from fivegate.schemas.json_schema.keywords import (
    ANNOTATIONS,
    BY_KIND,
    CONSTRAINTS,
    FOREIGN,
    KINDS,
    allowed_kinds,
    spelt,
    type_names,
    unknown_to,
)
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, JsonObject

_APPLIED = CONSTRAINTS | {"additionalItems", "$dynamicRef", "$recursiveRef"}
# Each means something only beside one of these.
_COMPANIONS = {
    "if": ("then", "else"),
    "then": ("if",),
    "else": ("if",),
    "minContains": ("contains",),
    "maxContains": ("contains",),
    "discriminator": ("oneOf", "anyOf"),
}
_SUCCESSORS = {"$recursiveRef": "$dynamicRef", "$dynamicRef": "$recursiveRef", "const": "enum"}
# Generators put these on schemas of every type, where they ask for nothing.
_IDLE = {"additionalProperties": False, "properties": {}, "required": [], "uniqueItems": False}
_SIZES = [
    ("minLength", "minItems", "minProperties", "minimum"),
    ("maxLength", "maxItems", "maxProperties", "maximum"),
]


def as_meant(schema: Json) -> Json:
    """A valid schema as a contract applies it: `nullable` lets null through."""
    if b'"nullable"' not in orjson.dumps(schema):
        return schema
    schema = copy.deepcopy(schema)
    for node in [*_subschemas(SchemaReader(schema))]:
        node |= _null_added(node)
    return schema


def inert_keywords(reader: SchemaReader) -> list[tuple[Place, str]]:
    """The place of each, and its remedy, in a valid schema that is `as_meant`."""
    found, kinds = [], _Kinds(reader)
    places = {reader.place(node): node for node in _subschemas(reader)}
    # Any key may hold the schemas that references lead to.
    holders = {place[:length] for place in places for length in range(1, len(place) + 1)}
    for place, node in places.items():
        dialect = _dialect_at(reader, place)
        for keyword in node:
            if keyword not in _APPLIED and (*place, keyword) in holders:
                continue
            complaint = _unknown(keyword, node, kinds) or _out_of_dialect(keyword, node, dialect, reader)
            if complaint := complaint or _alone(keyword, node) or _of_another_type(keyword, node, kinds):
                found.append(((*place, keyword), complaint))
    return sorted(found, key=lambda each: [*map(str, each[0])])


def _null_added(node: JsonObject) -> JsonObject:
    """What OpenAPI's `nullable`, which SDKs write too, means for a subschema's `type` and `enum`."""
    if node.get("nullable") is not True:
        return {}
    added: JsonObject = {}
    types = [node["type"]] if isinstance(node.get("type"), str) else node.get("type")
    if isinstance(types, list) and "null" not in types:
        added["type"] = [*types, "null"]
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        added["enum"] = [*node["enum"], None]
    return added


class _Kinds:
    """The kinds of value that each subschema may allow."""

    def __init__(self, reader: SchemaReader) -> None:
        self._reader = reader
        self._known: dict[int, set[str]] = {}

    def of(self, node: Json) -> set[str]:
        if not isinstance(node, dict):
            return set(KINDS)
        if id(node) not in self._known:
            self._known[id(node)] = set(KINDS)
            kinds = set(allowed_kinds([node]))
            target = [self._reader.resolve(node["$ref"])] if "$ref" in node else []
            for part in (*target, *node.get("allOf", ())):
                kinds &= self.of(part)
            for union in node.keys() & {"anyOf", "oneOf"}:
                kinds &= {kind for branch in node[union] for kind in self.of(branch)}
            self._known[id(node)] = kinds
        return self._known[id(node)]


def _subschemas(reader: SchemaReader) -> Iterator[JsonObject]:
    """The validator applies `dependencies` in every dialect, though the newer ones have dropped it."""
    waiting, seen = reader.subschemas(), set()
    while waiting:
        if isinstance(node := waiting.pop(), dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(dependents := node.get("dependencies"), dict):
                for each in dependents.values():
                    waiting += SchemaReader(each).subschemas() if isinstance(each, dict) else []


def _dialect_at(reader: SchemaReader, place: Place) -> str:
    node, dialect = reader.resolve("#"), reader.dialect
    for step in place:
        node = node[step]
        if isinstance(node, dict) and isinstance(node.get("$schema"), str):
            dialect = node["$schema"]
    return dialect


def _unknown(keyword: str, node: JsonObject, kinds: _Kinds) -> str | None:
    if keyword in _APPLIED or keyword in ANNOTATIONS or keyword.lower().startswith("x-"):
        return None
    if keyword == "nullable":
        if bool(node[keyword]) == ("null" in kinds.of(node)):
            return None
        if node[keyword]:
            return 'cannot let null through here; use "anyOf": […, {"type": "null"}]'
        return "does not keep null out; state the type, without null"
    known = {each.lower(): each for each in _APPLIED | ANNOTATIONS}
    close = get_close_matches(keyword.lower(), known, n=1, cutoff=0.75)
    meant = FOREIGN.get(keyword) or (close and known[close[0]])
    advice = f"did you mean '{meant}'?" if meant else f"if it is only a note, name it 'x-{keyword}'"
    return f"is no keyword of JSON Schema, so nothing checks it; {advice}"


def _out_of_dialect(keyword: str, node: JsonObject, dialect: str, reader: SchemaReader) -> str | None:
    if keyword in unknown_to(dialect):
        other = f"use '{_SUCCESSORS[keyword]}', or " if keyword in _SUCCESSORS else ""
        return (
            f"is not in the draft {dialect}, so nothing checks it; {other}name a draft that has it in $schema"
        )
    if "/draft-0" in dialect and "$ref" in node and keyword in _APPLIED and keyword != "$ref":
        target = reader.resolve(node["$ref"])
        if not (
            isinstance(target, dict) and keyword in target and spelt(target[keyword]) == spelt(node[keyword])
        ):
            return 'is ignored beside a $ref in this draft; move the $ref into "allOf": [{"$ref": …}]'
    return None


def _alone(keyword: str, node: JsonObject) -> str | None:
    if keyword in _COMPANIONS and node.keys().isdisjoint(_COMPANIONS[keyword]):
        return f"checks nothing without {' or '.join(map(repr, _COMPANIONS[keyword]))} beside it"
    if keyword == "additionalItems" and not isinstance(node.get("items"), list):
        if "prefixItems" in node and node[keyword] is not True and "items" not in node:
            return "checks nothing after 'prefixItems'; use 'items'"
        if isinstance(node[keyword], dict) and node[keyword]:
            return "checks nothing unless 'items' is a list; use 'items'"
    return None


def _of_another_type(keyword: str, node: JsonObject, kinds: _Kinds) -> str | None:
    suited = {kind for kind in KINDS if keyword in BY_KIND[kind]}
    if not suited or keyword in ANNOTATIONS or _IDLE.get(keyword, ()) == node[keyword]:
        return None
    # Other formats, such as int32, are refused as unknown, unless they are listed as intended.
    if keyword == "format" and node[keyword] not in (
        "date",
        "time",
        "date-time",
        "duration",
        "email",
        "uri",
        "uuid",
    ):
        return None
    allowed = kinds.of(node)
    if suited & allowed or allowed <= {"null"}:
        return None
    own = {each for kind in allowed for each in BY_KIND[kind]}
    meant = [each for sizes in _SIZES if keyword in sizes for each in sizes if each in own]
    names = " or ".join(type_names([kind for kind in KINDS if kind in allowed]))
    return f"checks nothing on the type {names}; " + (
        f"did you mean '{meant[0]}'?" if meant else "remove it, or change the type"
    )
