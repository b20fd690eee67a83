"""Which fields a value has, so that rules can be checked before any record meets them."""

from collections.abc import Iterator, Mapping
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

    @classmethod
    def of(cls, fields: Mapping[str, object]) -> "Shape":
        return cls(dict.fromkeys(fields, ANYTHING))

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

    def has_fractions(self) -> bool:
        seen, waiting = {self}, [self]
        while waiting:
            shape = waiting.pop()
            new = {child for child in (*shape.fields.values(), shape.others, shape.items) if child} - seen
            seen |= new
            waiting += new
        return any(shape.fractional for shape in seen)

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


def parse_path(text: str) -> FieldPath:
    """`lines[*].sku` names the field `sku` of every item of `lines`."""
    path = tuple(text.replace(EACH, "." + EACH).removeprefix(".").split("."))
    if not all(path):
        raise Mistake("must name a field, such as asset_ref or lines[*].sku")
    return path


def find(value: Json, path: FieldPath, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    """Each value at a path, with its place. A field that is not there is None."""
    for depth, name in enumerate(path):
        if name == EACH:
            for index, item in enumerate(value if isinstance(value, list) else ()):
                yield from find(item, path[depth + 1 :], (*place, *path[:depth], index))
            return
        value = value.get(name) if isinstance(value, dict) else None
    yield (*place, *path), value
