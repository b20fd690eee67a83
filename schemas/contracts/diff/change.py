"""One difference, and its meaning for each side."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from fivegate.schemas.json_schema.keywords import spelt
from fivegate.schemas.values import Json

# Only "safe" is a proof.
Safety: TypeAlias = Literal["safe", "unknown", "breaking"]
_ORDER: list[Safety] = ["safe", "unknown", "breaking"]

ABSENT = object()


class Impact(NamedTuple):
    producers: Safety
    consumers: Safety


HARMLESS = Impact("safe", "safe")
TIGHTER = Impact("breaking", "safe")
LOOSER = Impact("safe", "breaking")
PERHAPS_TIGHTER = Impact("unknown", "safe")
PERHAPS_LOOSER = Impact("safe", "unknown")
UNKNOWN = Impact("unknown", "unknown")


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    what: str
    # Does all that passed the old contract pass the new one?
    producers: Safety
    # Would all that passes the new contract have passed the old one?
    consumers: Safety

    @property
    def breaks(self) -> bool:
        return "breaking" in (self.producers, self.consumers)


def worst(safeties: Iterable[Safety]) -> Safety:
    return max(safeties, key=_ORDER.index, default="safe")


def of_sets(lost: object, gained: object) -> Impact:
    """For a change that takes some values away, and allows others."""
    return Impact("breaking" if lost else "safe", "breaking" if gained else "safe")


def altered(old: Json, new: Json) -> str:
    if old is ABSENT:
        return f"added{_brief(': ', new)}"
    if new is ABSENT:
        return f"removed{_brief(': was ', old)}"
    return f"{spelt(old)} → {spelt(new)}" if _brief(" ", old) and _brief(" ", new) else "changed"


def same(old: Json, new: Json) -> bool:
    return old is new if ABSENT in (old, new) else spelt(old) == spelt(new)


def _brief(lead: str, value: Json) -> str:
    return lead + text if len(text := spelt(value)) <= 40 else ""
