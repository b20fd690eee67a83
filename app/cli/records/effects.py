"""`fivegate effects`."""

import sys
from collections import defaultdict
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated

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
    moment_of,
    project_root,
    start_of,
)
from fivegate.cli.records.opening import ledger_of, publishing_ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject

if TYPE_CHECKING:
    from fivegate.reconcile.operations.settling import Candidate

app = typer.Typer(name="effects", help="See where effects stand, and settle those that nobody can confirm.")

OperatorOption = Annotated[str, typer.Option("--operator", "--as", help="Your name, for the record.")]
_TIME = "A duration before now, or a time with its zone."
_of_many = partial(typer.Option, rich_help_panel="Many effects")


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
        ("id", "state", "system", "tenant", "intent", "since", "cause", "why"),
        [
            (
                e.id,
                e.state,
                e.system,
                e.intent.tenant,
                e.intent.intent,
                e.intent.reserved_at,
                e.cause,
                e.attention,
            )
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
    operator: OperatorOption,
    reason: ReasonOption,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="As `fivegate effects` lists it. Or choose many.")
    ] = None,
    done: Annotated[
        str | None, typer.Option(metavar="SYSTEM_ID", help="It happened, and has this id.")
    ] = None,
    shared_id: Annotated[
        bool, typer.Option("--shared-id", help="It changed a record that another effect has as its receipt.")
    ] = False,
    not_done: Annotated[bool, typer.Option("--not-done", help="It did not happen, and never will.")] = False,
    replay: Annotated[bool, typer.Option("--replay", help="With --not-done: submit it again.")] = False,
    all_done: Annotated[
        bool, _of_many("--all-done", help="They happened, each with the id that the system gave.")
    ] = False,
    system: Annotated[str | None, _of_many(help="Only this system's.")] = None,
    cause: Annotated[str | None, _of_many(help="A cause or a reason's code, as listed.")] = None,
    tenant: Annotated[str | None, _of_many(help="Only this tenant's.")] = None,
    since: Annotated[str | None, _of_many(metavar="TIME", help=f"Sent since. {_TIME}")] = None,
    until: Annotated[str | None, _of_many(metavar="TIME", help=f"Sent until. {_TIME}")] = None,
    most: Annotated[int, _of_many("--limit", min=1, help="At most this many, oldest first.")] = 10_000,
    yes: Annotated[bool, _of_many("--yes", "-y", help="Settle them without asking.")] = False,
    as_json: Annotated[bool, _of_many("--json", help="Print the preview as JSON, an effect a line.")] = False,
    project: ProjectOption = None,
) -> None:
    """Say what you found in the system of record. --not-done frees the intent to be sent again."""
    from fivegate.reconcile.operations import settling

    is_chosen = any((system, cause, tenant, since, until))
    if done is not None and not_done:
        raise SetupError(
            "an effect that did not happen has no id; give --done SYSTEM_ID or --not-done, not both"
        )
    if (id is None) != is_chosen:
        raise SetupError("give either an ID, or any of --system, --cause, --tenant, --since and --until")
    if id is not None and (all_done or (done is None and not not_done)):
        raise SetupError("give either --done SYSTEM_ID or --not-done")
    if id is None and (done is not None or all_done == not_done):
        raise SetupError("for many effects, give either --not-done or --all-done")
    if replay and not not_done:
        raise SetupError("--replay needs --not-done")
    selection = settling.Selection(
        system,
        cause,
        moment_of("--since", since) if since else None,
        moment_of("--until", until) if until else None,
        [tenant] if tenant else None,
    )
    say, replayed = (terminal.err if as_json else terminal.out).print, ", and submitted again" * replay
    with publishing_ledger_of(project_root(context, project)) as (ledger, _):
        if id is not None:
            effect = settling.settle(
                ledger,
                id,
                receipt_id=done,
                operator=operator,
                reason=reason,
                replay=replay,
                is_shared=shared_id,
            )
            say(plain(f"{effect.intent.intent} is {effect.state}{replayed}"))
            return
        candidates = settling.preview(ledger, selection, done=all_done, most=most)
        if as_json:
            terminal.show_json(each._asdict() for each in candidates)
        else:
            _show_preview(candidates)
        if len(candidates) == most:
            say(f"These are the oldest {most}; there may be more")
        ids, finding = [each.id for each in candidates if not each.bar], "done" if all_done else "not done"
        if not ids:
            say("Nothing to settle")
        elif yes or (sys.stdin.isatty() and typer.confirm(f"Settle {len(ids)} as {finding}?", err=True)):
            count = settling.settle_many(
                ledger, ids, None, done=all_done, replay=replay, operator=operator, reason=reason
            )
            say(f"Settled {count} as {finding}{replayed}")
        else:
            say(f"Nothing was settled; --yes would settle {len(ids)} as {finding}")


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
    """After restoring the database: catch it up from Kafka, and doubt what may have been sent."""
    from fivegate.reconcile.forgetting.recovered import erase_again
    from fivegate.reconcile.operations import recovery

    root = project_root(context, project)
    with ledger_of(root) as ledger, connect(root, ledger.settings) as (cluster, _):
        states = recovery.recover(ledger, cluster, operator)
        erase_again(root, ledger, cluster)
    found = ", ".join(f"{count} {state}" for state, count in states.most_common()) or "no effect was in doubt"
    terminal.out.print(
        f"Recovered: {found}. Budget limits and decisions made since the backup must be made again."
    )


def _show_preview(candidates: "list[Candidate]") -> None:
    groups: defaultdict[tuple[str, ...], list[datetime]] = defaultdict(list)
    for each in candidates:
        groups[each.system, each.cause, f"left: {each.bar}" if each.bar else "settled"].append(each.at)
    terminal.show_table(
        ("system", "cause", "would be", "effects", "first", "last"),
        [(*group, len(times), min(times), max(times)) for group, times in groups.items()],
        "No effect that needs an operator matches",
    )


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.1f} s"


def _show(account: JsonObject) -> None:
    heading = f" · {account['contract']} · {account['intent']} · {account['attempt']}"
    terminal.out.print(Text.assemble((account["state"], "bold"), plain(heading)), soft_wrap=True)
    for name in (
        "id",
        "action_key",
        "tenant",
        "person",
        "system",
        "attention",
        "cause",
        "command",
        "receipt",
    ):
        if account[name] is not None:
            terminal.out.print(f"  {name:<11}{terminal.spell(account[name])}", soft_wrap=True)
    if account["erased"]:
        terminal.out.print(f"  erased     {terminal.spell_erased(account['erased'])}", soft_wrap=True)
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
