"""Which fields and types a value has, so that rules can be checked before any record meets them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from fivegate.schemas.mistakes import Mistake, Place, suggestion
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json

EACH = "[*]"

FieldPath: TypeAlias = tuple[str, ...]


@dataclass(eq=False)
class Shape:
    """Shapes can be cyclic, as schemas can."""

    fields: dict[str, "Shape"] = field(default_factory=dict)
    # The shape of every field that is not named, if there may be any.
    others: "Shape | None" = None
    items: "Shape | None" = None
    # Every string that the value can be, where the schema lists them.
    choices: frozenset[str] | None = None
    fractional: bool = False
    # JSON Schema's types, and CEL's timestamp and duration. None if it can be anything.
    kinds: frozenset[str] | None = None
    # Of a string.
    format: str | None = None

    def child(self, name: str, of: str) -> "Shape":
        if name == EACH:
            if self.items is None:
                raise Mistake(f"{of} is not a list")
            return self.items
        found = self.fields.get(name, self.others)
        if found is None:
            raise Mistake(f"{of} has no field '{name}'{suggestion(name, self.fields)}")
        return found

    def at(self, path: FieldPath) -> "Shape":
        shape = self
        for depth, name in enumerate(path):
            shape = shape.child(name, of=".".join(path[:depth]) or "the schema")
        return shape

    def replacing(self, path: FieldPath, new: "Shape") -> "Shape":
        if not path:
            return new
        child = self.at(path[:1]).replacing(path[1:], new)
        if path[0] == EACH:
            return replace(self, items=child)
        return replace(self, fields={**self.fields, path[0]: child})

    def or_null(self) -> "Shape":
        return self if self.kinds is None else replace(self, kinds=self.kinds | {"null"})

    def without_null(self) -> "Shape":
        return self if self.kinds is None else replace(self, kinds=self.kinds - {"null"})

    def reachable(self) -> list["Shape"]:
        """This shape, and every one inside it."""
        seen, waiting = {self: None}, [self]
        while waiting:
            shape = waiting.pop()
            new = [
                child
                for child in (*shape.fields.values(), shape.others, shape.items)
                if child and child not in seen
            ]
            seen |= dict.fromkeys(new)
            waiting += new
        return [*seen]

    def typed(self, value: Json) -> Json:
        """JSON does not tell 5 from 5.0, but CEL does. Give each number the type that its field has."""
        if isinstance(value, dict):
            others = self.others or ANYTHING
            return {name: self.fields.get(name, others).typed(item) for name, item in value.items()}
        if isinstance(value, list):
            return [(self.items or ANYTHING).typed(item) for item in value]
        if self.fractional:
            return float(value) if type(value) is int else value
        whole = type(value) is float and value.is_integer() and abs(value) <= MAX_SAFE_INTEGER
        return int(value) if whole else value


ANYTHING = Shape()
ANYTHING.others = ANYTHING.items = ANYTHING


def of_kind(*kinds: str, format: str | None = None) -> Shape:
    return Shape(kinds=frozenset(kinds), format=format)


def object_of(fields: Mapping[str, Shape]) -> Shape:
    return Shape(dict(fields), kinds=frozenset({"object"}))


def list_of(items: Shape) -> Shape:
    return Shape(items=items, kinds=frozenset({"array"}))


def either(shapes: Iterable[Shape]) -> Shape:
    """A shape that allows all that any of them does."""
    distinct = list(dict.fromkeys(shapes))
    values = [shape for shape in distinct if shape.kinds != frozenset({"null"})]
    if len(values) == 1:
        return values[0].or_null() if len(distinct) > 1 else values[0]
    if any(shape.kinds is None for shape in distinct):
        return ANYTHING
    kinds = frozenset(kind for shape in distinct for kind in shape.kinds or ())
    formats = {shape.format for shape in values}
    return Shape({}, ANYTHING, ANYTHING, kinds=kinds, format=formats.pop() if len(formats) == 1 else None)


def parse_path(text: str) -> FieldPath:
    """`lines[*].sku` names the field `sku` of every item of `lines`."""
    path = tuple(text.replace(EACH, "." + EACH).removeprefix(".").split("."))
    if not all(path):
        raise Mistake("must name a field, such as asset_ref or lines[*].sku")
    return path


def find(value: Json, path: FieldPath, place: Place = ()) -> list[tuple[Place, Json]]:
    """Each value at a path, with its place. A field that is not there is None."""
    for name in path:
        if name == EACH:
            depth = path.index(EACH)
            items = enumerate(value if isinstance(value, list) else ())
            head, rest = place + path[:depth], path[depth + 1 :]
            return [found for index, item in items for found in find(item, rest, (*head, index))]
        value = value.get(name) if isinstance(value, dict) else None
    return [(place + path, value)]
