"""The options that several commands share."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import parse_duration, parse_moment

ProjectOption = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="The project's folder. Default: the current one."),
]
FileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="Submissions in JSON Lines, or - for standard input.")
]
TenantOption = Annotated[str | None, typer.Option(help="Only this tenant's.")]
MostOption = Annotated[int, typer.Option("--limit", min=1, help="Show at most this many.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for the record.")]
SinceOption = Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")]
LoginOption = Annotated[str | None, typer.Option("--operator", "--as", help="Default: your login.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]


def project_root(context: typer.Context, project: Path | None) -> Path:
    """`--project` may stand before the command or after it."""
    return project or context.obj or Path()


def start_of(since: str) -> datetime:
    try:
        return datetime.now(UTC) - parse_duration(since)
    except ValueError as error:
        raise SetupError(f"--since {error}") from None


def moment_of(option: str, text: str) -> datetime:
    try:
        return parse_moment(text, datetime.now(UTC))
    except ValueError as error:
        raise SetupError(f"{option} {error}") from None
