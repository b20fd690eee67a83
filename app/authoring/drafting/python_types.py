"""A Pydantic model's schema. Pydantic's own takes values that the model refuses."""

import re
from collections.abc import Iterator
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
_TIMES = ("date", "time", "datetime", "timedelta")
_TIME_LIMITS = {"ge", "gt", "le", "lt", "now_op"}


class FaithfulSchema(GenerateJsonSchema):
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
        """No validator knows the formats `uuid1` to `uuid8`, so they would take any string."""
        said = super().generate_inner(schema)
        if re.fullmatch(r"uuid\d", str(said.get("format"))):
            said["format"] = "uuid"
        return said

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        """Or an `HttpUrl` would take `javascript:` and `file:`."""
        said = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            names = "|".join(schemes).replace("+", r"\+").replace(".", r"\.")
            said["pattern"] = f"^({names})://"
        return said


def python_checks(schema: Any, model: str = "", field: str = "") -> Iterator[str]:
    """Where a core schema has checks that JSON Schema cannot state, as `Model` or `Model.field`."""
    if isinstance(schema, list | tuple):
        yield from (place for each in schema for place in python_checks(each, model, field))
    if not isinstance(schema, dict):
        return
    if isinstance(schema.get("cls"), type) and schema.get("type") in ("model", "dataclass", "typed-dict"):
        model, field = schema["cls"].__name__, ""
    elif schema.get("type") == "dataclass-field":
        field = schema["name"]
    if _is_python_check(schema):
        # A model's own validator wraps the model.
        inner = schema
        while "cls" not in inner and "schema" in inner:
            inner = inner["schema"]
        own = "ref" in schema and "cls" in inner
        yield inner["cls"].__name__ if own else f"{model}.{field}".strip(".") or "(root)"
    for key, child in schema.items():
        if key in ("fields", "choices") and isinstance(child, dict):
            for name, each in child.items():
                yield from python_checks(each, model, name if key == "fields" else field)
        elif key not in ("metadata", "serialization", "default", "config", "expected"):
            yield from python_checks(child, model, field)


def _is_python_check(schema: dict[str, Any]) -> bool:
    kind = schema.get("type")
    if kind in _TIMES:
        return bool(schema.keys() & _TIME_LIMITS) or schema.get("tz_constraint", "aware") != "aware"
    if kind == "decimal":
        return "max_digits" in schema and "decimal_places" not in schema
    if str(kind).startswith("function-"):
        home = getattr(schema["function"]["function"], "__module__", None) or ""
        return home.partition(".")[0] != "pydantic"
    return False


def _number(value: Decimal | float) -> Json:
    return int(value) if value == int(value) else float(value)
