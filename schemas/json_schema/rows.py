"""The shape of a table's rows. Others own those, so their schema is seldom closed."""

from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.json_schema.shape import ANYTHING, Shape
from fivegate.schemas.values import Json


class RowSchemaReader(SchemaReader):
    """Rules can name only the fields that the schema does, unless it says that there are others."""

    def _shape(self, nodes: list[Json]) -> Shape:
        is_new = frozenset(map(id, nodes)) not in self._shapes
        shape = super()._shape(nodes)
        if is_new and shape.others is not None:
            parts = [part for node in nodes for part in self.parts(node)]
            others = [part["additionalProperties"] for part in parts if "additionalProperties" in part]
            others += [each for part in parts for each in part.get("patternProperties", {}).values()]
            if others := [each for each in others if each is not False]:
                shape.others = self._shape(others)
            else:
                shape.others = None if shape.fields else ANYTHING
            if shape.kinds is not None and "array" not in shape.kinds:
                shape.items = None
        return shape
