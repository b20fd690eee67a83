"""Gives each item of a list a line or paragraph of its own, in which all of its claims stand."""

from collections import deque
from collections.abc import Iterator, Sequence

from fivegate.gates.evidence.search import Passage, Sought
from fivegate.gates.evidence.text import STEP

# For each of an item's claims, a passage for each of its parts.
Passages = list[list[Passage]]


class Units:
    """A matching of items to units. An item takes the first free one that fits, or else moves another on."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._items: list[Sequence[Sought]] = []
        self._holders: dict[Passage, int] = {}
        self._held: dict[int, Passage] = {}
        self._last: Passage | None = None
        self.found: dict[int, Passages] = {}

    def place(self, claims: Sequence[Sought]) -> bool:
        """Whether the item has been given a unit. Items are numbered as they come, from 0."""
        self._items.append(claims)
        waiting = deque([len(self._items) - 1])
        # Who would take each unit that has been tried.
        takers: dict[Passage, tuple[int, Passages]] = {}
        while waiting:
            item = waiting.popleft()
            for unit, passages in self.fitting(self._items[item]):
                if unit in takers:
                    continue
                takers[unit] = item, passages
                if unit not in self._holders:
                    self._last = unit
                    self._move(unit, takers)
                    return True
                waiting.append(self._holders[unit])
        return False

    def fitting(self, claims: Sequence[Sought]) -> Iterator[tuple[Passage, Passages]]:
        # The longest value is likely the rarest.
        anchor, first = max(
            ((each, part) for each in claims for part in each.parts), key=lambda it: len(str(it[1].value))
        )
        for passage in anchor.everywhere(first, self._last):
            text = anchor.texts[passage.source]
            text.effort.spend(2 * STEP * len(claims))
            unit = Passage(passage.source, *text.unit_at(self._unit, passage.start))
            found = [
                [each.first(it, unit.source, unit.start, unit.end) for it in each.parts] for each in claims
            ]
            if all(map(all, found)):
                yield unit, [[*filter(None, passages)] for passages in found]

    def _move(self, unit: Passage | None, takers: dict[Passage, tuple[int, Passages]]) -> None:
        while unit is not None:
            item, self.found[item] = takers[unit][0], takers[unit][1]
            self._holders[unit] = item
            self._held[item], unit = unit, self._held.get(item)
