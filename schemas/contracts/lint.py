"""What a schema allows that its author probably did not mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from fivegate.schemas.json_schema.reader import SchemaReader, field_name, types_of
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, JsonObject, Model, pointer

Code: TypeAlias = Literal[
    "default",
    "open_object",
    "float_money",
    "time_without_zone",
    "unbounded_string",
    "trusted_name",
    "unclaimed",
    "unchecked",
]

_TRUSTED = {
    "actor", "approved", "approvedby", "authorized", "authorised", "idempotencykey", "isadmin", "isapproved",
    "onbehalfof", "permissions", "policyversion", "role", "roles", "tenant", "tenantid", "userrole",
}  # fmt: skip
_MONEY = {
    "amount", "balance", "budget", "charge", "cost", "eur", "fee", "gbp", "money", "payment", "price",
    "refund", "revenue", "salary", "subtotal", "tax", "total", "usd",
}  # fmt: skip
_NOT_MONEY = {"rate", "ratio", "percent", "percentage", "pct", "weight", "kg", "hours", "seconds", "score"}
_TIMES = {"at", "time", "timestamp", "datetime", "deadline"}
_BOUNDED_FORMATS = {"date", "date-time", "time", "uuid", "ipv4", "ipv6", "hostname"}
_ZONELESS_FORMATS = {"local-date-time", "date-time-local", "partial-time", "time-local", "local-time"}
_MEMBERS = ("items", "additionalProperties")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")


@dataclass(frozen=True, slots=True)
class Finding:
    code: Code
    field: str
    message: str
    # In the contract's document.
    place: Place


class LintTerms(Model):
    """`lint.yaml`, beside a contract: for each code, the fields where it is intended, or "*"."""

    ignore: dict[Code, list[str]] = {}

    def ignores(self, finding: Finding) -> bool:
        return not {finding.field, "*"}.isdisjoint(self.ignore.get(finding.code, ()))


def lint_schema(schema: Json, intended: list[str]) -> list[Finding]:
    """`schema` must be a valid JSON Schema."""
    reader = SchemaReader(schema)
    found: list[tuple[Code, Place, str]] = [
        ("open_object", place, why)
        for place, why in reader.open_places()
        if "#" + pointer(place) not in intended
    ]
    for node in reader.subschemas():
        place = reader.place(node)
        if "default" in node:
            message = "has a default, which the gate never fills in; require the field instead"
            found.append(("default", place, message))
        fields = {(*place, "properties", name): child for name, child in node.get("properties", {}).items()}
        for home, child in fields.items():
            found += [(code, home, why) for code, why in _of_field(reader, str(home[-1]), child)]
        fields |= {(*place, key): node[key] for key in _MEMBERS if isinstance(node.get(key), dict)}
        found += [
            ("unbounded_string", home, "is a string of any length; give it a maxLength")
            for home, child in fields.items()
            if _is_unbounded(reader.parts(child))
        ]
    return [
        Finding(code, field_name(place), why, ("structure", "schema", *place)) for code, place, why in found
    ]


def _of_field(reader: SchemaReader, name: str, node: Json) -> Iterator[tuple[Code, str]]:
    words = [word.lower() for word in _WORD.findall(name)]
    parts = reader.parts(node)
    # A list's items, a mapping's values and a claim's value go by its name.
    parts += [each for part in parts for key in _MEMBERS for each in reader.parts(part.get(key))]
    parts += [each for part in parts for each in reader.parts(part.get("properties", {}).get("value"))]
    types = {each for part in parts for each in types_of(part)}
    formats = {part["format"] for part in parts if "format" in part}
    if "".join(words) in _TRUSTED:
        yield "trusted_name", "is for the application to say, not the model; send it in the submission"
    singular = {word.removesuffix("s") for word in words}
    if "number" in types and singular & _MONEY and _NOT_MONEY.isdisjoint(words):
        yield "float_money", "looks like money as a float; use an integer of the currency's smallest unit"
    is_checked = formats or any(part.keys() & {"enum", "const"} or _asks_for_zone(part) for part in parts)
    if formats & _ZONELESS_FORMATS or ("string" in types and _TIMES & set(words[-1:]) and not is_checked):
        yield "time_without_zone", 'looks like a time that may lack its zone; add "format": "date-time"'


def _asks_for_zone(node: JsonObject) -> bool:
    return any(sign in node.get("pattern", "") for sign in ("Z", "+-", "-+"))


def _is_unbounded(parts: list[JsonObject]) -> bool:
    return any("string" in types_of(part) for part in parts) and not any(
        part.keys() & {"maxLength", "enum", "const"}
        or part.get("format") in _BOUNDED_FORMATS
        or _bounds_length(part.get("pattern", ""))
        for part in parts
    )


def _bounds_length(pattern: str) -> bool:
    bare = _ESCAPE_OR_CLASS.sub("x", pattern)
    if re.search(r"[*+]|,\}", bare):
        return False
    while (flatter := re.sub(r"\([^()]*\)", "x", bare)) != bare:
        bare = flatter
    return all(branch.startswith("^") and branch.endswith("$") for branch in bare.split("|"))
