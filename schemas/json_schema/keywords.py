"""JSON Schema's keywords, grouped by what they do."""

from collections.abc import Iterable

import orjson

from fivegate.schemas.json_schema.shape import ANYTHING
from fivegate.schemas.values import Json, JsonObject

# "number" stands for the numbers that are not integers, so that no value has two kinds.
KINDS = ("object", "array", "string", "number", "integer", "boolean", "null")

_NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# A keyword says nothing about a value of another kind.
BY_KIND: dict[str, tuple[str, ...]] = {
    "object": (
        "properties", "required", "additionalProperties", "patternProperties", "propertyNames",
        "minProperties", "maxProperties", "dependentRequired", "dependentSchemas", "dependencies",
        "unevaluatedProperties",
    ),
    "array": (
        "items", "prefixItems", "minItems", "maxItems", "uniqueItems",
        "contains", "minContains", "maxContains", "unevaluatedItems",
    ),
    "string": ("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    "number": _NUMERIC,
    "integer": _NUMERIC,
    "boolean": (),
    "null": (),
}  # fmt: skip
CONDITIONS = ("not", "if", "then", "else")
CONSTRAINTS = frozenset(
    {"type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", *CONDITIONS}.union(*BY_KIND.values())
)
# These reach the model, and constrain nothing.
PROSE = ("title", "description", "examples", "default")

_BOOKKEEPING = {"$schema", "$id", "id", "$anchor", "$comment", "$defs", "definitions"}
# What is known to ask for no check: the standard's, and those of OpenAPI, editors and providers.
ANNOTATIONS = frozenset({
    *PROSE, *_BOOKKEEPING, "$dynamicAnchor", "$recursiveAnchor", "$vocabulary",
    "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema",
    "discriminator", "example", "externalDocs", "xml",
    "markdownDescription", "enumDescriptions", "markdownEnumDescriptions", "enumNames",
    "deprecationMessage", "errorMessage", "patternErrorMessage", "defaultSnippets",
    "propertyOrdering", "property_ordering", "propertyOrder", "strict", "name",
})  # fmt: skip
# What Pydantic, older drafts and habit call some constraints.
FOREIGN = {
    "ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf", "divisibleBy": "multipleOf", "min": "minimum", "max": "maximum",
    "regex": "pattern", "choices": "enum", "unique": "uniqueItems", "extends": "allOf", "disallow": "not",
}  # fmt: skip

_SINCE_2019 = {
    "dependentRequired", "dependentSchemas", "minContains", "maxContains",
    "unevaluatedItems", "unevaluatedProperties", "prefixItems",
}  # fmt: skip
_NOT_YET = {
    "draft-04": _SINCE_2019 | {"const", "contains", "propertyNames", "if", "then", "else"},
    "draft-06": _SINCE_2019 | {"if", "then", "else"},
    "draft-07": _SINCE_2019,
    "2019-09": {"prefixItems"},
}


def unknown_to(dialect: str) -> set[str]:
    """The constraints that only other dialects have."""
    references = (("$recursiveRef", "2019-09"), ("$dynamicRef", "2020-12"))
    foreign = {keyword for keyword, own in references if own not in dialect}
    return foreign.union(*(later for name, later in _NOT_YET.items() if name in dialect))


def modernised(node: JsonObject, dialect: str) -> JsonObject:
    """A subschema in the words of 2020-12, less what its own dialect ignores."""
    ignored = _BOOKKEEPING.union(*(later for name, later in _NOT_YET.items() if name in dialect))
    if "/draft-0" in dialect and "$ref" in node:
        ignored |= CONSTRAINTS - {"$ref"}
    said = {keyword: value for keyword, value in node.items() if keyword not in ignored}
    rest = said.pop("additionalItems", True)
    if isinstance(said.get("items"), list):
        said["prefixItems"], said["items"] = said["items"], rest
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(said.get(exclusive), bool) and said.pop(exclusive) and inclusive in said:
            said[exclusive] = said.pop(inclusive)
    return said


def kind_of(value: Json) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return {dict: "object", list: "array", str: "string", int: "integer", bool: "boolean"}.get(
        type(value), "null"
    )


def spelt(value: Json) -> str:
    """One text for equal values: 1.0 is 1, and neither is true."""
    return orjson.dumps(ANYTHING.typed(value), option=orjson.OPT_SORT_KEYS).decode()


def listed_values(nodes: Iterable[JsonObject]) -> dict[str, Json] | None:
    """The values that every `enum` and `const` allows, by their spelling. None if there are no such lists."""
    values = None
    for node in nodes:
        for listed in (node.get("enum"), [node["const"]] if "const" in node else None):
            if listed is not None:
                own = {spelt(value): value for value in listed}
                values = own if values is None else {text: values[text] for text in values if text in own}
    return values


def allowed_kinds(nodes: list[JsonObject]) -> list[str]:
    """The kinds of value that every `type`, `enum` and `const` allows."""
    values = listed_values(nodes)
    kinds = set(KINDS) if values is None else {kind_of(value) for value in values.values()}
    for node in nodes:
        if "type" in node:
            named = {node["type"]} if isinstance(node["type"], str) else set(node["type"])
            kinds &= named | {"integer"} if "number" in named else named
    return [kind for kind in KINDS if kind in kinds]


def type_names(kinds: list[str]) -> list[str]:
    """Kinds as `type` would name them."""
    return [kind for kind in kinds if kind != "integer" or "number" not in kinds]
