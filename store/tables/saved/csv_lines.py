"""A CSV file's header and cells, a line at a time, so that the whole is never in memory."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fivegate.store.tables.saved.index import Flawed

_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])', re.IGNORECASE)
_MARKS = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]

    def place(self, name: str) -> int:
        return self.names.index(_fold(name))


def find_header(path: Path, needed: list[str]) -> Header:
    """The first line that names every needed column. What is above it is a title."""

    def absent(header: Header) -> list[str]:
        return [f"'{name}'" for name in dict.fromkeys(needed) if _fold(name) not in header.names]

    header = min(
        _possible_headers([*islice(_lines(path), _HEADER_WITHIN_LINES)]),
        key=lambda header: (len(absent(header)), header.line, -len(header.names)),
        default=None,
    )
    if header is None:
        raise Flawed("is empty; it needs at least a header", "line 1")
    if names := absent(header):
        raise Flawed(f"the header has no column {', '.join(names)}", f"line {header.line}")
    for name in needed:
        if header.names.count(_fold(name)) > 1:
            raise Flawed(f"the header has column '{name}' more than once", f"line {header.line}")
    return header


def records(path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header that are not empty, each with the line that it starts on."""
    lines = _with_quotes_unpadded(islice(_lines(path), header.line - 1, None), header.separator)
    reader = csv.reader(lines, delimiter=header.separator, strict=True)
    line = header.line
    try:
        for padded in reader:
            cells = [*map(str.strip, padded)]
            if line > header.line and any(cells):
                yield line, cells
            line = header.line + reader.line_num
    except csv.Error as error:
        raise Flawed(f"has a stray quote, or a cell that is too long ({error})", f"line {line}") from None


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        with path.open(encoding="utf-8", errors="replace") as file:
            line = next((number for number, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise Flawed("is not UTF-8; save the file as CSV UTF-8", f"line {line}") from None


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", _MARKS.sub("", name).strip()).casefold()


def _possible_headers(lines: list[str]) -> Iterator[Header]:
    stated = _SEPARATOR_LINE.match(lines[0]) if lines else None
    for start in range(len(lines)):
        for separator in stated[1] if stated else _SEPARATORS:
            try:
                cells = next(csv.reader(lines[start:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            if cells:
                yield Header(start + 1, separator, [_fold(cell) for cell in cells])


def _with_quotes_unpadded(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Only a strict reader notices a stray quote that swallows rows, but it allows no padding."""
    edge = re.escape(separator) + r"\n"
    padding = rf"[^\S{edge}]*+"
    quoted = re.compile(rf'(?<![^{edge}]){padding}("[^"]*+(?:""[^"]*+)*+)(?:("){padding})?')
    # The quote of a cell that goes on from the line before.
    opening = ""
    for line in lines:
        if '"' in line:
            parts = quoted.split(opening + line)
            line = "".join(filter(None, parts))[len(opening) :]
            opening = '"' if len(parts) > 1 and parts[-2] is None else ""
        yield line
