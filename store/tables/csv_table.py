"""A table in a CSV file, held in memory and read again when the file changes."""

import csv
import io
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.rows import Row, RowKey, Rows
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.columns import Misfit, read_cell, read_row

_SETTLE_SECONDS = 0.05
_COARSE_SETTLE_SECONDS = 2.0
_PATIENCE_SECONDS = 5.0
_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])', re.IGNORECASE)
_THOUSANDS_OR_FRACTION = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")

_Index: TypeAlias = dict[tuple[str | None, tuple[str | int, ...]], Row]
_Version: TypeAlias = tuple[int, int, int, int]


class _Mistake(Exception):
    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f": {cause}" if line is None else f", line {line}: {cause}")


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


class CsvTable:
    def __init__(self, name: str, settings: TableSettings, path: Path) -> None:
        self._name, self._settings, self._path = name, settings, str(path)
        self._reloading = threading.Lock()
        self._loaded = self._load(SetupError)

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        index, shared = self._current_index(), self._settings.shared
        found: Rows = {}
        for wanted in keys:
            row = index.get((None if shared else wanted.tenant, wanted.key))
            if row is not None:
                found[wanted] = row
        return found

    def _current_index(self) -> _Index:
        if not self._is_current():
            with self._reloading:
                if not self._is_current():
                    self._loaded = self._load(Unavailable)
        return self._loaded[1]

    def _is_current(self) -> bool:
        try:
            return _version(self._path) == self._loaded[0]
        except OSError:
            return False

    def _load(self, fault: type[SetupError | Unavailable]) -> tuple[_Version, _Index]:
        try:
            version, data = _read_settled(self._path)
            return version, _index(_decode(data), self._settings)
        except OSError as error:
            raise fault(f"table '{self._name}': {self._path}: {error.strerror}") from None
        except _Mistake as mistake:
            raise fault(f"table '{self._name}': {self._path}{mistake}") from None


def _version(path: str) -> _Version:
    status = os.stat(path)  # noqa: PTH116 (runs for every record, and pathlib is slower)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read_settled(path: str) -> tuple[_Version, bytes]:
    """Read a file once it has been left alone for longer than a tick of its file system's clock.

    Its writer has then most likely finished, and any later edit must give it another version.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        version = _version(path)
        changed_ns = max(version[2:])
        settle = _SETTLE_SECONDS if version[3] % 10**9 else _COARSE_SETTLE_SECONDS
        age = (time.time_ns() - changed_ns) / 1e9
        time.sleep(min(settle, max(0.0, settle - age)))
        data = Path(path).read_bytes()
        if _version(path) == version:
            return version, data
        if time.monotonic() > deadline:
            raise _Mistake("is still being written")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _Mistake("is not UTF-8; save the file as CSV UTF-8", line) from None


def _index(text: str, settings: TableSettings) -> _Index:
    lines = io.StringIO(text, newline=None).readlines()
    needed = [*settings.columns, *([] if settings.shared else [settings.tenant_column])]
    header = _find_header(lines, needed)
    places = {name: header.names.index(_fold(name)) for name in needed}
    index: _Index = {}
    first_lines = {}
    # Most cells repeat another, and rows can share one string.
    texts: dict[str, str] = {}
    for line, cells in _records(lines, header):
        named = {name: texts.setdefault(cells[place], cells[place]) for name, place in places.items()}
        try:
            tenant, row = _read_record(named, settings, header.separator)
        except Misfit as misfit:
            raise _Mistake(str(misfit), line) from None
        identity = tenant, tuple(row[name] for name in settings.key)
        if identity not in index:
            index[identity], first_lines[identity] = row, line
        elif index[identity] != row:
            raise _Mistake(f"repeats the key of line {first_lines[identity]} with other content", line)
    return index


def _read_record(cells: dict[str, str], settings: TableSettings, separator: str) -> tuple[str | None, Row]:
    for name in settings.key if settings.shared else (settings.tenant_column, *settings.key):
        if not cells[name]:
            raise Misfit(f"column '{name}' is empty, but it identifies the row")
    row = read_row(
        settings.columns,
        (
            _with_decimal_point(name, cells[name], separator) if kind.startswith("number") else cells[name]
            for name, kind in settings.columns.items()
        ),
    )
    if settings.shared:
        return None, row
    return read_cell(settings.tenant_column, "string", cells[settings.tenant_column]), row


def _with_decimal_point(name: str, cell: str, separator: str) -> str:
    """Spreadsheets separate cells with semicolons where 1,5 is one and a half and 1.500 is not."""
    if separator != ";":
        return cell
    if match := _THOUSANDS_OR_FRACTION.fullmatch(cell):
        raise Misfit(
            f"column '{name}' is ambiguous, as '{match[1]}' may mark thousands or decimals; "
            "remove the mark, or add a fourth decimal"
        )
    return cell.replace(",", ".")


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def _find_header(lines: list[str], needed: list[str]) -> _Header:
    """The first line that names every needed column. What is above it is a title."""

    def absent(header: _Header) -> list[str]:
        return [f"'{name}'" for name in dict.fromkeys(needed) if _fold(name) not in header.names]

    header = min(
        _possible_headers(lines[:_HEADER_WITHIN_LINES]),
        key=lambda header: (len(absent(header)), header.line, -len(header.names)),
        default=None,
    )
    if header is None:
        raise _Mistake("is empty; it needs at least a header", 1)
    if names := absent(header):
        raise _Mistake(f"the header has no column {', '.join(names)}", header.line)
    for name in needed:
        if header.names.count(_fold(name)) > 1:
            raise _Mistake(f"the header has column '{name}' more than once", header.line)
    return header


def _possible_headers(lines: list[str]) -> Iterator[_Header]:
    stated = _SEPARATOR_LINE.match(lines[0]) if lines else None
    for start in range(len(lines)):
        for separator in stated[1] if stated else _SEPARATORS:
            try:
                cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            if cells:
                yield _Header(start + 1, separator, [_fold(cell) for cell in cells])


def _records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header that are not empty, each with the line that it starts on."""
    text = _unpad_quotes("".join(lines[header.line - 1 :]), header.separator)
    reader = csv.reader(io.StringIO(text), delimiter=header.separator, strict=True)
    line = header.line
    try:
        for padded in reader:
            cells = [cell.strip() for cell in padded]
            if line > header.line and any(cells):
                _check_width(cells, header, line)
                yield line, cells
            line = header.line + reader.line_num
    except csv.Error as error:
        raise _Mistake(f"has a stray quote, or a cell that is too long ({error})", line) from None


def _check_width(cells: list[str], header: _Header, line: int) -> None:
    width = len(header.names)
    if len(cells) < width:
        raise _Mistake(f"has only {len(cells)} of the header's {width} cells; complete or remove it", line)
    if len(cells) > width:
        remedy = f"a cell that holds {header.separator!r} needs quotes"
        raise _Mistake(f"has {len(cells)} cells where the header has {width}; {remedy}", line)


def _unpad_quotes(text: str, separator: str) -> str:
    """Only a strict reader notices a stray quote that swallows rows, but it allows no padding."""
    if '"' not in text:
        return text
    edge = re.escape(separator) + r"\n"
    padding = rf"[^\S{edge}]*"
    return re.sub(rf'(?<![^{edge}]){padding}("[^"]*(?:""[^"]*)*"){padding}', r"\1", text)
