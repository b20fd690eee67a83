"""`fivegate contract test`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fivegate.cli.contract.layout import show_columns, show_line
from fivegate.cli.options import ProjectOption, project_root
from fivegate.project import Project
from fivegate.schemas.errors import SetupError

if TYPE_CHECKING:
    from fivegate.authoring.testing.suite import CaseResult

NamesArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[CONTRACT]...", help="ID or ID@VERSION. Default: all.")
]
JunitOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")
]


def run_tests(
    context: typer.Context,
    names: NamesArgument = None,
    junit: JunitOption = None,
    project: ProjectOption = None,
) -> None:
    """Run a contract's cases at a fixed time, and hostile ones derived from a good case.

    Exits with 1 if any fails.
    """
    from fivegate.authoring.drafting.scaffold import write_files
    from fivegate.authoring.folders import find_folders
    from fivegate.authoring.testing.cases import CASES_FILE
    from fivegate.authoring.testing.junit import junit_xml
    from fivegate.authoring.testing.suite import run_cases

    root = project_root(context, project)
    folders = find_folders(root, names)
    with Project.load(root).for_any_tenant() as gates:
        results = {folder.name: list(run_cases(gates, folder)) for folder in folders}
    if not any(results.values()):
        example = '{"name": "a good one", "outcome": "accepted", "submission": {…}}'
        raise SetupError(f"{folders[0].beside(CASES_FILE)} needs cases, one a line: {example}")
    if junit is not None:
        write_files(junit.parent, {junit.name: junit_xml(results).decode()}, replace=True)
    for name, own in results.items():
        _show(name, own)
    every = [result for own in results.values() for result in own]
    failed = sum(result.failure is not None for result in every)
    show_line((f"{len(every) - failed} passed", "green"), (f", {failed} failed" if failed else "", "red"))
    raise typer.Exit(1 if failed else 0)


def _show(name: str, results: "list[CaseResult]") -> None:
    kinds: dict[str, list[bool]] = {}
    for result in results:
        kinds.setdefault(result.kind, []).append(result.failure is None)
    show_line((name, "bold"))
    show_columns(
        [
            (
                ("ok", "green") if all(passes) else ("FAILED", "red"),
                kind,
                f"{sum(passes):>3} of {len(passes)}",
            )
            for kind, passes in kinds.items()
        ]
    )
    if len(kinds) < 2:
        note = "No hostile cases: they derive from a case that is accepted." if kinds else "No cases."
        show_line((f"  {note}", "yellow"))
    for result in results:
        if result.failure is not None:
            show_line()
            show_line((f"  {result.kind}: {result.name}", "red"))
            show_line(f"    {result.failure}")
    show_line()
