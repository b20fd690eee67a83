"""What a provider can enforce. The data is in `profiles.yaml`."""

import re
from importlib.resources import files
from typing import Literal

from fivegate.schemas.values import Json, Model
from fivegate.schemas.yaml_text import parse_yaml

# Lookaround, backreferences and word boundaries, which a grammar cannot hold.
_BEYOND_GRAMMARS = re.compile(r"\(\?<?[=!]|\\[1-9kbB]")


class Profile(Model):
    name: str
    as_of: str
    sources: list[str]
    sent_as: str
    caveats: list[str]
    keywords: list[str]
    largest_min_items: int | None = None
    formats: list[str]
    enum_kinds: list[str]
    closed_objects: bool
    optional_fields: bool
    object_root: bool
    recursion: Literal["any", "optional", "none"]
    limits: dict[str, int]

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
