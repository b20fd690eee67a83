"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ProjectOption = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="The project's folder. Default: the current one."),
]
FileArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="Submissions in JSON Lines, or - for standard input.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]


def project_root(context: typer.Context, project: Path | None) -> Path:
    """`--project` may stand before the command or after it."""
    return project or context.obj or Path()
