"""`fivegate review`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.books import ledger_of, publishing_ledger_of
from fivegate.cli.options import (
    JsonOption,
    MostOption,
    ProjectOption,
    ReasonOption,
    TenantOption,
    project_root,
)
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.streams.reader import Reader
from fivegate.streams.registry import Registry

if TYPE_CHECKING:
    from fivegate.reconcile.reviews import Request

app = typer.Typer(name="review", help="List, approve and deny what waits for a person.")

IdArgument = Annotated[
    str, typer.Argument(metavar="ID", help="The request, as `fivegate review list` names it.")
]
ReviewerOption = Annotated[
    str, typer.Option("--reviewer", "--as", help="Who decides, as the policy knows them.")
]


@app.callback(invoke_without_command=True)
@app.command("list")
def list_requests(
    context: typer.Context,
    tenant: TenantOption = None,
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """List the requests that wait, oldest first, each with the command that would run."""
    context.obj = root = project_root(context, project)
    if context.invoked_subcommand:
        return
    from fivegate.reconcile import reviews

    with ledger_of(root) as ledger:
        requests = [_described(each) for each in reviews.waiting(ledger, [tenant] if tenant else None, most)]
    if as_json:
        terminal.show_json(requests)
        return
    for request in requests:
        _show(request)
    terminal.out.print(
        f"{'The oldest ' * (len(requests) == most)}{len(requests) or 'None'} waiting for review"
    )


@app.command()
def show(context: typer.Context, id: IdArgument, project: ProjectOption = None) -> None:
    """Print a request's whole outcome as JSON, with the payload, the sources and the trail."""
    from fivegate.reconcile import reviews

    with ledger_of(project_root(context, project)) as ledger:
        print(
            orjson.dumps(orjson.loads(reviews.find(ledger, id).outcome), option=orjson.OPT_INDENT_2).decode()
        )


@app.command()
def approve(
    context: typer.Context,
    id: IdArgument,
    reviewer: ReviewerOption,
    reason: ReasonOption,
    project: ProjectOption = None,
) -> None:
    """Approve one command of one intent. The submission then passes all five gates again."""
    _decide(project_root(context, project), id, True, reviewer, reason)


@app.command()
def deny(
    context: typer.Context,
    id: IdArgument,
    reviewer: ReviewerOption,
    reason: ReasonOption,
    project: ProjectOption = None,
) -> None:
    """Deny one command of one intent. It ends as rejected_policy, review_denied."""
    _decide(project_root(context, project), id, False, reviewer, reason)


def _decide(root: Path, id: str, approved: bool, reviewer: str, reason: str) -> None:
    from fivegate.reconcile import reviews

    with publishing_ledger_of(root) as (ledger, cluster), Reader(cluster) as reader:
        request, catalog = reviews.find(ledger, id), Registry(cluster, reader).catalog()
        with closing(files.open_tables(root, ledger.settings)) as tables:
            reviews.decide(
                ledger, catalog, tables.fetch, request, approved=approved, reviewer=reviewer, reason=reason
            )
    terminal.out.print(terminal.plain(f"{'Approved' if approved else 'Denied'} {request.intent or id}"))


def _described(request: "Request") -> JsonObject:
    names = ("id", "tenant", "contract", "intent", "actor", "person", "requested_at", "reasons", "origin")
    record = request.record
    return {name: getattr(request, name) for name in names} | {
        "attempt": record.id,
        "action_key": record.action_key,
        "command": record.command,
    }


def _show(request: JsonObject) -> None:
    about = [
        request[name] for name in ("contract", "tenant", "intent", "person", "requested_at") if request[name]
    ]
    text = Text.assemble((request["id"], "bold"), "  ", " · ".join(map(terminal.spell, about)))
    for reason in request["reasons"]:
        text += Text.assemble("\n  ", (reason["code"], "yellow"), ": ", terminal.plain(reason["message"]))
    terminal.out.print(text + Text(f"\n  would run: {terminal.spell(request['command'])}\n"), soft_wrap=True)
