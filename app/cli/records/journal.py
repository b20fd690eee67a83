"""`fivegate overview` and `fivegate journal`."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import JsonOption, MostOption, ProjectOption, TenantOption, project_root
from fivegate.cli.records.opening import journal_of, ledger_of
from fivegate.runtime.roles import migrate
from fivegate.schemas.records.outcome import OutcomeName
from fivegate.schemas.records.record import GateName
from fivegate.schemas.values import JsonObject
from fivegate.store import files

app = typer.Typer(name="journal", help="The copy of the topics that the console, traces and replays read.")

PeriodOption = Annotated[Literal["1h", "24h", "7d", "30d"], typer.Option(help="How far back to look.")]
VersionOption = Annotated[str | None, typer.Option(metavar="ID@VERSION", help="Only this contract's.")]
ReleaseOption = Annotated[str | None, typer.Option(help="Only this release's.")]
LanguageOption = Annotated[str | None, typer.Option(help="Only this language's.")]

_RATES = ("outcomes", "rejected", "rate", "rejected before", "rate before")


def overview(
    context: typer.Context,
    period: PeriodOption = "24h",
    contract: VersionOption = None,
    release: ReleaseOption = None,
    tenant: TenantOption = None,
    language: LanguageOption = None,
    rank: Annotated[
        Literal["rejected", "rate"], typer.Option(help="For versions and releases.")
    ] = "rejected",
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show the funnel, outcomes over time, and what fails most beside the period before."""
    from fivegate.reconcile.journal.overview import overview

    root = project_root(context, project)
    given = {"contract": contract, "release": release, "tenant": tenant, "language": language}
    with journal_of(root) as journal, ledger_of(root) as ledger:
        report = overview(journal, ledger, None, period, {name: it for name, it in given.items() if it}, rank)
    if as_json:
        terminal.show_json([report])
        return
    steps = [
        (step["start"], terminal.tally(step["outcomes"])) for step in report["series"] if step["outcomes"]
    ]
    for headings, rows, if_empty in (
        (("gate", "reached", "stopped"), _cells(report["funnel"]), ""),
        (("from", "outcomes"), steps, f"No outcome in the last {period}"),
        (("outcome", "reason", "count", "before"), _cells(report["reasons"]), "Nothing was stopped"),
        (("contract", "field", "count", "before"), _cells(report["fields"]), "No reason names a field"),
        (("contract", *_RATES), _rates(report["contracts"]), ""),
        (("release", *_RATES), _rates(report["releases"]), ""),
    ):
        if rows or if_empty:
            terminal.show_table(headings, rows, if_empty)
            terminal.out.line()
    if report["before"] is None:
        terminal.out.print("The period before is past the journal's retention")
    terminal.out.print(f"{report['outcomes']['accepted']} accepted; escaped defects: {report['escaped']}")


@app.command("list")
def list_outcomes(
    context: typer.Context,
    period: PeriodOption = "24h",
    before: Annotated[bool, typer.Option("--before", help="In the period before that one.")] = False,
    outcome: Annotated[list[OutcomeName] | None, typer.Option(help="Only this one. May be repeated.")] = None,
    gate: Annotated[list[GateName] | None, typer.Option(help="Only this gate's. May be repeated.")] = None,
    reason: Annotated[str, typer.Option(metavar="CODE", help="The first of its reasons.")] = "",
    field: Annotated[str, typer.Option(help="Named by any of its reasons.")] = "",
    contract: VersionOption = None,
    release: ReleaseOption = None,
    tenant: TenantOption = None,
    language: LanguageOption = None,
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """List the outcomes behind a count of `fivegate overview`, newest first."""
    from fivegate.reconcile.journal.listing import Cause, Slice, listed
    from fivegate.reconcile.journal.overview import bounds

    given = {"contract": contract, "release": release, "tenant": tenant, "language": language}
    labels = {name: it for name, it in given.items() if it is not None}
    since, until = bounds(period, datetime.now(UTC))
    within = Slice(None, labels, *((since - (until - since), since) if before else (since, until)))
    with journal_of(project_root(context, project)) as journal:
        rows, rest = listed(journal, within, Cause(outcome or (), gate or (), reason, field), most)
    if as_json:
        terminal.show_json(rows)
    else:
        headings = ("record", "at", "attempt", "outcome", "reason", "contract", "tenant")
        terminal.show_table(headings, [[row[name] for name in headings] for row in rows], "Nothing matches")
    if rest:
        terminal.err.print(f"These are the newest {len(rows)}; raise --limit for the rest")


@app.command()
def rebuild(context: typer.Context, project: ProjectOption = None) -> None:
    """Read the topics again, and add whatever the journal lacks. Safe while the console runs."""
    from fivegate.reconcile.forgetting.sieve import feeder

    root = project_root(context, project)
    settings = files.read_settings(root)
    migrate(root, settings)
    with (
        journal_of(root, create=True) as journal,
        ledger_of(root) as ledger,
        connect(root, settings) as (cluster, _),
    ):
        added = feeder(journal, ledger, cluster).rebuild()
    terminal.out.print(f"Added {added} submissions and outcomes to the journal")


def _cells(rows: list[JsonObject]) -> list[list[object]]:
    return [[*row.values()] for row in rows]


def _rates(rows: list[JsonObject]) -> list[list[object]]:
    def rejections(of: JsonObject | None) -> list[object]:
        return (
            [None, None]
            if of is None
            else [of["rejected"], None if of["rate"] is None else f"{of['rate']:.1%}"]
        )

    return [
        [row["name"] or "(none)", row["total"], *rejections(row), *rejections(row["before"])] for row in rows
    ]
