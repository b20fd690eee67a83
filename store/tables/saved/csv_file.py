"""The rows of a CSV file."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.columns import Misfit
from fivegate.store.tables.rows import RowReader
from fivegate.store.tables.saved.csv_lines import find_header, records
from fivegate.store.tables.saved.index import Entry, Flawed, Index
from fivegate.store.tables.saved.keys import check_key
from fivegate.store.tables.saved.spellings import cell_reader

_TOTAL = re.compile(
    r"(grand |sub-? ?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|итого|جمع( کل)?|合計|合计) ?:?",
    re.IGNORECASE,
)


def read(path: Path, settings: TableSettings) -> Index:
    index = Index(_Sheet(path, settings).entries(), settings)
    if clash := index.clash():
        index.close()
        raise Flawed(f"repeats the key of line {clash.first} with other content", f"line {clash.second}")
    return index


class _Sheet:
    def __init__(self, path: Path, settings: TableSettings) -> None:
        self._path, self._columns = path, settings.columns
        tenant = [] if settings.shared else [settings.tenant_column]
        self._header = header = find_header(path, [*settings.columns, *tenant])
        self._tenant = [header.place(name) for name in tenant]
        self._identifying = [(name, header.place(name)) for name in (*tenant, *settings.key)]
        self._key = [[*settings.columns].index(name) for name in settings.key]
        self._readers = [
            (cell_reader(name, kind, header.separator, partial(self._column, name)), header.place(name))
            for name, kind in settings.columns.items()
        ]
        self._schema = None if settings.row_schema is None else RowReader(settings)

    def entries(self) -> Iterator[Entry]:
        for (line, cells), (following, _) in pairwise(chain(records(self._path, self._header), [(0, [])])):
            try:
                if following or not self._is_totals(line, cells):
                    yield self._entry(line, cells)
            except Misfit as misfit:
                hint = "; if this is a row of totals, remove it" if _has_label_of_totals(cells) else ""
                raise Flawed(f"{misfit}{hint}", f"line {line}") from None

    def _entry(self, line: int, cells: list[str]) -> Entry:
        if len(cells) != len(self._header.names):
            raise Misfit(self._wrong_width(len(cells)))
        for name, place in self._identifying:
            check_key(name, cells[place])
        values = [read(cells[place]) for read, place in self._readers]
        identity = (*[cells[place] for place in self._tenant], *[values[place] for place in self._key])
        if self._schema is not None:
            values = [*self._schema.checked(dict(zip(self._columns, values, strict=True))).values()]
        return identity, line, values

    def _wrong_width(self, count: int) -> str:
        width, separator = len(self._header.names), self._header.separator
        if count < width:
            return f"has only {count} of the header's {width} cells; complete or remove it"
        return f"has {count} cells where the header has {width}; a cell that holds {separator!r} needs quotes"

    def _is_totals(self, line: int, cells: list[str]) -> bool:
        """A vendor may be called Total. So one that has a whole key must add up, and be no good as a row."""
        cells = cells + [""] * (len(self._header.names) - len(cells))
        if not all(cells[place] for _, place in self._identifying):
            is_bare = not any(map(str.isalpha, "".join(cells)))
            return _has_label_of_totals(cells) or (is_bare and self._adds_up(line, cells))
        if not _has_label_of_totals(cells):
            return False
        with suppress(Misfit):
            self._entry(line, cells)
            return False
        return self._adds_up(line, cells)

    def _adds_up(self, last_line: int, totals: list[str]) -> bool:
        def is_sum(index: int) -> bool:
            read, place = self._readers[index]
            above = (cells for line, cells in records(self._path, self._header) if line < last_line)
            return math.isclose(read(totals[place]), math.fsum(read(cells[place]) or 0 for cells in above))

        sums = [
            is_sum(index)
            for index, (name, kind) in enumerate(self._columns.items())
            if kind.startswith(("integer", "number"))
            and index not in self._key
            and totals[self._header.place(name)]
        ]
        return bool(sums) and all(sums)

    def _column(self, name: str) -> Iterator[str]:
        place, width = self._header.place(name), len(self._header.names)
        return (cells[place] for _, cells in records(self._path, self._header) if len(cells) == width)


def _has_label_of_totals(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, cells))))
