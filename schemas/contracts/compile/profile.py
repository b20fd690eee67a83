"""What a provider can enforce. The data is in `profiles.yaml`."""

import re
from importlib.resources import files
from typing import Literal

from fivegate.schemas.values import Json, JsonObject, Model
from fivegate.schemas.yaml_text import parse_yaml

# Lookaround, backreferences and word boundaries, which a grammar cannot hold.
_BEYOND_GRAMMARS = re.compile(r"\(\?<?[=!]|\\[1-9kbB]")


class Profile(Model):
    name: str
    as_of: str
    sources: list[str]
    sent_as: str
    # Where a tool's schema goes, which must be one object.
    sent_as_tool: str | None = None
    caveats: list[str]
    keywords: list[str]
    largest_min_items: int | None = None
    formats: list[str]
    enum_kinds: list[str]
    newlines_in_enums: bool = True
    closed_objects: bool
    optional_fields: bool
    object_root: bool
    recursion: Literal["any", "optional", "none"]
    limits: dict[str, int]

    def places_for(self, compiled: JsonObject) -> str:
        is_tool = self.sent_as_tool and compiled.get("type") == "object"
        return f"{self.sent_as}, or {self.sent_as_tool}" if is_tool else self.sent_as

    def enforces(self, keyword: str, value: Json) -> bool:
        if keyword == "format":
            return value in self.formats
        if keyword == "pattern" and _BEYOND_GRAMMARS.search(value):
            return False
        if keyword == "minItems" and self.largest_min_items is not None and value > self.largest_min_items:
            return False
        return keyword in self.keywords


PROFILES = {
    name: Profile(name=name, **facts)
    for name, facts in parse_yaml((files(__package__) / "profiles.yaml").read_text("utf-8")).value.items()
}
