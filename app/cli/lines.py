"""Files of submissions, in JSON Lines."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from fivegate.calls import each_call
from fivegate.cli.terminal import err
from fivegate.schemas.errors import SetupError

STANDARD_INPUT = Path("-")

EachCallOption = Annotated[
    bool, typer.Option("--each-call", help="Make each tool call of a response a submission of its own.")
]

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def read_submissions(path: Path, *, split: bool) -> Iterator[tuple[int, int, bytes]]:
    """Each submission, after its line's number and its place among those of that line."""
    number = 0
    for number, line in read_lines(path):
        for place, submission in enumerate(each_call(line) if split else [line]):
            yield number, place, submission
    # Most likely, whatever should have written them has failed.
    if not number:
        raise SetupError(f"{'standard input' if path == STANDARD_INPUT else path} has no submissions")


def read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number. Bytes that are not UTF-8 stay, for the gates to judge."""
    source = sys.stdin.fileno() if path == STANDARD_INPUT else path
    try:
        with open(source, encoding="utf-8", errors="surrogateescape") as file:  # noqa: PTH123
            for number, text in enumerate(file, 1):
                # Files that were joined together bring their byte-order marks along.
                text = text.removeprefix("\ufeff")
                line = text.rstrip("\n").encode(errors="surrogateescape")
                if number == 1 and line.startswith(_UTF16_MARKS):
                    raise SetupError(f"{path} is in UTF-16; save it as UTF-8")
                if number == 1 and line.strip() in (b"{", b"["):
                    err.print(
                        f"{path} looks like indented JSON. Put each submission on one line, as `jq -c` does."
                    )
                if text.strip():
                    yield number, line
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None
