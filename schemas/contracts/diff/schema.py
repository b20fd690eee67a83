"""Two schemas, keyword by keyword. A value must fit every keyword, so safe parts make a safe whole."""

from dataclasses import dataclass, replace
from typing import Literal

from fivegate.schemas.contracts.diff.change import (
    ABSENT,
    LOOSER,
    PERHAPS_LOOSER,
    PERHAPS_TIGHTER,
    TIGHTER,
    UNKNOWN,
    Change,
    Impact,
    altered,
    same,
    worst,
)
from fivegate.schemas.contracts.diff.scalars import SCALAR_KEYWORDS, describe_kinds, scalar_changes
from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.json_schema.keywords import (
    BY_KIND,
    CONSTRAINTS,
    PROSE,
    allowed_kinds,
    listed_values,
    spelt,
    type_names,
)
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.json_schema.shape import EACH
from fivegate.schemas.values import Json, JsonObject

_OF_OBJECTS = {"properties", "required", "additionalProperties"}
_OF_SOME_KIND: set[str] = set().union(*BY_KIND.values())
_ONE_SCHEMA = (
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "unevaluatedProperties",
    "unevaluatedItems",
)
# Adding one of these can only take values away. Adding patternProperties, say, can also let more in.
_ONLY_NARROW = (
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "propertyNames",
    "dependentRequired",
    "dependentSchemas",
)


@dataclass(frozen=True, slots=True)
class _Where:
    path: str = ""
    # Under oneOf a looser branch can reject more, by overlapping another. Under `not`, all is reversed.
    trust: Literal["all", "breaks", "none"] = "all"

    def into(self, name: str) -> "_Where":
        return replace(
            self, path=self.path + name if name == EACH or not self.path else f"{self.path}.{name}"
        )

    def doubting(self, trust: Literal["breaks", "none"]) -> "_Where":
        return self if self.trust == "none" else replace(self, trust=trust)


def diff_schemas(old: Json, new: Json) -> list[Change]:
    """Both must be valid JSON Schemas."""
    old, new = as_meant(old), as_meant(new)
    if same(old, new):
        return []
    comparison = _Comparison(SchemaReader(old), SchemaReader(new))
    comparison.note_blind_spots()
    comparison.compare(old, new, _Where())
    return list(comparison.changes)


class _Comparison:
    def __init__(self, old: SchemaReader, new: SchemaReader) -> None:
        self._old, self._new = old, new
        self.changes: dict[Change, None] = {}
        self._seen: set[tuple[str, str, str]] = set()

    def note_blind_spots(self) -> None:
        if self._old.dialect != self._new.dialect:
            self._note(_Where(), "the dialect ($schema) changed", UNKNOWN)
        for reader in (self._old, self._new):
            if reader.unfollowable():
                self._note(_Where(), "changed, and has references that cannot be followed", UNKNOWN)
            if any(key.startswith("unevaluated") for node in reader.subschemas() for key in node):
                self._note(_Where(), "changed, and has unevaluatedProperties or unevaluatedItems", UNKNOWN)

    def compare(self, old_node: Json, new_node: Json, where: _Where) -> None:
        pair = spelt(old_node), spelt(new_node), where.trust
        if pair not in self._seen:
            # A definition is compared once, where it is first used. That also ends recursion.
            if '"$ref"' in pair[0] + pair[1]:
                self._seen.add(pair)
            self._compare(old_node, new_node, where)

    def _compare(self, old_node: Json, new_node: Json, where: _Where) -> None:
        old, new = _followed(self._old, old_node), _followed(self._new, new_node)
        if old is None or new is None:
            if old is not new:
                self._note(where, *(("now allowed", LOOSER) if old is None else ("now forbidden", TIGHTER)))
            return
        for keyword in (*PROSE, *sorted((old.keys() | new.keys()) - CONSTRAINTS - {*PROSE})):
            if not same(was := old.get(keyword, ABSENT), now := new.get(keyword, ABSENT)):
                why = "; the model reads it" if keyword in PROSE else ""
                self._note(where, f"{keyword} {altered(was, now)}{why}", UNKNOWN)
        old, new = _constraints(old), _constraints(new)
        if ("anyOf" in old) != ("anyOf" in new) and {"anyOf"} in (set(old), set(new)):
            self._branches(_as_union(old), _as_union(new), where)
        else:
            self._keywords(old, new, where)

    def _keywords(self, old: JsonObject, new: JsonObject, where: _Where) -> None:
        # Where only one side takes a kind of value, the change of type says all that there is to say.
        shared = set(allowed_kinds([old])) & set(allowed_kinds([new]))
        moot = _OF_SOME_KIND.difference(*(BY_KIND[kind] for kind in shared))
        old, new = ({key: value for key, value in node.items() if key not in moot} for node in (old, new))
        for what, impact in scalar_changes(old, new):
            self._note(where, what, impact)
        present = old.keys() | new.keys()
        if present & _OF_OBJECTS:
            self._fields(old, new, where.doubting("breaks") if "patternProperties" in present else where)
        if "items" in present:
            inner = where.doubting("none") if "prefixItems" in present else where
            self.compare(old.get("items", True), new.get("items", True), inner.into(EACH))
        for keyword in sorted(present - SCALAR_KEYWORDS - _OF_OBJECTS - {"items"}):
            self._applicator(keyword, old.get(keyword, ABSENT), new.get(keyword, ABSENT), where)

    def _fields(self, old: JsonObject, new: JsonObject, where: _Where) -> None:
        before, after = old.get("properties", {}), new.get("properties", {})
        old_rest, new_rest = old.get("additionalProperties", True), new.get("additionalProperties", True)
        needed, needs = dict.fromkeys(old.get("required", ())), dict.fromkeys(new.get("required", ()))
        for name in {**before, **after, **needed, **needs}:
            field = where.into(name)
            if name in after and name not in before and old_rest is False:
                what = f"new {'required' if name in needs else 'optional'} field"
                impact = Impact("breaking" if name in needs else "safe", "unknown")
                self._note(field, f"{what}; consumers must ignore fields that they do not know", impact)
            elif name in before and name not in after and new_rest is False:
                self._note(
                    field, "field removed", Impact("breaking", "breaking" if name in needed else "safe")
                )
            else:
                if (name in before) != (name in after):
                    self._note(field, f"{'now' if name in after else 'no longer'} described", UNKNOWN)
                if (name in needed) != (name in needs):
                    self._note(
                        field, *(("now required", TIGHTER) if name in needs else ("now optional", LOOSER))
                    )
                self.compare(before.get(name, old_rest), after.get(name, new_rest), field)
        self.compare(old_rest, new_rest, where.into("*"))

    def _applicator(self, keyword: str, old: Json, new: Json, where: _Where) -> None:
        if old is ABSENT or new is ABSENT:
            impact = PERHAPS_TIGHTER if old is ABSENT else PERHAPS_LOOSER
            self._note(
                where, f"{keyword} {altered(old, new)}", impact if keyword in _ONLY_NARROW else UNKNOWN
            )
        elif keyword == "$ref":
            self.compare(self._old.resolve(old), self._new.resolve(new), where)
        elif keyword in ("anyOf", "oneOf"):
            self._branches(old, new, where.doubting("breaks") if keyword == "oneOf" else where)
        elif keyword in _ONE_SCHEMA:
            self.compare(old, new, where.doubting("none").into(f"({keyword})"))
        elif keyword in ("allOf", "prefixItems") and len(old) == len(new):
            for was, now in zip(old, new, strict=True):
                self.compare(was, now, where if keyword == "allOf" else where.into(EACH))
        elif (
            keyword in ("patternProperties", "dependentSchemas", "dependencies") and old.keys() == new.keys()
        ):
            for name in old:
                if not isinstance(old[name], list) and not isinstance(new[name], list):
                    self.compare(old[name], new[name], where.doubting("none").into(f"({name})"))
                elif not same(old[name], new[name]):
                    self._note(where, f"{keyword} changed", UNKNOWN)
        elif not same(old, new):
            self._note(where, f"{keyword} {altered(old, new)}", UNKNOWN)

    def _branches(self, old: list[Json], new: list[Json], where: _Where) -> None:
        """Any pairing is sound. The closest one gives the fewest false alarms."""
        lost = [(_marks(self._old, branch), branch) for branch in old]
        gained = [(_marks(self._new, branch), branch) for branch in new]
        for likeness in range(3):
            waiting, lost = lost, []
            for marks, was in waiting:
                twins = (at for at, (other, _) in enumerate(gained) if other[likeness] == marks[likeness])
                if (index := next(twins, None)) is None:
                    lost.append((marks, was))
                else:
                    self.compare(was, gained.pop(index)[1], where)
        if len(lost) == len(gained) == 1:
            self.compare(lost.pop()[1], gained.pop()[1], where)
        for marks, _ in lost:
            self._note(where, f"an alternative was removed ({marks[-1]})", TIGHTER)
        for marks, _ in gained:
            self._note(where, f"an alternative was added ({marks[-1]})", LOOSER)

    def _note(self, where: _Where, what: str, impact: Impact) -> None:
        if where.trust == "none":
            impact = UNKNOWN
        elif where.trust == "breaks":
            impact = Impact(*(worst([side, "unknown"]) for side in impact))
        self.changes[Change(where.path or "(root)", what, *impact)] = None


def _followed(reader: SchemaReader, node: Json) -> JsonObject | None:
    """What a node says, through any references that have only prose beside them. None for `false`."""
    prose: JsonObject = {}
    passed = set()
    while isinstance(node, dict):
        said = reader.keywords(node)
        if said.keys() & CONSTRAINTS != {"$ref"} or id(node) in passed:
            return said | prose
        passed.add(id(node))
        node = reader.resolve(said.pop("$ref"))
        prose = said | prose
    return prose if node else None


def _constraints(node: JsonObject) -> JsonObject:
    return {keyword: value for keyword, value in node.items() if keyword in CONSTRAINTS}


def _as_union(node: JsonObject) -> list[Json]:
    """Any schema is a union, with a branch for each of its types."""
    if "anyOf" in node:
        return list(node["anyOf"])
    return [node | {"type": name} for name in type_names(allowed_kinds([node]))]


def _marks(reader: SchemaReader, branch: Json) -> tuple[str, str, str]:
    """What a branch is known by, from the most telling to the least: its text, its tag and its type."""
    said = _followed(reader, branch)
    kinds = describe_kinds([] if said is None else allowed_kinds([said]))
    fields = (said or {}).get("properties", {}).items()
    listed = {name: listed_values([field]) for name, field in fields if isinstance(field, dict)}
    tags = {name: [*values] for name, values in listed.items() if values and len(values) == 1}
    return spelt(branch), spelt([kinds, tags]), kinds
