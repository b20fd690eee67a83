"""What a JSON Schema says about the values that it allows: their shape, and where it leaves them open."""

from collections.abc import Iterator
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from fivegate.schemas.json_schema.keywords import KINDS, allowed_kinds, modernised
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, Shape
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, JsonObject

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_BRANCHES = ("anyOf", "oneOf")
_EVERY_KIND = frozenset(KINDS)
_ANY_KEY = 'lets through keys that it does not name; state its type, and add "additionalProperties": false'
_ANY_ITEM = 'lets through items of any kind; describe them under "items"'


class SchemaReader:
    def __init__(self, schema: Json) -> None:
        self._schema = schema
        self._resource = Resource.from_contents(schema, default_specification=DRAFT202012)
        self._resolver = Registry[Any]().resolver_with_root(self._resource)
        self._places = {id(node): place for place, node in _objects(schema, ())}
        self._shapes: dict[frozenset[int], Shape] = {}
        # Up to draft 7, the keywords beside a $ref and those of later dialects constrain nothing.
        self._is_early = "/draft-0" in self.dialect

    @property
    def dialect(self) -> str:
        declared = self._schema.get("$schema") if isinstance(self._schema, dict) else None
        return str(declared or "https://json-schema.org/draft/2020-12/schema").rstrip("#")

    def place(self, node: JsonObject) -> Place:
        return self._places[id(node)]

    def keywords(self, node: JsonObject) -> JsonObject:
        """What a subschema says, as 2020-12 would spell it."""
        return modernised(node, self.dialect)

    def at(self, place: Place) -> list[JsonObject]:
        """Every subschema that names the value at a place in a payload."""
        parts = self.parts(self._schema)
        for step in place:
            if isinstance(step, int):
                children = _item_schemas(parts)
            else:
                children = [part.get("properties", {}).get(step) for part in parts]
            parts = [part for child in children for part in self.parts(child)]
        return parts

    def unfollowable(self) -> list[Place]:
        """Where a reference leads outside, or depends on more than its text, so `resolve` may be wrong."""
        nodes = self.subschemas()
        if not any(node.keys() & _REFERENCES for node in nodes):
            return []
        identifier = "id" if "draft-04" in self.dialect else "$id"
        return [
            self.place(node)
            for node in nodes
            if node.keys() & _REFERENCES[1:]
            or (not node.get("$ref", "#").startswith("#") and self.resolve(node["$ref"]) is True)
            or (node is not self._schema and node.keys() & {identifier, "$schema"})
        ]

    def shape(self) -> Shape:
        return self._shape([self._schema])

    def subschemas(self) -> list[JsonObject]:
        """Every schema in this one, even those that only a $ref leads to."""
        specification = DRAFT202012.detect(self._schema)
        found: dict[int, JsonObject] = {}
        waiting = [self._schema]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                waiting += [*specification.subresources_of(node), *self._conjuncts(node)]
        return list(found.values())

    def formats(self) -> list[tuple[Place, str]]:
        return [(self._places[id(node)], node["format"]) for node in self.subschemas() if "format" in node]

    def open_places(self) -> Iterator[tuple[Place, str]]:
        """Where an object may hold a key that the schema does not name, and why."""
        seen: set[Place] = set()
        waiting: list[tuple[Place, Json]] = [((), self._schema)]
        while waiting:
            place, node = waiting.pop(0)
            if place in seen:
                continue
            seen.add(place)
            parts = self.parts(node)
            if not self._is_closed(node, frozenset()):
                yield place, _ANY_KEY
            elif any("array" in types_of(part) for part in parts) and not any(map(self._covers_items, parts)):
                yield place, _ANY_ITEM
            waiting += self._children(parts)

    def _covers_items(self, node: JsonObject) -> bool:
        if isinstance(items := node.get("items"), list):
            leading, rest = items, "additionalItems" in node
        else:
            leading, rest = [] if self._is_early else node.get("prefixItems", []), items is not None
        unevaluated = "unevaluatedItems" in node and not self._is_early
        return rest or unevaluated or ("maxItems" in node and node["maxItems"] <= len(leading))

    def _children(self, parts: list[JsonObject]) -> Iterator[tuple[Place, Json]]:
        closed = [part for part in parts if part.get("additionalProperties") is False]
        for part in parts:
            place = self._places[id(part)]
            for keyword in ("properties", "patternProperties"):
                for name, child in part.get(keyword, {}).items():
                    # A part that only narrows a field of a closed object need not close it again.
                    if part in closed or not any(name in other.get(keyword, {}) for other in closed):
                        yield (*place, keyword, name), child
            for keyword in ("items", "prefixItems", "additionalItems", "unevaluatedItems"):
                if isinstance(child := part.get(keyword), list):
                    yield from (((*place, keyword, index), item) for index, item in enumerate(child))
                elif child is not None:
                    yield (*place, keyword), child
            if isinstance(others := part.get("additionalProperties"), dict) and others:
                yield (*place, "additionalProperties"), others

    def _is_closed(self, node: Json, visiting: frozenset[int]) -> bool:
        if not isinstance(node, dict) or id(node) in visiting:
            return node is not True
        visiting |= {id(node)}
        if self._is_early and "$ref" in node:
            return self._is_closed(self.resolve(node["$ref"]), visiting)
        if "enum" in node or "const" in node or ("type" in node and "object" not in types_of(node)):
            return True
        unevaluated = None if self._is_early else node.get("unevaluatedProperties")
        if node.get("additionalProperties", unevaluated) is False:
            return True
        return any(self._is_closed(part, visiting) for part in self._conjuncts(node)) or any(
            all(self._is_closed(branch, visiting) for branch in node[keyword])
            for keyword in _BRANCHES
            if keyword in node
        )

    def _shape(self, nodes: list[Json]) -> Shape:
        identity = frozenset(map(id, nodes))
        if identity in self._shapes:
            return self._shapes[identity]
        shape = self._shapes[identity] = Shape()
        parts = [part for node in nodes for part in self.parts(node)]
        fields: dict[str, list[Json]] = {}
        for part in parts:
            for name, child in part.get("properties", {}).items():
                fields.setdefault(name, []).append(child)
        shape.fields = {name: self._shape(children) for name, children in fields.items()}
        if any("patternProperties" in part for part in parts) or not any(
            self._is_closed(node, frozenset()) for node in nodes
        ):
            shape.others = shape.items = ANYTHING
        if items := _item_schemas(parts):
            shape.items = self._shape(items)
        elif any("array" in types_of(part) for part in parts):
            shape.items = ANYTHING
        shape.fractional = any("number" in types_of(part) for part in parts)
        shape.choices = None if shape.others else _choices(parts)
        kinds = frozenset().union(*(self._kinds(node, frozenset()) for node in nodes))
        if kinds != _EVERY_KIND:
            # Rules see every value of a `number` field as a double.
            shape.kinds = kinds - {"integer"} if "number" in kinds else kinds
        formats = {part.get("format") for part in parts if "format" in part or _is_text_branch(part, parts)}
        shape.format = formats.pop() if len(formats) == 1 else None
        return shape

    def _kinds(self, node: Json, visiting: frozenset[int]) -> frozenset[str]:
        if not isinstance(node, dict) or id(node) in visiting:
            return frozenset() if node is False else _EVERY_KIND
        visiting |= {id(node)}
        said = self.keywords(node)
        kinds = frozenset(allowed_kinds([said]))
        for part in self._conjuncts(said):
            kinds &= self._kinds(part, visiting)
        for branches in (said[keyword] for keyword in _BRANCHES if keyword in said):
            kinds &= frozenset().union(*(self._kinds(branch, visiting) for branch in branches))
        return kinds

    def parts(self, node: Json) -> list[JsonObject]:
        """A schema, and every schema that applies to the same value."""
        parts: dict[int, JsonObject] = {}
        waiting = [node]
        while waiting:
            part = waiting.pop(0)
            if isinstance(part, dict) and id(part) not in parts:
                parts[id(part)] = part
                waiting += self._conjuncts(part)
                waiting += [branch for keyword in _BRANCHES for branch in part.get(keyword, ())]
                dependents = part.get("dependencies" if self._is_early else "dependentSchemas", {})
                waiting += [part.get("then"), part.get("else"), *dependents.values()]
        return list(parts.values())

    def _conjuncts(self, node: JsonObject) -> list[Json]:
        targets = [self.resolve(node[keyword]) for keyword in _REFERENCES if keyword in node]
        return [*targets, *node.get("allOf", ())]

    def resolve(self, reference: str) -> Json:
        try:
            return self._resolver.lookup(reference).contents
        except Unresolvable:
            # The validator has found it, under some other base. Assume nothing about it.
            return True


def field_name(place: Place) -> str:
    """A place in a schema, as people name it: `lines[*].sku`, or `$defs.Address.city`."""
    names, steps = [], iter(place)
    for step in steps:
        if step in ("properties", "patternProperties"):
            names.append(str(next(steps, "")))
        elif step in ("$defs", "definitions"):
            names += [str(step), str(next(steps, ""))]
        elif step in ("items", "prefixItems", "additionalItems"):
            names.append(EACH)
        elif step == "additionalProperties":
            names.append("*")
    return ".".join(names).replace("." + EACH, EACH) or "(root)"


def types_of(node: JsonObject) -> list[str]:
    types = node.get("type", [])
    return [types] if isinstance(types, str) else list(types)


def _item_schemas(parts: list[JsonObject]) -> list[Json]:
    found = [part[keyword] for part in parts for keyword in ("items", "prefixItems") if keyword in part]
    return [item for each in found for item in (each if isinstance(each, list) else [each])]


def _is_text_branch(part: JsonObject, parts: list[JsonObject]) -> bool:
    """One of a union's alternatives, which need not have the format of another."""
    is_branch = any(part is branch for each in parts for key in _BRANCHES for branch in each.get(key, ()))
    return is_branch and "string" in types_of(part)


def _choices(parts: list[JsonObject]) -> frozenset[str] | None:
    listed = [part.get("enum", [part.get("const")]) for part in parts if "enum" in part or "const" in part]
    unlisted = any("string" in types_of(part) and not part.keys() & {"enum", "const"} for part in parts)
    if unlisted or not listed:
        return None
    return frozenset(choice for choices in listed for choice in choices if isinstance(choice, str))


def _objects(value: Json, place: Place) -> Iterator[tuple[Place, JsonObject]]:
    if isinstance(value, dict):
        yield place, value
        for key, child in value.items():
            yield from _objects(child, (*place, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _objects(child, (*place, index))
