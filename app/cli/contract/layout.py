"""How these commands lay out what they print."""

from collections.abc import Sequence

from rich.text import Text

from fivegate.cli.terminal import out
from fivegate.runtime.logs import plain


def show_line(*pieces: str | tuple[str, str]) -> None:
    """Each piece is text, or text and its style."""
    styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
    out.print(Text.assemble(*((plain(text), style) for text, style in styled)), soft_wrap=True)


def show_columns(rows: Sequence[Sequence[str | tuple[str, str]]]) -> None:
    """Aligned, but never wrapped or cut, so that the lines can be searched and copied."""
    cells = [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(len(plain(text)) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        line = Text.assemble(
            *((f"  {plain(text):<{width}}", style) for (text, style), width in zip(row, widths, strict=True))
        )
        line.rstrip()
        out.print(line, soft_wrap=True)


def show_steps(*steps: tuple[str, str]) -> None:
    out.print("\nNext:", style="bold")
    show_columns([((command, "cyan"), purpose) for command, purpose in steps])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
