"""`fivegate budget`."""

from getpass import getuser
from pathlib import Path
from typing import Annotated

import typer

from fivegate.cli import terminal
from fivegate.cli.options import (
    JsonOption,
    LoginOption,
    MostOption,
    ProjectOption,
    TenantOption,
    project_root,
)
from fivegate.cli.records.opening import ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.values import MAX_SAFE_INTEGER
from fivegate.store import files

app = typer.Typer(name="budget", help="Set budgets' limits, and see what is left of them.")

BudgetArgument = Annotated[str, typer.Argument(help="Its name in the contract.")]
WhoseOption = Annotated[str | None, typer.Option(help="Default: each tenant that has no limit of its own.")]
ScopeOption = Annotated[str | None, typer.Option(help="Default: each scope that has no limit of its own.")]


@app.callback(invoke_without_command=True)
@app.command()
def show(
    context: typer.Context,
    budget: Annotated[str | None, typer.Option(help="Only this budget.")] = None,
    tenant: TenantOption = None,
    scope: Annotated[str | None, typer.Option(help="Only this scope.")] = None,
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show the limits that are set, and the use of each budget in its running period."""
    context.obj = root = project_root(context, project)
    if context.invoked_subcommand:
        return
    from fivegate.reconcile.operations import budgets

    selection = budgets.Selection([tenant] if tenant else None, budget, scope)
    with ledger_of(root) as ledger:
        limits, balances = (
            budgets.set_by_operators(ledger, selection),
            budgets.balances(ledger, selection, most + 1),
        )
    if len(balances) > most:
        terminal.err.print(f"These are the {most} most used; raise --limit for the rest")
        balances.pop()
    if as_json:
        terminal.show_json([{"limits": limits, "balances": balances}])
        return
    terminal.show_table(
        ("budget", "tenant", "scope", "limit", "set by", "at"),
        [[part if part != "" else "each" for part in each.values()] for each in limits],
        "No limit has been set with `fivegate budget set`",
    )
    terminal.out.line()
    headings = ("budget", "tenant", "scope", "period", "limit", "spent", "reserved", "left")
    terminal.show_table(
        headings, [[each[name] for name in headings] for each in balances], "Nothing has been used"
    )


@app.command("set")
def set_limit(
    context: typer.Context,
    budget: BudgetArgument,
    units: Annotated[int, typer.Argument(min=0, max=MAX_SAFE_INTEGER, help="The limit for each period.")],
    tenant: WhoseOption = None,
    scope: ScopeOption = None,
    operator: LoginOption = None,
    project: ProjectOption = None,
) -> None:
    """Set a limit, from now on. It can lower a limit that the contract gives, but never raise it."""
    _change(project_root(context, project), budget, units, tenant, scope, operator or getuser())


@app.command()
def remove(
    context: typer.Context,
    budget: BudgetArgument,
    tenant: WhoseOption = None,
    scope: ScopeOption = None,
    operator: LoginOption = None,
    project: ProjectOption = None,
) -> None:
    """Remove a limit. A wider one then applies, or the contract's; with neither, there is no room."""
    _change(project_root(context, project), budget, None, tenant, scope, operator or getuser())


def _change(
    root: Path, budget: str, units: int | None, tenant: str | None, scope: str | None, by: str
) -> None:
    from fivegate.reconcile.operations import budgets

    if "" in (tenant, scope):
        raise SetupError("--tenant or --scope is empty; leave it out to mean the limit for all")
    with ledger_of(root) as ledger:
        contracts = files.read_definitions(root, ledger.settings).contracts
        known = {name for contract in contracts for name in contract.terms.effect.budgets}
        if units is None:
            if not budgets.remove_limit(ledger, budget, tenant=tenant, scope=scope, by=by):
                raise SetupError(
                    f"no limit of {budget} is set for just that tenant and scope; see `fivegate budget`"
                )
        elif contracts and budget not in known:
            raise SetupError(f"no contract has a budget '{budget}'{suggestion(budget, known)}")
        else:
            budgets.set_limit(ledger, budget, units, tenant=tenant, scope=scope, by=by)
        told = budgets.limit_in_force(ledger, contracts, budget, tenant=tenant, scope=scope)
    terminal.out.print(plain(told), soft_wrap=True)
