"""`fivegate contract lint`."""

from itertools import groupby
from typing import Annotated

import typer

from fivegate.cli.contract.layout import counted, show_columns, show_line
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.cli.terminal import show_json

NamesArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[CONTRACT]...", help="ID, ID@VERSION or a schema's .json file. Default: all."),
]


def lint(
    context: typer.Context,
    names: NamesArgument = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Find what a contract allows that you probably did not mean.

    Exits with 1 if it finds anything.
    """
    from fivegate.authoring.linting import LINT_FILE, lint_all

    checked, problems = lint_all(project_root(context, project), names)
    if as_json:
        show_json(problems)
    elif not problems:
        show_line(("Nothing found", "green"), f" in {', '.join(checked)}.")
    else:
        for file, own in groupby(problems, key=lambda problem: problem.file):
            show_line((file, "bold"))
            show_columns(
                [
                    ((f"{each.line:>4}", "dim"), (each.code, "yellow"), f"{each.field} {each.message}")
                    for each in own
                ]
            )
            show_line()
        example = f"ignore: {{{problems[0].code}: ['{problems[0].field}']}}"
        show_line(
            f"{counted(len(problems), 'finding')}. To keep one, put it in {LINT_FILE} beside contract.yaml:"
        )
        show_line((f"  {example}", "cyan"))
    raise typer.Exit(1 if problems else 0)
