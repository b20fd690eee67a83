"""What a Pydantic model checks or changes, and its schema does not.

The lists name what is known to be kept, so that a feature which Pydantic adds is reported and not lost.
"""

import re
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from fivegate.claims import FromSource
from fivegate.schemas.json_schema.keywords import CONSTRAINTS

_BOUNDS = "ge gt le lt multiple_of allow_inf_nan"
_SIZES = "min_length max_length"
_FIELD = "name required validation_alias kw_only init init_only mode alias"
# For each type of core schema, the keys that the JSON Schema states, or that only let more through.
_KEPT = {
    kind: set(keys.split())
    for kinds, keys in {
        "any none bool nullable json-or-python lax-or-strict chain definitions missing-sentinel": "",
        "function-after function-before function-wrap function-plain call": "function function_name",
        "int float": _BOUNDS,
        "decimal": f"{_BOUNDS} max_digits decimal_places",
        "str": f"{_SIZES} pattern regex_engine coerce_numbers_to_str",
        "bytes": "min_length",
        "date time datetime timedelta": "microseconds_precision tz_constraint",
        "uuid": "version",
        "url": "max_length allowed_schemes",
        "literal enum": "expected members sub_type missing",
        "list deque tuple set frozenset generator": f"{_SIZES} variadic_item_index",
        "dict frozendict ordered-dict counter": _SIZES,
        "default": "default default_factory default_factory_takes_data on_error validate_default",
        "union tagged-union custom-error": "mode discriminator",
        "model dataclass": "generic_origin root_model custom_init post_init slots",
        "typed-dict named-tuple arguments": "total validate_by_name",
        "model-fields dataclass-args": "model_name dataclass_name collect_init_only",
        "model-field dataclass-field typed-dict-field named-tuple-field": _FIELD,
        "definition-ref": "schema_ref",
    }.items()
    for kind in kinds.split()
}
_CHILDREN = (
    "schema", "json_schema", "lax_schema", "steps", "choices", "fields", "definitions",
    "items_schema", "keys_schema", "values_schema", "extras_schema", "arguments_schema",
)  # fmt: skip
_NO_CHECKS = {
    "type", "ref", "metadata", "config", "cls", "cls_name", "strict", "frozen", "fail_fast", "copy_default",
    "extra_behavior", "revalidate_instances", "computed_fields", "python_schema", "strict_schema",
    "from_attributes", "json_schema_input_schema", *_CHILDREN,
}  # fmt: skip
_STRING_CONFIG = ("str_strip_whitespace", "str_to_lower", "str_to_upper", "str_min_length", "str_max_length")
# Pydantic's own functions that only give a value its Python type.
_CONVERTERS = re.compile(
    r"wrap_val|path_validator|_enum_schema|Secret|ip_v[46]_address|pattern_\w+_validator|defaultdict_validator"
)
# These cover all of Unicode in Pydantic and only ASCII in a schema, so their opposites let more through.
_WIDER_IN_A_SCHEMA = re.compile(r"\\[DWbB]|\[\^[^]]*\\[dw]")


def python_checks(schema: Any, model: str = "", field: str = "") -> Iterator[str]:
    """Where a core schema has such a thing, as `Model` or `Model.field`."""
    if isinstance(schema, list | tuple):
        yield from (place for each in schema for place in python_checks(each, model, field))
    if not isinstance(schema, dict):
        return
    if "cls" in schema and schema["type"] in ("model", "dataclass", "typed-dict", "named-tuple"):
        model, field = schema["cls"].__name__, ""
    field = schema.get("name", field)
    if "type" in schema and (_is_lost(schema) or _is_redescribed(schema)):
        # A model's own validator wraps the model.
        inner = schema
        while "cls" not in inner and "schema" in inner:
            inner = inner["schema"]
        own = "ref" in schema and "cls" in inner
        yield inner["cls"].__name__ if own else f"{model}.{field}".strip(".") or "(root)"
    for key in _CHILDREN:
        if key in ("fields", "choices") and isinstance(schema.get(key), dict):
            for name, each in schema[key].items():
                yield from python_checks(each, model, name if key == "fields" else field)
        else:
            yield from python_checks(schema.get(key), model, field)


def _is_lost(schema: dict[str, Any]) -> bool:
    kind = schema["type"]
    given = {key for key, value in schema.items() if value is not None and value is not False}
    if kind not in _KEPT or any(
        not key.startswith(("serialization", "custom_error")) for key in given - _KEPT[kind] - _NO_CHECKS
    ):
        return True
    if kind.startswith("function-"):
        function = schema["function"]["function"]
        function = getattr(function, "func", function)
        # `use_enum_values` takes a member's value in this way.
        if isinstance(function, attrgetter):
            return bool(schema.get("schema", {}).get("type") != "enum")
        return not (_is_pydantics(function) and _CONVERTERS.search(function.__qualname__))
    if kind == "decimal":
        return "max_digits" in given and "decimal_places" not in given
    if kind == "str":
        pattern = schema.get("pattern") or ""
        has_flags = getattr(pattern, "flags", re.UNICODE) != re.UNICODE
        return has_flags or bool(_WIDER_IN_A_SCHEMA.search(getattr(pattern, "pattern", pattern)))
    alias = schema.get("validation_alias")
    return bool(
        schema.get("tz_constraint", "aware") != "aware"
        or callable(schema.get("discriminator"))
        or (isinstance(alias, list) and not any(isinstance(path, list) and len(path) == 1 for path in alias))
        or _has_unchecked_keys(schema.get("keys_schema"))
        or any(schema.get("config", {}).get(key) for key in _STRING_CONFIG)
        or _runs_own_code(schema)
    )


def _has_unchecked_keys(keys: dict[str, Any] | None) -> bool:
    """A schema can describe a mapping's keys only where they are text."""
    if keys is None or keys["type"] in ("any", "str", "date", "datetime", "uuid", "definition-ref"):
        return False
    values = keys.get("expected") or [member.value for member in keys.get("members", ())]
    return not values or not all(isinstance(value, str) for value in values)


def _runs_own_code(schema: dict[str, Any]) -> bool:
    if schema["type"] != "model":
        return bool(schema.get("post_init"))
    hooks = ("__init__", "model_post_init", "model_validate", "model_validate_json")
    cls = schema["cls"]
    return cls.__new__ is not object.__new__ or not all(_is_pydantics(getattr(cls, name)) for name in hooks)


def _is_redescribed(schema: dict[str, Any]) -> bool:
    """Whether the author has written some of the JSON Schema, which can then leave out any check."""
    metadata = schema.get("metadata", {})
    hooks = (
        *metadata.get("pydantic_js_functions", ()),
        *metadata.get("pydantic_js_annotation_functions", ()),
    )
    for hook in hooks:
        name = getattr(hook, "__qualname__", "")
        is_replaced = name.startswith(("WithJsonSchema", "SkipJsonSchema")) and schema["type"] != "none"
        if is_replaced or not (
            _is_pydantics(hook) or isinstance(getattr(hook, "__self__", None), FromSource)
        ):
            return True
    config = getattr(schema.get("cls"), "model_config", {}) if schema["type"] == "model" else {}
    extra = metadata.get("pydantic_js_extra") or config.get("json_schema_extra") or {}
    return callable(extra) or not (CONSTRAINTS - {"format"}).isdisjoint(extra)


def _is_pydantics(function: object) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] == "pydantic"
