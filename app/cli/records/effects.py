"""`fivegate effects`."""

from typing import Annotated

import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import (
    JsonOption,
    MostOption,
    ProjectOption,
    ReasonOption,
    SinceOption,
    TenantOption,
    project_root,
    start_of,
)
from fivegate.cli.records.opening import ledger_of, publishing_ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject

app = typer.Typer(name="effects", help="See where effects stand, and settle those that nobody can confirm.")

OperatorOption = Annotated[str, typer.Option("--operator", "--as", help="Your name, for the record.")]


@app.callback(invoke_without_command=True)
@app.command("list")
def list_effects(
    context: typer.Context,
    every_open: Annotated[bool, typer.Option("--open", help="Those that are on their way, too.")] = False,
    tenant: TenantOption = None,
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """List indeterminate effects and conflicts, oldest first."""
    context.obj = root = project_root(context, project)
    if context.invoked_subcommand:
        return
    from fivegate.reconcile.operations import operating

    with ledger_of(root) as ledger:
        effects = operating.listed(
            ledger, every_open=every_open, tenants=[tenant] if tenant else None, most=most
        )
    if as_json:
        terminal.show_json(map(operating.summary, effects))
        return
    terminal.show_table(
        ("id", "state", "tenant", "intent", "since", "why"),
        [
            (e.id, e.state, e.intent.tenant, e.intent.intent, e.intent.reserved_at, e.attention)
            for e in effects
        ],
        "No effect is open" if every_open else "No effect needs an operator",
    )


@app.command()
def show(
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(metavar="ID", help="An action key, intent, ledger id or the system's id.")
    ],
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show an intent's state, receipt, budgets and history, for each attempt that reached the ledger."""
    from fivegate.reconcile.operations import operating

    with ledger_of(project_root(context, project)) as ledger:
        accounts = [operating.account_of(ledger, effect) for effect in operating.matching(ledger, name)]
    if not accounts:
        terminal.err.print(plain(f"The ledger has nothing under {name}"))
        raise typer.Exit(1)
    if as_json:
        terminal.show_json(accounts)
        return
    for account in accounts:
        _show(account)


@app.command()
def settle(
    context: typer.Context,
    id: Annotated[str, typer.Argument(metavar="ID", help="As `fivegate effects` lists it.")],
    operator: OperatorOption,
    reason: ReasonOption,
    done: Annotated[
        str | None, typer.Option(metavar="SYSTEM_ID", help="It happened, and has this id.")
    ] = None,
    not_done: Annotated[bool, typer.Option("--not-done", help="It did not happen, and never will.")] = False,
    project: ProjectOption = None,
) -> None:
    """Say what you found in the system of record. --not-done frees the intent to be sent again."""
    from fivegate.reconcile.operations import operating

    if (done is not None) == not_done:
        raise SetupError("give either --done SYSTEM_ID or --not-done")
    with publishing_ledger_of(project_root(context, project)) as (ledger, _):
        effect = operating.settle(ledger, id, receipt_id=done, operator=operator, reason=reason)
    terminal.out.print(plain(f"{effect.intent.intent} is {effect.state}"))


@app.command()
def report(
    context: typer.Context,
    since: SinceOption = "7d",
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Compare the systems: pass rates, and times to confirm and to attach."""
    from fivegate.reconcile.operations.report import compare_systems

    with ledger_of(project_root(context, project)) as ledger:
        systems = compare_systems(ledger, start_of(since))
    if as_json:
        terminal.show_json(systems)
        return
    counts = ("system", "sent", "refused", "confirmed", "passed")
    rows = [
        [each[name] for name in counts]
        + [f"{each['pass_rate']:.1%}", each["attached"]]
        + [_seconds(each[f"median_seconds_to_{step}"]) for step in ("confirm", "attach")]
        for each in systems
    ]
    headings = (*counts, "pass rate", "attached", "median to confirm", "median to attach")
    terminal.show_table(headings, rows, f"Nothing was sent in the last {since}")


@app.command()
def recover(context: typer.Context, operator: OperatorOption, project: ProjectOption = None) -> None:
    """After restoring the database: catch it up from Kafka. What may have been sent is never sent again."""
    from fivegate.reconcile.operations import recovery

    root = project_root(context, project)
    with ledger_of(root) as ledger, connect(root, ledger.settings) as (cluster, _):
        states = recovery.recover(ledger, cluster, operator)
    found = ", ".join(f"{count} {state}" for state, count in states.most_common()) or "no effect was in doubt"
    terminal.out.print(
        f"Recovered: {found}. Budget limits and decisions made since the backup must be made again."
    )


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.1f} s"


def _show(account: JsonObject) -> None:
    heading = f" · {account['contract']} · {account['intent']} · {account['attempt']}"
    terminal.out.print(Text.assemble((account["state"], "bold"), plain(heading)), soft_wrap=True)
    for name in ("id", "action_key", "tenant", "person", "system", "attention", "command", "receipt"):
        if account[name] is not None:
            terminal.out.print(f"  {name:<11}{terminal.spell(account[name])}", soft_wrap=True)
    for each in account["budgets"]:
        used = f", settled at {each['units']} ({each['basis']})" if "units" in each else ""
        place = " ".join(filter(None, (each["budget"], each["scope"], each["period"])))
        terminal.out.print(plain(f"  budget     {place}: reserved {each['estimate']}{used}"), soft_wrap=True)
    for event in account["history"]:
        detail = [
            f"{name}={terminal.spell(part)}"
            for name, part in event["detail"].items()
            if part and name != "judged_again"
        ]
        terminal.out.print(
            f"  {terminal.spell(event['at'])}  {' '.join([event['event'], *detail])}", soft_wrap=True
        )
    terminal.out.line()
