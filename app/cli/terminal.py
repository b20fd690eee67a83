"""What a person sees. Text from users and models is shown as text, never as markup or terminal codes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fivegate.runtime.logs import plain
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.values import Json, JsonObject, format_time, parse_time

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
_WIDE = Console(markup=False, highlight=False, emoji=False, width=1000)


def colour(outcome: str) -> str:
    return "green" if outcome == "accepted" else "red" if outcome.startswith("rejected") else "yellow"


def show_outcome(outcome: JsonObject) -> None:
    name = outcome["outcome"]
    text = Text.assemble((f"{name:<19}", colour(name)), " ", plain(outcome["id"]))
    if outcome.get("receipt"):
        text += Text(plain(f"  → {outcome['receipt']['system']} {outcome['receipt']['id']}"), "dim")
    for reason in outcome["reasons"]:
        place = f" at {plain(reason['path'])}" if reason["path"] else ""
        text += Text.assemble("\n  ", (reason["code"], "bold"), place, ": ", plain(reason["message"]))
    out.print(text, soft_wrap=True)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in OUTCOMES if counts.get(name)) or "no submissions"


def show_json(values: Iterable[Json], *, indent: bool = False) -> None:
    """In UTF-8 whatever the terminal's encoding, whose escapes would not be JSON."""
    options = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE | (orjson.OPT_INDENT_2 if indent else 0)
    sys.stdout.buffer.writelines(orjson.dumps(value, option=options) for value in values)
    sys.stdout.flush()


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    """Numbers stand to the right. The first column is never cut, since people copy ids from it."""
    rows = list(rows)
    if not rows:
        out.print(if_empty)
        return
    table = Table(box=None)
    for index, heading in enumerate(headings):
        is_number = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(
            heading, justify="right" if is_number else "left", no_wrap=not index, overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(spell(cell)) for cell in row))
    # A pipe has no width, and its reader wants a line for each row.
    (out if out.is_terminal else _WIDE).print(table)


def spell(value: object) -> str:
    if isinstance(value, datetime):
        return format_time(value.replace(microsecond=0))
    if isinstance(value, dict | list):
        return plain(orjson.dumps(value, option=orjson.OPT_UTC_Z).decode())
    return "" if value is None else plain(str(value))


def spell_erased(mark: JsonObject) -> str:
    cause = f"by {mark['operator']} (erasure {mark['erasure']})" if mark["erasure"] else "past retention"
    return plain(f"{', '.join(mark['what'])}, at {spell(parse_time(mark['at']))} {cause}")
