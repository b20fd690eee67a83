"""A new contract's claims: the wrapped ones in its schema, and the fields that `FromSource` has marked."""

import json
from collections.abc import Iterator
from decimal import Decimal

from fivegate.claims import TERMS_KEYWORD
from fivegate.gates.catalog import Contract
from fivegate.gates.common.claims import ClaimField
from fivegate.schemas.json_schema.reader import SchemaReader, types_of
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, FieldPath, Shape, find
from fivegate.schemas.values import Json, JsonObject

_WRAPPER = {"status", "value", "evidence_refs"}
_SAMPLES = {"currency": "EUR", "date": "2026-01-31", "time": "09:00", "number": "1", "percent": "1"}


def take_claims(schema: Json) -> dict[str, JsonObject]:
    """Each claim's terms, by its name. The marks are taken out of the schema."""
    reader = SchemaReader(schema)
    claims = {
        name_of(path): terms for path, terms in _claims(reader, schema, reader.shape(), (), (ANYTHING,))
    }
    for node in reader.subschemas():
        node.pop(TERMS_KEYWORD, None)
    return claims


def name_of(path: FieldPath) -> str:
    return ".".join(path).replace("." + EACH, EACH)


def _claims(
    reader: SchemaReader, schema: Json, shape: Shape, path: FieldPath, within: tuple[Shape, ...]
) -> Iterator[tuple[FieldPath, JsonObject]]:
    if shape in within:
        return
    is_wrapped = bool(path) and shape.fields.keys() >= _WRAPPER
    place = tuple(0 if name == EACH else name for name in path)
    parts = reader.at(place) + (reader.at((*place, "value")) if is_wrapped else [])
    marks = [part[TERMS_KEYWORD] for part in parts if TERMS_KEYWORD in part]
    if not (is_wrapped or (path and marks)):
        for name, child in (shape.fields | ({EACH: shape.items} if shape.items else {})).items():
            yield from _claims(reader, schema, child, (*path, name), (*within, shape))
        return
    # As plain lists and mappings, for YAML.
    terms = json.loads(json.dumps({key: value for mark in marks for key, value in mark.items()}))
    if is_wrapped and may_be_missing(reader, [schema], path):
        terms["optional"] = True
    if (
        is_wrapped
        and not marks
        and any("boolean" in (it.kinds or ()) for it in shape.fields["value"].reachable())
    ):
        terms["value_in_source"] = False
    yield path, terms


def source_for(contract: Contract, payload: Json) -> str:
    """A text that bears out a made-up payload, whose values first get the kinds that the claims read."""
    lines: dict[object, list[str]] = {}
    for field in contract.claims.fields:
        for place, body in find(payload, field.path):
            if body is None:
                continue
            holder, key = body, place[-1]
            if field.is_wrapped:
                key = "value"
            else:
                holder = payload
                for step in place[:-1]:
                    holder = holder[step]
            if isinstance(holder[key], str) and not (field.value.format or field.value.choices):
                holder[key] = _SAMPLES.get(field.terms.read_as or "", holder[key])
            written = "  ".join(_written(holder[key], field))
            if field.is_wrapped and isinstance(body.get("quote"), str):
                body["quote"] = written
            line = lines.setdefault(place[:-1] if field.terms.together else place, [])
            line += [*(field.terms.labels or ())[:1], written]
    return "\n\n".join("  ".join(line) for line in lines.values())


def _written(value: Json, field: ClaimField) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _written(each, field)
    elif type(value) in (int, float):
        number = Decimal(repr(value)).scaleb(-field.terms.amount.scale if field.terms.amount else 0)
        yield f"{number.normalize():f}" + "%" * (field.terms.read_as == "percent")
    elif value is not None:
        yield str(value) + "%" * (field.terms.read_as == "percent")


def may_be_missing(reader: SchemaReader, nodes: list[Json], path: FieldPath) -> bool:
    """Whether the schema lets a claim, or an object around it, be left out or null."""
    parts = [part for node in nodes for part in reader.parts(node)]
    if EACH not in path and any("null" in types_of(part) for part in parts):
        return True
    if not path:
        return False
    if path[0] == EACH:
        return may_be_missing(reader, [part.get("items") for part in parts], path[1:])
    # A list that is not there has no items, and so lacks no claim.
    if EACH not in path and not all(_requires(reader, node, path[0]) for node in nodes if node):
        return True
    return may_be_missing(reader, [part.get("properties", {}).get(path[0]) for part in parts], path[1:])


def _requires(reader: SchemaReader, node: Json, name: str, within: tuple[int, ...] = ()) -> bool:
    if not isinstance(node, dict) or id(node) in within:
        return False
    within = (*within, id(node))
    both = [*node.get("allOf", ()), *([reader.resolve(node["$ref"])] if "$ref" in node else [])]
    unions = [[each] for each in both] + [node[keyword] for keyword in ("anyOf", "oneOf") if keyword in node]
    return name in node.get("required", ()) or any(
        all(_requires(reader, branch, name, within) for branch in union) for union in unions
    )
