"""The compiler's promise: a value that fits its result breaks, at most, the constraints that it lists."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from fivegate.schemas.contracts.compile.containers import OWN_KEYWORDS, any_of, compile_array, compile_object
from fivegate.schemas.contracts.compile.limits import check_whole
from fivegate.schemas.contracts.compile.parts import Inexpressible, Part, flattened, given
from fivegate.schemas.contracts.compile.profile import Profile
from fivegate.schemas.json_schema.keywords import (
    BY_KIND,
    CONDITIONS,
    KINDS,
    allowed_kinds,
    kind_of,
    listed_values,
    spelt,
    type_names,
)
from fivegate.schemas.json_schema.reader import SchemaReader, field_name
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, JsonObject, pointer

# Merging unions multiplies them.
_MAX_MERGED_PARTS = 50_000
_MAX_DEPTH = 80

_Identity: TypeAlias = frozenset[tuple[Place, tuple[str, ...]]]


@dataclass(frozen=True, slots=True)
class LeftToGate:
    """`path` points into the contract's own schema."""

    path: str
    keyword: str
    field: str
    value: Json


@dataclass(frozen=True, slots=True)
class Narrowed:
    """Something that the contract allows, and the model will never write."""

    path: str
    field: str
    change: str


@dataclass(frozen=True, slots=True)
class Compiled:
    schema: JsonObject
    enforced_by_gate: list[LeftToGate]
    narrowed: list[Narrowed]


def compile_schema(schema: Json, profile: Profile, *, for_tool: bool = False) -> Compiled:
    """`schema` must be a valid JSON Schema. Raises `Mistake` if the provider cannot express it."""
    if for_tool and profile.sent_as_tool:
        profile = profile.model_copy(update={"object_root": True})
    return _Compiler(schema, profile).result()


class _Compiler:
    def __init__(self, schema: Json, profile: Profile) -> None:
        self.reader, self.profile, self._schema = SchemaReader(schema), profile, schema
        self._left: dict[tuple[Place, str], LeftToGate] = {}
        self._narrowed: dict[Narrowed, None] = {}
        self._names: dict[_Identity, str] = {}
        self._definitions: dict[str, JsonObject] = {}
        # The values that are being compiled, each with the number of optional fields that led to it.
        self._open: dict[_Identity, int] = {}
        self._optionals = self._merged = 0

    def result(self) -> Compiled:
        for place in self.reader.unfollowable():
            raise Inexpressible(place, "has a dynamic or outside reference, or its own $id; use a plain $ref")
        root = self.value([self._schema], ())
        if root is None:
            raise Inexpressible((), "allows no value at all")
        if "$ref" in root:
            root = self._definitions[root["$ref"].removeprefix("#/$defs/")]
        used: dict[str, JsonObject] = {}
        waiting = [root]
        while waiting:
            for name in re.findall(r'"\$ref":"#/\$defs/(\w+)"', spelt(waiting.pop())):
                if name not in used:
                    used[name] = self._definitions[name]
                    waiting.append(used[name])
        schema = root | {"$defs": used} if used else root
        check_whole(schema, self.profile)
        return Compiled(schema, list(self._left.values()), list(self._narrowed))

    def leave_to_gate(self, part: Part, keyword: str) -> None:
        left = LeftToGate(pointer(part.place), keyword, field_name(part.place), part.said[keyword])
        self._left[part.place, keyword] = left

    def narrow(self, place: Place, change: str) -> None:
        self._narrowed[Narrowed(pointer(place), field_name(place), change)] = None

    def value(self, nodes: list[Json], place: Place, *, optional: bool = False) -> JsonObject | None:
        """One schema for the values that fit all of `nodes`, or None if there are none."""
        parts = flattened(self.reader, nodes)
        if parts is None:
            return None
        identity = frozenset((part.place, tuple(part.said)) for part in parts)
        place = parts[0].place if parts else place
        self._optionals += optional
        try:
            if identity in self._open:
                self._check_recursion(place, self._optionals > self._open[identity])
                return self._reference(identity, place)
            if self._names.get(identity) in self._definitions:
                return self._reference(identity, place)
            self._open[identity] = self._optionals
            compiled = self._described(parts, place)
            del self._open[identity]
        finally:
            self._optionals -= optional
        # Providers take nothing beside a $ref, so only a bare one stays a reference.
        if identity in self._names or (compiled and len(place) == 2 and place[0] in ("$defs", "definitions")):
            if compiled is None:
                raise Inexpressible(place, "is recursive, and allows no value at all")
            reference = self._reference(identity, place)
            self._definitions[self._names[identity]] = compiled
            return reference
        return compiled

    def _check_recursion(self, place: Place, through_optional: bool) -> None:
        name = self.profile.name
        if self.profile.recursion == "none":
            raise Inexpressible(place, f"is recursive, which {name} does not take; spell out a fixed depth")
        if self.profile.recursion == "optional" and not through_optional:
            raise Inexpressible(place, f"is recursive, which {name} takes only in a field that is optional")

    def _reference(self, identity: _Identity, place: Place) -> JsonObject:
        if identity not in self._names:
            name = re.sub(r"\W", "_", str(place[-1]), flags=re.ASCII) if place and place[-1] else "root"
            while name in self._names.values():
                name += f"_{len(self._names)}"
            self._names[identity] = name
        return {"$ref": f"#/$defs/{self._names[identity]}"}

    def _described(self, parts: list[Part], place: Place) -> JsonObject | None:
        self._merged += len(parts)
        if self._merged > _MAX_MERGED_PARTS or len(self._open) > _MAX_DEPTH:
            raise Inexpressible(place, "is too large or too deep once its unions and references are merged")
        compiled = self._union([part.without("title", "description") for part in parts], place)
        if compiled is None or "$ref" in compiled:
            return compiled
        prose = {keyword: text for _, keyword, text in given(parts[::-1], "title", "description")}
        if "description" in prose and "description" in compiled:
            prose["description"] += " " + compiled["description"]
        return prose | compiled | prose

    def _union(self, parts: list[Part], place: Place) -> JsonObject | None:
        named = {name for _, _, fields in given(parts, "properties") for name in fields}
        for part, keyword, branches in given(parts, "anyOf", "oneOf"):
            inner = [each for branch in branches for each in self.reader.parts(branch)]
            # Branches that only add conditions to an object's own fields would repeat the whole object.
            if named and all(named.issuperset(each.get("properties", ())) for each in inner):
                continue
            if keyword == "oneOf":
                self.leave_to_gate(part, keyword)
            rest = [each.without(keyword) if each is part else each for each in parts]
            rest = [each for each in rest if each.said]
            found = [self._branch(rest, branch, place) for branch in branches]
            possible = [branch for branch in found if branch is not None]
            if keyword == "oneOf" and len(set(map(spelt, possible))) < len(possible):
                raise Inexpressible(place, f"has oneOf branches that {self.profile.name} cannot tell apart")
            return any_of(possible) if possible else None
        return self._typed(parts, place)

    def _branch(self, rest: list[Part], branch: Json, place: Place) -> JsonObject | None:
        if not any(part.said.keys() - {"default", "examples", "discriminator"} for part in rest):
            return self.value([branch], place)
        own = flattened(self.reader, [branch])
        taken = {part.place for part in rest}
        return (
            None if own is None else self._described(rest + [p for p in own if p.place not in taken], place)
        )

    def _typed(self, parts: list[Part], place: Place) -> JsonObject | None:
        for part, keyword, _ in given(parts, *CONDITIONS, "anyOf", "oneOf"):
            self.leave_to_gate(part, keyword)
        kinds = allowed_kinds([part.said for part in parts])
        if len(kinds) == len(KINDS) and not any(given(parts, "type", "enum")):
            kinds = [kind for kind in KINDS if any(given(parts, *BY_KIND[kind]))]
            if not kinds and self.profile.closed_objects:
                raise Inexpressible(place, f"may be any value, but {self.profile.name} needs its type")
            if not kinds:
                return {}
            self.narrow(place, f"has no type, so the model writes {' or '.join(type_names(kinds))}")
        found = [self._of_type(name, parts, place) for name in type_names(kinds)]
        possible = [branch for branch in found if branch is not None]
        return any_of(possible) if possible else None

    def _of_type(self, name: str, parts: list[Part], place: Place) -> JsonObject | None:
        compiled: JsonObject | None = {"type": name}
        if (values := listed_values(part.said for part in parts)) is not None and name != "null":
            compiled = self._listed(name, list(values.values()), parts, place)
        elif name == "object":
            compiled = compile_object(self, parts, place)
        elif name == "array":
            compiled = compile_array(self, parts, place)
        if compiled is None:
            return None
        hints = []
        for part, keyword, value in given(parts, *BY_KIND[name]):
            if keyword in OWN_KEYWORDS or (keyword, value) == ("uniqueItems", False):
                continue
            if not self.profile.enforces(keyword, value) or compiled.setdefault(keyword, value) != value:
                self.leave_to_gate(part, keyword)
                hints += [] if isinstance(value, dict | list) else [f"{keyword}: {spelt(value)}"]
        # A model that is told of a constraint keeps to it more often.
        return compiled | {"description": f"({', '.join(hints)})"} if hints else compiled

    def _listed(self, name: str, values: list[Json], parts: list[Part], place: Place) -> JsonObject:
        if name in ("object", "array"):
            raise Inexpressible(place, f"lists an {name} under enum or const, which no provider takes")
        own = [value for value in values if kind_of(value) in (name, "integer" if name == "number" else name)]
        has_newline = any(isinstance(value, str) and "\n" in value for value in own)
        if name in self.profile.enum_kinds and (self.profile.newlines_in_enums or not has_newline):
            return {"type": name, "enum": own}
        for part, keyword, _ in given(parts, "enum", "const"):
            self.leave_to_gate(part, keyword)
        return {"type": name}
