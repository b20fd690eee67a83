"""From a claim's schema to the boxes of a form, and from what is typed there to a value."""

from collections.abc import Iterator, Mapping

from fivegate.gates.cel.expressions import show
from fivegate.gates.structure import strict_json
from fivegate.schemas.json_schema.keywords import allowed_kinds, listed_values
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import Json, JsonObject, pointer

# A schema may be cyclic. Deeper than this, or past so many items, a value is given as JSON.
_MAX_DEPTH = 3
_MAX_ITEMS = 100
_EXAMPLES = {"date-time": "2026-01-31T09:00:00+03:30", "date": "2026-01-31", "time": "09:00:00+03:30"}


class Input:
    """A claim's value, or a part of it. Its `path` is the claim's, and then the part's within the value."""

    def __init__(self, reader: SchemaReader, claim: Place, within: Place = ()) -> None:
        self._reader, self._claim, self._within = reader, claim, within
        self.path = pointer((*claim, *within))
        self._parts = reader.at((*claim, "value", *within))
        self._typed = [part for part in self._parts if part.keys() & {"type", "enum", "const"}]
        self._kinds = {kind for part in self._typed for kind in allowed_kinds([part])}

    def boxes(self, texts: Mapping[str, str], *, optional: bool = False) -> Iterator[JsonObject]:
        """A list has a box for each item that has been typed, and for one more."""
        if children := self._children(texts):
            for step, child in children.items():
                is_spare = (
                    step > 0 if isinstance(step, int) else not self._needs(step) or "null" in child._kinds
                )
                yield from child.boxes(texts, optional=optional or is_spare)
            return
        kinds, formats = self._kinds - {"null"}, (part.get("format", "") for part in self._parts)
        hint = next((f"such as {_EXAMPLES[each]}" for each in formats if each in _EXAMPLES), None)
        if kinds and "string" not in kinds:
            hint = (
                "a whole number" if kinds == {"integer"} else "a number" if "number" in kinds else "as JSON"
            )
        choices = [] if self._is_free() else list(self._listed())
        yield {
            "path": self.path,
            "name": ".".join(map(str, (*self._claim, *self._within))),
            "choices": choices,
            "hint": None if choices else hint,
            "optional": optional,
        }

    def paths(self, texts: Mapping[str, str]) -> Iterator[str]:
        """Those that `value` reads."""
        yield self.path
        for child in () if texts.get(self.path) else self._children(texts).values():
            yield from child.paths(texts)

    def is_given(self, texts: Mapping[str, str]) -> bool:
        return _has_text(self.path, texts)

    def value(self, texts: Mapping[str, str]) -> Json:
        """For one that `is_given`. A member that is left empty is left out, or null if it must be there."""
        if text := texts.get(self.path):
            return self._read(text)
        children = self._children(texts)
        if 0 in children:
            return [child.value(texts) for child in children.values() if child.is_given(texts)]
        return {
            name: child.value(texts) if child.is_given(texts) else None
            for name, child in children.items()
            if child.is_given(texts) or (self._needs(name) and "null" in child._kinds)
        }

    def _children(self, texts: Mapping[str, str]) -> dict[str | int, "Input"]:
        kinds, steps = self._kinds - {"null"}, list[str | int]()
        if len(self._within) >= _MAX_DEPTH or not self._is_free():
            return {}
        if kinds <= {"object"}:
            steps += (name for part in self._parts for name in part.get("properties", ()))
        elif kinds == {"array"} and not any(_is_tuple(part) for part in self._parts):
            typed = (n for n in reversed(range(_MAX_ITEMS)) if _has_text(f"{self.path}/{n}", texts))
            least = max(int(part.get("minItems", 0)) for part in self._parts)
            most = min(int(part.get("maxItems", _MAX_ITEMS)) for part in self._parts)
            steps += range(min(max(next(typed, 0) + 2, least), most, _MAX_ITEMS))
        return {step: Input(self._reader, self._claim, (*self._within, step)) for step in steps}

    def _needs(self, name: str | int) -> bool:
        """In every form that the object can take."""
        return all(name in part.get("required", ()) for part in self._parts if "properties" in part)

    def _listed(self) -> dict[str, Json]:
        values = [each for part in self._typed for each in (listed_values([part]) or {}).values()]
        values += [True, False] if any("boolean" in allowed_kinds([it]) for it in self._unlisted()) else []
        return {show(each): each for each in values if each is not None}

    def _unlisted(self) -> list[JsonObject]:
        return [part for part in self._typed if listed_values([part]) is None]

    def _is_free(self) -> bool:
        """Whether it can be more than one of a list."""
        kinds = {kind for part in self._unlisted() for kind in allowed_kinds([part])}
        return not self._typed or bool(kinds - {"null", "boolean"})

    def _read(self, text: str) -> Json:
        """The text itself, where the schema takes it. Otherwise JSON, with the digits of any script."""
        if not self._typed or any("string" in allowed_kinds([part]) for part in self._unlisted()):
            return text
        if text in (listed := self._listed()):
            return listed[text]
        number = "".join(str(int(each)) if each.isdecimal() else each for each in text.replace("٫", "."))
        try:
            return strict_json.parse(text if text.lstrip().startswith(("{", "[", '"')) else number)
        except strict_json.Flaw:
            return text


def _has_text(path: str, texts: Mapping[str, str]) -> bool:
    return any(text and f"{its}/".startswith(f"{path}/") for its, text in texts.items())


def _is_tuple(part: JsonObject) -> bool:
    return "prefixItems" in part or isinstance(part.get("items"), list)
