"""JSON Schemas of our own YAML files, for editors. They come from the models, so they cannot fall behind."""

from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from fivegate.schemas.values import JsonObject, Model


def editor_schema(model: type[Model], *, implied: tuple[str, ...] = ()) -> JsonObject:
    """`implied` are the required keys that the loader fills in."""
    schema = model.model_json_schema(schema_generator=_AsWritten)
    schema["required"] = [key for key in schema.get("required", ()) if key not in implied]
    return {"$schema": _AsWritten.schema_dialect, **schema}


class _AsWritten(GenerateJsonSchema):
    """Pydantic describes what a model holds. People write some of that in shorter ways."""

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        # Times and durations.
        return {"type": "string"}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        held = super().function_before_schema(schema)
        convert, forms = schema["function"]["function"], [held]
        if "items" in held:
            forms.append(held["items"])
        for name, sample in (("null", None), ("boolean", True), ("number", 5)):
            with suppress(ValueError):
                if convert(sample) not in (sample, [sample]):
                    forms.append({"type": name})
        return {"anyOf": forms} if len(forms) > 1 else held

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        is_plain = isinstance(schema.get("default"), str | int)
        return super().default_schema(schema) if is_plain else self.generate_inner(schema["schema"])
