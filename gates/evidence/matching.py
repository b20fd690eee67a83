"""Matches one record's claims against the sources that they may cite."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from fivegate.gates.evidence.checks import ClaimCheck
from fivegate.gates.evidence.complaints import complaint, listed
from fivegate.gates.evidence.readers.words import TEXT
from fivegate.gates.evidence.search import Passage, Sought
from fivegate.gates.evidence.text import STEP, Effort, Text
from fivegate.gates.evidence.together import Units
from fivegate.schemas.json_schema.shape import EACH
from fivegate.schemas.mistakes import Place
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.records.submission import Source
from fivegate.schemas.values import Json, pointer


class Matching(Struct):
    """It adds to the three lists. Each source is read once, however often it is cited."""

    effort: Effort
    reasons: list[Reason]
    found: list[tuple[Place, Passage]]
    quotes: list[tuple[Place, Passage]]
    # By list and unit, and then by item. They are matched last, by `place_together`.
    grouped: dict[tuple[Place, str], dict[Place, list[Sought]]] = field(default_factory=dict)
    _texts: dict[str, Text] = field(default_factory=dict)
    _last: dict[ClaimCheck, Passage] = field(default_factory=dict)

    def match(
        self, place: Place, check: ClaimCheck, value: Json, quote: Json, sources: Iterable[Source]
    ) -> None:
        parts = check.parts(value) if check.checks_value else []
        sought = Sought(place, check, parts, {each.id: self._text(each) for each in sources})
        if quote is not None:
            sought = self._with_quote(sought, quote)
        if (unit := check.terms.together) and parts:
            depth = max((index + 1 for index, name in enumerate(check.path) if name == EACH), default=0)
            items = self.grouped.setdefault((check.path[: max(depth - 1, 0)], unit), {})
            items.setdefault(place[:depth], []).append(sought)
        else:
            self.found += ((place, each) for each in self._find(sought))

    def _text(self, source: Source) -> Text:
        self.effort.spend(STEP)
        if (text := self._texts.get(source.id)) is None:
            text = self._texts[source.id] = Text(source.text or "", self.effort, source.written_on)
        return text

    def _with_quote(self, sought: Sought, quote: Json) -> Sought:
        if isinstance(quote, str) and (words := TEXT.wanted(quote)):
            for source, start in sought.starts(self._last.get(sought.check)):
                text = sought.texts[source]
                if span := TEXT.find(text, words, start, len(text.original)):
                    self.quotes.append((sought.place, passage := Passage(source, *span)))
                    if not sought.parts or sought.check.terms.together:
                        self._last[sought.check] = passage
                    return Sought(sought.place, sought.check, sought.parts, sought.texts, words, passage)
        self._object(
            sought.place, "quote_not_found", f'"{quote}" is not in {listed(sought.texts)}, as whole words'
        )
        return sought

    def _find(self, sought: Sought) -> list[Passage]:
        """A passage for each part. With none, it has said why."""
        passages = []
        for part in sought.parts:
            if not (passage := sought.anywhere(part, self._last.get(sought.check))):
                self._object(sought.place, "value_not_in_source", complaint(sought, part))
                return []
            self._last[sought.check] = passage
            passages.append(passage)
        return passages

    def place_together(self, unit: str, items: Mapping[Place, list[Sought]]) -> None:
        units = Units(unit)
        for item, claims in items.items():
            if (
                len(self.reasons) < MAX_REASONS
                and not units.place(claims)
                and all([*map(self._find, claims)])
            ):
                names = ", ".join(str(each.place[-1]) for each in claims)
                trouble = "that no other item has" if any(units.fitting(claims)) else "together"
                self._object(
                    item,
                    "value_not_in_source",
                    f"no {unit} of {listed(claims[0].texts)} has its {names} {trouble}",
                )
        for number, claims in enumerate(items.values()):
            for sought, passages in zip(claims, units.found.get(number, ()), strict=False):
                self.found += ((sought.place, each) for each in passages)

    def _object(self, place: Place, code: str, message: str) -> None:
        self.reasons.append(Reason(code, pointer(place), message))
