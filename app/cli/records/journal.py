"""`fivegate overview` and `fivegate journal`."""

from typing import Annotated, Literal

import typer

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import JsonOption, ProjectOption, TenantOption, project_root
from fivegate.cli.records.opening import journal_of, ledger_of
from fivegate.runtime.roles import migrate
from fivegate.store import files

app = typer.Typer(name="journal", help="The copy of the topics that the console, traces and replays read.")


def overview(
    context: typer.Context,
    period: Annotated[Literal["1h", "24h", "7d", "30d"], typer.Option(help="How far back to look.")] = "24h",
    contract: Annotated[str | None, typer.Option(metavar="ID@VERSION", help="Only this contract's.")] = None,
    release: Annotated[str | None, typer.Option(help="Only this release's.")] = None,
    tenant: TenantOption = None,
    language: Annotated[str | None, typer.Option(help="Only this language's.")] = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show the funnel, outcomes over time and the top reasons, from the journal. `status` shows lag."""
    from fivegate.reconcile.journal.overview import overview

    root = project_root(context, project)
    given = {"contract": contract, "release": release, "tenant": tenant, "language": language}
    with journal_of(root) as journal, ledger_of(root) as ledger:
        report = overview(journal, ledger, None, period, {name: it for name, it in given.items() if it})
    if as_json:
        terminal.show_json([report])
        return
    steps = [
        (step["start"], terminal.tally(step["outcomes"])) for step in report["series"] if step["outcomes"]
    ]
    for headings, rows, if_empty in (
        (("gate", "reached", "stopped"), [[*step.values()] for step in report["funnel"]], ""),
        (("from", "outcomes"), steps, f"No outcome in the last {period}"),
        (
            ("outcome", "reason", "count"),
            [[*each.values()] for each in report["reasons"]],
            "Nothing was stopped",
        ),
    ):
        terminal.show_table(headings, rows, if_empty)
        terminal.out.line()
    terminal.out.print(f"{report['outcomes']['accepted']} accepted; escaped defects: {report['escaped']}")


@app.command()
def rebuild(context: typer.Context, project: ProjectOption = None) -> None:
    """Read the topics again, and add whatever the journal lacks. Safe while the console runs."""
    from fivegate.reconcile.journal.feeding import Feeder

    root = project_root(context, project)
    settings = files.read_settings(root)
    migrate(root, settings)
    with journal_of(root, create=True) as journal, connect(root, settings) as (cluster, _):
        added = Feeder(journal, cluster).rebuild()
    terminal.out.print(f"Added {added} submissions and outcomes to the journal")
