"""What one claim asks of a source, worked out from its terms and its schema when the contract loads."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from msgspec import Struct

from fivegate.gates.common.claims import ClaimField
from fivegate.gates.evidence.labels import Labels
from fivegate.gates.evidence.locales.language import Language, language
from fivegate.gates.evidence.readers.choice import ChoiceReader
from fivegate.gates.evidence.readers.currency import CurrencyReader
from fivegate.gates.evidence.readers.date import DateReader
from fivegate.gates.evidence.readers.figures import EXACT
from fivegate.gates.evidence.readers.instant import InstantReader
from fivegate.gates.evidence.readers.number import NumberKind, NumberReader
from fivegate.gates.evidence.readers.reader import Reader
from fivegate.gates.evidence.readers.time import TimeReader
from fivegate.gates.evidence.readers.words import NAME, TEXT
from fivegate.schemas.contracts.contract import NumberFormat
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, Shape
from fivegate.schemas.mistakes import Mistake, distrust, suggestion
from fivegate.schemas.values import Json

_BY_FORMAT = {"date": "date", "time": "time", "date-time": "instant"}
# The formats that each kind of reader can take, besides none.
_FITS = {
    "date": ("date", "date-time"),
    "time": ("time", "date-time"),
    "number": ("decimal",),
    "percent": ("decimal",),
    "currency": (),
}
_NUMBERS = frozenset({"integer", "number"})
_IN_MINOR_UNITS = "counts minor units, so the schema must make the value an integer"
_JUDGEMENT = "write 'value_in_source: false' if it is a judgement"


class Part(Struct, frozen=True):
    """A string or a number of a claim's value. `wanted` is None if its reader cannot take it."""

    value: Json
    reader: Reader
    wanted: Any
    labels: Labels | None


class ClaimCheck:
    def __init__(self, field: ClaimField, locales: Sequence[str]) -> None:
        self.field, self.terms, self._locales = field, field.terms, tuple(locales)
        terms = field.terms
        # Every record reads these, and a Pydantic model is slow to read.
        self.path, self.is_wrapped, self.checks_value = field.path, field.is_wrapped, terms.value_in_source
        self.classes, self.max_age = terms.sources, terms.max_age
        self._labels = Labels(terms.labels, terms.not_labels) if terms.labels or terms.not_labels else None
        self._scale = terms.amount.scale if terms.amount else 0
        formats = tuple(terms.amount.formats) if terms.amount and terms.amount.formats else None
        negative = frozenset(terms.amount.negative if terms.amount else ())
        kind: NumberKind = "percent" if terms.read_as == "percent" else "money" if self._scale else "number"
        self._numbers = _number_reader(self._locales, formats, negative, kind)
        self._readers: dict[Shape, Reader] = {}
        if terms.value_in_source:
            leaves = [
                each
                for each in field.value.reachable()
                if not each.kinds or each.kinds - {"object", "array", "null"}
            ]
            self._refuse_misfits(leaves)
            self._readers = {each: self._of_strings(each) for each in leaves}
        # Whether a string here need only stand somewhere, as it is written.
        self.is_one_text = self._readers.get(field.value, TEXT) is TEXT and not (
            EACH in field.path or self._labels or terms.together
        )

    def parts(self, value: Json, shape: Shape | None = None) -> list[Part]:
        """Every part of a value must stand in a source."""
        shape = shape or self.field.value
        if isinstance(value, dict):
            others = shape.others or ANYTHING
            return [
                part
                for name, each in value.items()
                for part in self.parts(each, shape.fields.get(name, others))
            ]
        if isinstance(value, list):
            return [part for each in value for part in self.parts(each, shape.items or ANYTHING)]
        if value is None:
            return []
        if isinstance(value, str | bool):
            reader = self._readers.get(shape, TEXT)
            written = value if isinstance(value, str) else str(value).lower()
            if reader is self._numbers and self.terms.read_as is None and reader.wanted(written) is None:
                reader = TEXT
            return [Part(value, reader, reader.wanted(written), self._labels)]
        return [Part(value, self._numbers, Decimal(repr(value)).scaleb(-self._scale, EXACT), self._labels)]

    def _of_strings(self, shape: Shape) -> Reader:
        kind, aliases = self.terms.read_as, self.terms.aliases
        if shape.choices and (aliases or (kind in (None, "name") and shape.format not in _BY_FORMAT)):
            return ChoiceReader({value: [value, *aliases.get(value, ())] for value in shape.choices})
        if kind is None or not _fits(kind, shape):
            # Pydantic describes a Decimal as a number, or a string that spells one.
            is_decimal = shape.format == "decimal" or "number" in (shape.kinds or ())
            kind = "number" if is_decimal else _BY_FORMAT.get(shape.format or "", "text")  # type: ignore[assignment]
        return self._numbers if kind in ("number", "percent") else _reader(kind, self._locales)

    def _refuse_misfits(self, leaves: list[Shape]) -> None:
        terms = self.terms
        kinds = frozenset().union(*(each.kinds or _NUMBERS | {"string"} for each in leaves))
        if "boolean" in kinds:
            distrust(f"can be a boolean, which no source states; {_JUDGEMENT}")
        if not leaves:
            distrust(f"holds nothing that a source could state; {_JUDGEMENT}")
        if terms.amount and self.field.value.fractional:
            raise Mistake(_IN_MINOR_UNITS, "amount")
        if terms.amount and kinds.isdisjoint(_NUMBERS):
            distrust(_IN_MINOR_UNITS, "amount")
        if (kind := terms.read_as) and not any(_fits(kind, each) for each in leaves):
            types = " or ".join(
                sorted(each.format or it for each in leaves for it in (each.kinds or set()) - {"null"})
            )
            raise Mistake(f"{kind} does not fit the schema, which makes the value {types}", "as")
        choices = frozenset().union(*(each.choices or () for each in leaves))
        for value in terms.aliases.keys() - choices:
            complaint = f"is not one of the enum's values{suggestion(value, choices)}"
            raise Mistake(complaint if choices else "needs an enum of strings", "aliases", value)


def _fits(kind: str, shape: Shape) -> bool:
    if shape.kinds and "string" not in shape.kinds:
        return kind in ("number", "percent") and bool(shape.kinds & _NUMBERS)
    return shape.format is None or kind not in _FITS or shape.format in _FITS[kind]


@cache
def _reader(kind: str, locales: tuple[str, ...]) -> Any:
    """Claims share their readers, and so a source's reading."""
    if kind == "instant":
        return InstantReader(_reader("date", locales), _reader("time", locales))
    typed: dict[str, Callable[[list[Language]], Reader]] = {
        "date": DateReader,
        "time": TimeReader,
        "currency": CurrencyReader,
    }
    return typed[kind]([*map(language, locales)]) if kind in typed else NAME if kind == "name" else TEXT


@cache
def _number_reader(
    locales: tuple[str, ...],
    formats: tuple[NumberFormat, ...] | None,
    negative: frozenset[str],
    kind: NumberKind,
) -> NumberReader:
    calendar = [_reader("date", locales), _reader("time", locales)]
    return NumberReader([*map(language, locales)], calendar, formats, negative, kind=kind)
