"""A Pydantic model's schema. Pydantic's own takes values that the model refuses."""

import re
from decimal import Decimal
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fivegate.schemas.values import Json

_NUMBER_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


class FaithfulSchema(GenerateJsonSchema):
    # Asks `FromSource` for its terms.
    keeps_claims = True

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        """Pydantic also allows a string, on which no bound holds and with which no rule can count."""
        given: dict[str, Any] = dict(schema)
        said = {word: _number(given[key]) for key, word in _NUMBER_KEYWORDS.items() if key in given}
        digits: JsonSchemaValue = {}
        if (places := schema.get("decimal_places")) is not None:
            digits["multipleOf"] = _number(Decimal(1).scaleb(-places))
        if (most := schema.get("max_digits")) is not None:
            limit = _number(Decimal(1).scaleb(most - (places or 0)))
            for sign, keywords in (
                (1, ("maximum", "exclusiveMaximum")),
                (-1, ("minimum", "exclusiveMinimum")),
            ):
                if not any(sign * said[each] < limit for each in keywords if each in said):
                    said.pop(keywords[0], None)
                    said[keywords[1]] = sign * limit
        if digits and "multipleOf" in said:
            digits = {"allOf": [digits]}
        return {"type": "number", **said, **digits}

    def uuid_schema(self, schema: core_schema.UuidSchema) -> JsonSchemaValue:
        said = super().uuid_schema(schema)
        if version := schema.get("version"):
            said["pattern"] = f"^.{{14}}{version}.{{4}}[89abAB].{{16}}$"
        return said

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        said = super().generate_inner(schema)
        # On a union, or after a validator, Pydantic writes a bound under its own name.
        for key, word in _NUMBER_KEYWORDS.items():
            if type(said.get(key)) in (int, float) and word not in said:
                said[word] = said.pop(key)
        # Or a key that does not fit its pattern would pass, with any value.
        if "keys_schema" in schema and "patternProperties" in said:
            said.setdefault("additionalProperties", False)
        # No validator knows the formats `uuid1` to `uuid8`, so they would take any string.
        if re.fullmatch(r"uuid\d", str(said.get("format"))):
            said["format"] = "uuid"
        return said

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """A union needs its tag, even where each member has a default for it."""
        said = super().tagged_union_schema(schema)
        if "discriminator" in said:
            said["required"] = [said["discriminator"]["propertyName"]]
        return said

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        """Or an `HttpUrl` would take `javascript:` and `file:`."""
        said = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            names = "|".join(schemes).replace("+", r"\+").replace(".", r"\.")
            said["pattern"] = f"^({names})://"
        return said


def _number(value: Decimal | float) -> Json:
    return int(value) if value == int(value) else float(value)
