"""The subschemas that apply to one value, which the compiler merges, since few providers take `allOf`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fivegate.schemas.json_schema.reader import SchemaReader, field_name
from fivegate.schemas.mistakes import Mistake, Place
from fivegate.schemas.values import Json, JsonObject


class Inexpressible(Mistake):
    """The provider has no way to say this, and leaving it out would not help."""

    def __init__(self, place: Place, cause: str) -> None:
        super().__init__(f"{field_name(place)} {cause}")


class Part(NamedTuple):
    place: Place
    said: JsonObject

    def without(self, *keywords: str) -> "Part":
        return Part(self.place, {key: value for key, value in self.said.items() if key not in keywords})


def flattened(reader: SchemaReader, nodes: Iterable[Json]) -> list[Part] | None:
    """With `$ref` and `allOf` spread out. None if one of the schemas is `false`."""
    parts: dict[int, Part] = {}
    waiting = list(nodes)
    while waiting:
        node = waiting.pop(0)
        if node is False:
            return None
        if node is not True and id(node) not in parts:
            said = reader.keywords(node)
            parts[id(node)] = Part(reader.place(node), said).without("$ref", "allOf")
            waiting += [reader.resolve(said["$ref"])] if "$ref" in said else []
            waiting += said.get("allOf", ())
    return [part for part in parts.values() if part.said]


def given(parts: list[Part], *keywords: str) -> Iterator[tuple[Part, str, Json]]:
    for part in parts:
        for keyword in keywords:
            if keyword in part.said:
                yield part, keyword, part.said[keyword]
