"""Objects and arrays, for one provider."""

from typing import Protocol

from fivegate.schemas.contracts.compile import presence
from fivegate.schemas.contracts.compile.parts import Inexpressible, Part, given
from fivegate.schemas.contracts.compile.profile import Profile
from fivegate.schemas.json_schema.keywords import spelt
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, JsonObject

OWN_KEYWORDS = ("properties", "required", "additionalProperties", "items", "prefixItems")


class Compiling(Protocol):
    reader: SchemaReader
    profile: Profile

    def value(self, nodes: list[Json], place: Place, *, optional: bool = False) -> JsonObject | None: ...
    def leave_to_gate(self, part: Part, keyword: str) -> None: ...
    def narrow(self, place: Place, change: str) -> None: ...


def compile_object(compiler: Compiling, parts: list[Part], place: Place) -> JsonObject | None:
    """None if no object can pass."""
    profile = compiler.profile
    required = list(dict.fromkeys(name for _, _, names in given(parts, "required") for name in names))
    homes = {name: part.place for part, _, fields in given(parts, "properties") for name in fields}
    properties = {}
    for name, home in homes.items():
        nodes = [_field_schema(part.said, name) for part in parts]
        field = compiler.value(nodes, (*home, "properties", name), optional=name not in required)
        if field is not None:
            properties[name] = field
        elif name in required:
            return None

    others = []
    for part, keyword, node in given(parts, "additionalProperties", "unevaluatedProperties"):
        if "patternProperties" in part.said:
            compiler.leave_to_gate(part, keyword)
        elif keyword == "additionalProperties" or node is False:
            others.append(node)
    compiled: JsonObject = {"type": "object", "properties": properties, "required": required}
    if any(node is False for node in others):
        return (
            compiled | _closed(compiler, parts, properties, required, place)
            if set(required) <= set(homes)
            else None
        )
    if not profile.closed_objects and len(properties) == len(homes):
        rest = compiler.value(others, (*place, "additionalProperties"), optional=True)
        return compiled if rest == {} else compiled | {"additionalProperties": rest or False}
    if not homes and (
        others or not any(given(parts, "properties")) or any(given(parts, "patternProperties"))
    ):
        cause = (
            f"is an object with keys of any name (additionalProperties), which {profile.name} cannot write"
        )
        raise Inexpressible(place, f"{cause}; name its fields, or use a list of key and value pairs")
    presence.check_closable(compiler.reader, parts, list(properties), profile.name)
    compiler.narrow(place, "closed, so the model writes no other keys")
    return compiled | _closed(compiler, parts, properties, required, place)


def _field_schema(said: JsonObject, name: str) -> Json:
    others = True if "patternProperties" in said else said.get("additionalProperties", True)
    return said.get("properties", {}).get(name, others)


def _closed(
    compiler: Compiling, parts: list[Part], properties: JsonObject, required: list[str], place: Place
) -> JsonObject:
    optional = [name for name in properties if name not in required]
    if compiler.profile.optional_fields or not optional:
        return {"additionalProperties": False}
    # The usual trick is to allow null in place of absence, but the contract's own schema would reject that.
    presence.check_fillable(compiler.reader, parts, list(properties), optional, compiler.profile.name)
    for name in optional:
        compiler.narrow((*place, "properties", name), "required, so the model always writes it")
    return {"required": list(properties), "additionalProperties": False}


def compile_array(compiler: Compiling, parts: list[Part], place: Place) -> JsonObject | None:
    """None if no array can pass."""
    length = max((len(leading) for _, _, leading in given(parts, "prefixItems")), default=0)
    most = min((most for _, _, most in given(parts, "maxItems")), default=length + 1)
    # The schema of each leading item, and then of all the rest.
    items: list[JsonObject] = []
    for index in range(min(length + 1, int(most))):
        nodes = [_item_schema(part.said, index) for part in parts]
        if (item := compiler.value(nodes, (*place, "items"))) is None:
            if any(least > index for _, _, least in given(parts, "minItems")):
                return None
            break
        items.append(item)
    if not items:
        if not compiler.profile.enforces("maxItems", 0):
            raise Inexpressible(place, f"must be an empty list, which {compiler.profile.name} cannot express")
        return {"type": "array", "items": {"type": "null"}, "maxItems": 0}
    if not length:
        return {"type": "array", "items": items[0]}
    if compiler.profile.enforces("prefixItems", items):
        rest = {"items": items[-1]} if len(items) > length else {"maxItems": len(items)}
        return {"type": "array", "prefixItems": items[:length], **rest}
    for part, keyword, _ in given(parts, "prefixItems", "items"):
        compiler.leave_to_gate(part, keyword)
    return {"type": "array", "items": any_of(items)}


def _item_schema(said: JsonObject, index: int) -> Json:
    leading = said.get("prefixItems", ())
    return leading[index] if index < len(leading) else said.get("items", True)


def any_of(branches: list[JsonObject]) -> JsonObject:
    spread = [
        each for branch in branches for each in (branch["anyOf"] if [*branch] == ["anyOf"] else [branch])
    ]
    distinct = list({spelt(branch): branch for branch in spread}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
