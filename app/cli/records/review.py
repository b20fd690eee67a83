"""`fivegate review`."""

from collections.abc import Iterator
from getpass import getuser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import orjson
import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import (
    JsonOption,
    LoginOption,
    MostOption,
    ProjectOption,
    ReasonOption,
    TenantOption,
    project_root,
)
from fivegate.cli.records.opening import journal_if_any, judging_in, ledger_of, publishing_ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject

if TYPE_CHECKING:
    from fivegate.reconcile.review.request import Kind, Request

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
    search: Annotated[str, typer.Option(help="Words of its intent, its person or its values.")] = "",
    contract: Annotated[str, typer.Option(help="An id, or id@version.")] = "",
    tenant: TenantOption = None,
    reason: Annotated[str, typer.Option(metavar="CODE", help="Among its reasons.")] = "",
    order: Annotated[
        Literal["oldest", "newest", "deadline"], typer.Option(help="Which come first.")
    ] = "oldest",
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """List the requests that wait, each with the command that would run."""
    context.obj = root = project_root(context, project)
    if context.invoked_subcommand:
        return
    from fivegate.reconcile.review import queue

    kinds: list[Kind] = ["abstained"] if abstained else ["review", "asset"]
    wanted = queue.Search(kinds, [tenant] if tenant else None, search, contract, reason, order)
    with ledger_of(root) as ledger, journal_if_any(root) as journal:
        queue.mend(ledger)
        found = queue.page(ledger, journal, wanted, most)
    requests = list(map(_described, found.requests))
    if as_json:
        terminal.show_json(requests)
        return
    for request in requests:
        _show(request)
    matching = " that match" if search or contract or reason else ""
    terminal.out.print(
        f"{'The first ' * found.has_more}{len(requests) or 'None'}{matching} waiting for review"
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
    with ledger_of(root) as ledger, journal_if_any(root) as journal:
        request = reviews.find(ledger, id, journal)
        shown = orjson.loads(request.outcome) | ({"erased": request.erased} if request.erased else {})
        if reviewer is not None:
            with (
                connect(root, ledger.settings) as (cluster, _),
                judging_in(root, cluster) as (catalog, fetch),
            ):
                shown = details.describe(
                    ledger, journal, request, visibility.Viewpoint(reviewer, lambda: catalog, fetch)
                )
    terminal.show_json([shown], indent=True)


@app.command()
def status(
    context: typer.Context, id: IdArgument, as_json: JsonOption = False, project: ProjectOption = None
) -> None:
    """Show a request's decision, what came of it, and the edits on either side of it."""
    from fivegate.reconcile.review import details, reviews

    root = project_root(context, project)
    with ledger_of(root) as ledger, journal_if_any(root) as journal:
        request = reviews.find(ledger, id, journal)
        progress = details.progress(ledger, journal, request)
    if as_json:
        terminal.show_json([{"id": id, **progress}])
        return
    for line in (f"{request.intent or id}: {progress['state']}", *(f"  {it}" for it in _told(progress))):
        terminal.out.print(plain(line), soft_wrap=True)


@app.command()
def asset(
    context: typer.Context,
    id: IdArgument,
    folder: Annotated[Path, typer.Option("--to", exists=True, file_okay=False, help="A folder.")] = Path(),
    project: ProjectOption = None,
) -> None:
    """Save the images that a request is about, and print their paths."""
    from fivegate.reconcile.review import details, reviews
    from fivegate.reconcile.review.request import objects_in

    root = project_root(context, project)
    with ledger_of(root) as ledger:
        request = reviews.find(ledger, id)
        reviews.require_content(request)
        if not (references := objects_in(request.record)):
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
def withdraw(
    context: typer.Context,
    id: IdArgument,
    requester: Annotated[str, typer.Option("--requester", "--as", help="Its actor, or its person.")],
    reason: ReasonOption,
    project: ProjectOption = None,
) -> None:
    """Withdraw your own request. It ends as a denial does."""
    from fivegate.reconcile.review import reviews

    root = project_root(context, project)
    with publishing_ledger_of(root) as (ledger, _), journal_if_any(root) as journal:
        request = reviews.find(ledger, id, journal)
        reviews.withdraw(ledger, request, requester=requester, reason=reason)
    terminal.out.print(plain(f"Withdrew {request.intent or id}"))


@app.command()
def close(
    context: typer.Context,
    id: IdArgument,
    reason: ReasonOption,
    operator: LoginOption = None,
    project: ProjectOption = None,
) -> None:
    """Close a request that no reviewer will decide. It ends as a denial does."""
    from fivegate.reconcile.review import reviews

    root = project_root(context, project)
    with publishing_ledger_of(root) as (ledger, _), journal_if_any(root) as journal:
        request = reviews.find(ledger, id, journal)
        reviews.close(ledger, request, operator=operator or getuser(), reason=reason)
    terminal.out.print(plain(f"Closed {request.intent or id}"))


@app.command()
def supply(
    context: typer.Context,
    id: IdArgument,
    values: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH=VALUE...", help="Such as /asset_ref=P-101, or /cost/currency=EUR for a member."
        ),
    ],
    reviewer: ReviewerOption,
    reason: ReasonOption,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the command that would run.")] = False,
    project: ProjectOption = None,
) -> None:
    """State the values on which the model abstained. Your statement is their evidence."""
    from fivegate.reconcile.review import missing_values, reviews

    root, texts = project_root(context, project), dict(each.partition("=")[::2] for each in values)
    with (
        publishing_ledger_of(root) as (ledger, cluster),
        judging_in(root, cluster) as judging,
        journal_if_any(root) as journal,
    ):
        about = (ledger, *judging, request := reviews.find(ledger, id, journal), texts)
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

    with (
        publishing_ledger_of(root) as (ledger, cluster),
        judging_in(root, cluster) as judging,
        journal_if_any(root) as journal,
    ):
        request = reviews.find(ledger, id, journal)
        reviews.decide(
            ledger, *judging, request, approved=approved, reviewer=reviewer, reason=reason, shown=shown
        )
    verdict = "Approved" if approved else "Dismissed" if request.kind == "abstained" else "Denied"
    terminal.out.print(plain(f"{verdict} {request.intent or id}"))


def _told(progress: JsonObject) -> Iterator[str]:
    def receipt(of: JsonObject) -> str:
        return f", as {of['receipt']['system']} {of['receipt']['id']}" if of["receipt"] else ""

    if progress["erased"]:
        yield f"erased: {terminal.spell_erased(progress['erased'])}"
    if decision := progress["decision"]:
        yield f"by {decision['reviewer']} at {terminal.spell(decision['decided_at'])}: {decision['reason']}"
    if (result := progress["result"]) and result["outcome"]:
        codes = "".join(f", {each['code']}" for each in result["reasons"])
        yield f"outcome: {result['outcome']}{codes}{receipt(result)}"
        if result["request"]:
            yield f"next request: {result['request']}"
    elif result:
        yield "outcome: on its way, or not yet in the journal, which the console keeps"
    if other := progress["other_attempt"]:
        verb = "has carried" if other["done"] else "is carrying"
        yield f"{other['attempt']} {verb} out the intent{receipt(other)}"
    for word, others in (
        ("replaces", filter(None, [progress["replaces"]])),
        ("edited by", progress["edits"]),
    ):
        for each in others:
            yield f"{word} {each['intent']}" + (f", request {each['request']}" if each["request"] else "")


def _described(request: "Request") -> JsonObject:
    names = ("id", "tenant", "contract", "intent", "actor", "person", "requested_at", "reasons", "origin")
    record = request.record
    return {name: getattr(request, name) for name in names} | {
        "kind": request.kind,
        "command_digest": request.command_digest or None,
        "attempt": record.id,
        "deadline": record.envelope.deadline,
        "action_key": record.action_key,
        "command": record.command,
    }


def _show(request: JsonObject) -> None:
    about = [
        request[name] for name in ("contract", "tenant", "intent", "person", "requested_at") if request[name]
    ]
    if request["deadline"]:
        about.append(f"deadline {terminal.spell(request['deadline'])}")
    text = Text.assemble((request["id"], "bold"), "  ", " · ".join(map(terminal.spell, about)))
    for reason in request["reasons"]:
        place = f" at {reason['path']}" if reason["path"] else ""
        text += Text.assemble("\n  ", (reason["code"], "yellow"), plain(f"{place}: {reason['message']}"))
    if request["kind"] != "abstained":
        text += Text(f"\n  would run: {terminal.spell(request['command'])}")
    terminal.out.print(text + Text("\n"), soft_wrap=True)
