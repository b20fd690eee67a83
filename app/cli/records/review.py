"""`fivegate review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import (
    JsonOption,
    MostOption,
    ProjectOption,
    ReasonOption,
    TenantOption,
    project_root,
)
from fivegate.cli.records.opening import judging_in, ledger_of, publishing_ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject

if TYPE_CHECKING:
    from fivegate.reconcile.review.reviews import Request

app = typer.Typer(name="review", help="List and decide what waits for a person.")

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
    abstained: Annotated[bool, typer.Option("--abstained", help="List abstentions instead.")] = False,
    tenant: TenantOption = None,
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """List the requests that wait, oldest first, each with the command that would run."""
    context.obj = root = project_root(context, project)
    if context.invoked_subcommand:
        return
    from fivegate.reconcile.review import reviews

    with ledger_of(root) as ledger:
        kinds: list[reviews.Kind] = ["abstained"] if abstained else ["review", "asset"]
        requests = list(map(_described, reviews.waiting(ledger, [tenant] if tenant else None, most, kinds)))
    if as_json:
        terminal.show_json(requests)
        return
    for request in requests:
        _show(request)
    terminal.out.print(
        f"{'The oldest ' * (len(requests) == most)}{len(requests) or 'None'} waiting for review"
    )


@app.command()
def show(
    context: typer.Context,
    id: IdArgument,
    reviewer: Annotated[
        str | None, typer.Option("--reviewer", "--as", help="Print what the console would show this person.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Print a request's whole outcome as JSON, with the payload, the sources and the trail."""
    from fivegate.reconcile.review import details, reviews, visibility

    root = project_root(context, project)
    with ledger_of(root) as ledger:
        request = reviews.find(ledger, id)
        shown = orjson.loads(request.outcome)
        if reviewer is not None:
            with (
                connect(root, ledger.settings) as (cluster, _),
                judging_in(root, cluster) as (catalog, fetch),
            ):
                shown = details.describe(
                    ledger, request, visibility.Viewpoint(reviewer, lambda: catalog, fetch)
                )
    terminal.show_json([shown], indent=True)


@app.command()
def asset(
    context: typer.Context,
    id: IdArgument,
    folder: Annotated[Path, typer.Option("--to", exists=True, file_okay=False, help="A folder.")] = Path(),
    project: ProjectOption = None,
) -> None:
    """Save the images that a request is about, and print their paths."""
    from fivegate.reconcile.review import details, reviews

    root = project_root(context, project)
    with ledger_of(root) as ledger:
        request = reviews.find(ledger, id)
        if not (references := reviews.objects_in(request.record)):
            raise SetupError(f"the request {id} has no image")
        for reference in references:
            data, media_type = details.stored_image(ledger, root, request, reference)
            path = folder / f"{reference}.{media_type.removeprefix('image/')}"
            path.write_bytes(data)
            print(path)


@app.command()
def approve(
    context: typer.Context,
    id: IdArgument,
    reviewer: ReviewerOption,
    reason: ReasonOption,
    shown: Annotated[
        str | None, typer.Option("--command-digest", help="Approve only the command with this digest.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Approve one command of one intent. The submission then passes all five gates again."""
    _decide(project_root(context, project), id, True, reviewer, reason, shown)


@app.command()
def deny(
    context: typer.Context,
    id: IdArgument,
    reviewer: ReviewerOption,
    reason: ReasonOption,
    project: ProjectOption = None,
) -> None:
    """Deny one command of one intent, as rejected_policy, review_denied; or dismiss an abstention."""
    _decide(project_root(context, project), id, False, reviewer, reason)


@app.command()
def supply(
    context: typer.Context,
    id: IdArgument,
    values: Annotated[list[str], typer.Argument(metavar="PATH=VALUE...", help="Such as /asset_ref=P-101.")],
    reviewer: ReviewerOption,
    reason: ReasonOption,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the command that would run.")] = False,
    project: ProjectOption = None,
) -> None:
    """State the values on which the model abstained. Your statement is their evidence."""
    from fivegate.reconcile.review import missing_values, reviews

    root, texts = project_root(context, project), dict(each.partition("=")[::2] for each in values)
    with publishing_ledger_of(root) as (ledger, cluster), judging_in(root, cluster) as judging:
        about = (ledger, *judging, request := reviews.find(ledger, id), texts)
        if dry_run:
            preview = missing_values.try_values(*about, reviewer)
        else:
            preview = missing_values.supply(*about, reviewer=reviewer, reason=reason)
            terminal.out.print(plain(f"Supplied the values of {request.intent or id}"))
    terminal.out.print(f"  would run: {terminal.spell(preview.command)}", soft_wrap=True)
    for doubt in preview.doubts:
        terminal.out.print(plain(f"  somebody else must approve: {doubt.message}"), soft_wrap=True)


def _decide(
    root: Path, id: str, approved: bool, reviewer: str, reason: str, shown: str | None = None
) -> None:
    from fivegate.reconcile.review import reviews

    with publishing_ledger_of(root) as (ledger, cluster), judging_in(root, cluster) as judging:
        request = reviews.find(ledger, id)
        reviews.decide(
            ledger, *judging, request, approved=approved, reviewer=reviewer, reason=reason, shown=shown
        )
    terminal.out.print(plain(f"{'Approved' if approved else 'Denied'} {request.intent or id}"))


def _described(request: "Request") -> JsonObject:
    names = ("id", "tenant", "contract", "intent", "actor", "person", "requested_at", "reasons", "origin")
    record = request.record
    return {name: getattr(request, name) for name in names} | {
        "kind": request.kind,
        "command_digest": request.command_digest or None,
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
        place = f" at {reason['path']}" if reason["path"] else ""
        text += Text.assemble("\n  ", (reason["code"], "yellow"), plain(f"{place}: {reason['message']}"))
    if request["kind"] != "abstained":
        text += Text(f"\n  would run: {terminal.spell(request['command'])}")
    terminal.out.print(text + Text("\n"), soft_wrap=True)
