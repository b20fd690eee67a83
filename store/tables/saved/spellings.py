"""Numbers and dates as spreadsheets spell them, read by the evidence gate's readers.

A cell with one meaning has it. Where it has two, as 1,500 and 3/4/2027 do, the rest of its column decides.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property, lru_cache, partial

from fivegate.gates.evidence.folding import as_laid_out
from fivegate.gates.evidence.readers.date import has_short_year, whole_date
from fivegate.gates.evidence.readers.figures import Figures
from fivegate.schemas.settings.tables import ColumnType
from fivegate.schemas.values import Json
from fivegate.store.tables.columns import Misfit, read_cell

# By their decimal mark.
_FIGURES = {
    ".": Figures(["1,250.00", "1 250.00", "1'250.00", "1,25,000.00"]),
    ",": Figures(["1.250,00", "1 250,00"]),
}
_AMOUNT = re.compile(r"([+-]?)\s*([^\w\s%().,+-]?)\s*([+-]?)(\d(?:.*\d)?)\s*([^\w\s%().,+-]?)")
_ACCOUNTANTS_MINUS = re.compile(r"([^\w(]*)\((.*)\)|(.*\d)-")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d*([eE][+-]?\d+)?", re.ASCII)
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MIDNIGHT = re.compile(r"[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)$", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)

Cells = Callable[[], Iterable[str]]


def cell_reader(name: str, declared: ColumnType, separator: str, cells: Cells) -> Callable[[str], Json]:
    """`cells` goes through the whole column, and is called only if one of them is in doubt."""
    match declared.removesuffix("?"):
        case "integer" | "number":
            return _Numbers(name, declared, separator, cells).read
        case "date":
            return lru_cache(4096)(_Dates(name, declared, cells).read)
    return partial(read_cell, name, declared)


class _Numbers:
    def __init__(self, name: str, declared: ColumnType, separator: str, cells: Cells) -> None:
        self._name, self._declared, self._separator, self._cells = name, declared, separator, cells
        self._is_integer = declared.startswith("integer")
        # Spreadsheets separate cells with semicolons where 1,5 is one and a half.
        self._usual_mark = "," if separator == ";" else "."
        self._currency = ""

    def read(self, cell: str) -> Json:
        if len(cell) < 16 and cell.isascii() and cell.isdigit():
            return int(cell) if self._is_integer else float(cell)
        if not _TWO_WAYS.fullmatch(cell):
            try:
                return read_cell(self._name, self._declared, cell)
            except Misfit:
                pass
        return read_cell(self._name, self._declared, self._respelt(cell))

    def _respelt(self, cell: str) -> str | Decimal:
        readings, currency = _amounts(cell)
        if not readings:
            if cell.endswith("%"):
                raise self._doubt("a percentage may be meant as 12 or as 0.12; write the plain number")
            return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
        self._currency = self._currency or currency
        if currency not in ("", self._currency):
            raise self._doubt("it mixes currencies; give the currency a column of its own")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        marks = self._marks_in_use
        if not marks and "." in cell and self._usual_mark == "." and not self._is_integer:
            return readings["."]
        if len(marks) != 1:
            mark = "." if "." in cell else ","
            raise self._doubt(
                f"'{mark}' may mark thousands or decimals, and the other cells do not settle it; "
                "remove the mark, or add a fourth decimal"
            )
        return readings[marks[0]]

    @cached_property
    def _marks_in_use(self) -> list[str]:
        """The decimal marks that the column's cells show."""
        marks: set[str] = set()
        for cell in self._cells():
            readings = {} if cell.isdigit() else _amounts(cell)[0]
            if len(readings) == 1:
                marks |= readings.keys()
            elif self._is_integer and len(set(readings.values())) > 1 and self._groups_an_integer(cell):
                marks.add("." if "," in cell else ",")
        return [*marks]

    def _groups_an_integer(self, cell: str) -> bool:
        """1,249 is a whole number in only one way. 1.000 is one in both."""
        return self._usual_mark not in cell and (self._separator == "," or "000" not in cell)

    def _doubt(self, words: str) -> Misfit:
        return Misfit(f"column '{self._name}' is ambiguous: {words}")


def _amounts(cell: str) -> tuple[dict[str, Decimal], str]:
    """What a cell is under each decimal mark, and its currency's symbol."""
    text = as_laid_out(cell).text
    if negative := _ACCOUNTANTS_MINUS.fullmatch(text):
        text = "-" + "".join(negative.groups(""))
    if not (match := _AMOUNT.fullmatch(text)):
        return {}, ""
    sign, currency = match[1] + match[3], match[2] + match[5]
    if len(sign) > 1 or [*map(unicodedata.category, currency)] not in ([], ["Sc"]):
        return {}, ""
    readings = {mark: each for mark, figures in _FIGURES.items() for each in figures.readings(match[4])}
    return {mark: each.copy_negate() if sign == "-" else each for mark, each in readings.items()}, currency


class _Dates:
    def __init__(self, name: str, declared: ColumnType, cells: Cells) -> None:
        self._name, self._declared, self._cells = name, declared, cells

    def read(self, cell: str) -> Json:
        cell = _MIDNIGHT.sub("", cell)
        return read_cell(self._name, self._declared, cell if _is_plain_date(cell) else self._respelt(cell))

    def _respelt(self, cell: str) -> object:
        if has_short_year(cell):
            raise self._doubt("its year has two digits, so its century and its order are unknown")
        if len(cell) == 5 and cell.isdigit():
            raise self._doubt("it counts days, and spreadsheets begin that count in 1900 or in 1904")
        readings = whole_date(cell)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), cell)
        if len(self._orders_in_use) != 1:
            raise self._doubt("the day or the month may come first, and the other cells do not settle it")
        return readings[self._orders_in_use[0]]

    @cached_property
    def _orders_in_use(self) -> list[str]:
        orders_of = lru_cache(4096)(lambda cell: [*whole_date(_MIDNIGHT.sub("", cell))])
        found = (orders_of(cell) for cell in self._cells() if not _is_plain_date(cell))
        return [*{orders[0] for orders in found if len(orders) == 1}]

    def _doubt(self, words: str) -> Misfit:
        return Misfit(f"column '{self._name}' is ambiguous: {words}; save dates as 2026-01-31")


def _is_plain_date(cell: str) -> bool:
    return not cell or bool(_ISO_DATE.fullmatch(cell))
