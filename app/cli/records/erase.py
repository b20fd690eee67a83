"""`fivegate erase`."""

import sys
from getpass import getuser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fivegate.cli import terminal
from fivegate.cli.options import LoginOption, ProjectOption, project_root
from fivegate.cli.records.opening import ledger_of, publishing_ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject

if TYPE_CHECKING:
    from fivegate.reconcile.erasures.owners import Kind

_MOST_SHOWN = 20


def erase(
    context: typer.Context,
    person: Annotated[str | None, typer.Option(help="A record's on_behalf_of, or else its actor.")] = None,
    intent: Annotated[str | None, typer.Option(help="Every attempt, under every contract.")] = None,
    tenant: Annotated[str | None, typer.Option(help="All of it; or where the person or intent is.")] = None,
    reason: Annotated[
        str, typer.Option(help="For the record, which is kept for good: give a ticket, and no name.")
    ] = "fivegate erase",
    operator: LoginOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Erase without asking.")] = False,
    past: Annotated[bool, typer.Option("--list", help="Only list the erasures so far.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the preview or the result as JSON.")] = False,
    project: ProjectOption = None,
) -> None:
    """Show what is stored of a person, intent or tenant, and erase its content for good. The proof stays."""
    from fivegate.reconcile.forgetting import erasing
    from fivegate.reconcile.forgetting.copies import copies_in_kafka

    root = project_root(context, project)
    given: dict[Kind, str | None] = {"person": person, "intent": intent, "tenant": tenant}
    named = {kind: name for kind, name in given.items() if name is not None}
    if past:
        if named or yes:
            raise SetupError("--list erases nothing, and takes no --person, --intent, --tenant or --yes")
        _list(root, as_json)
        return
    erasing.require_one_subject(named)
    with publishing_ledger_of(root) as (ledger, cluster):
        erasure = erasing.draft(ledger, cluster, named, operator or getuser())
        found = erasing.preview(root, ledger, erasure)
        report: JsonObject = {
            "erasure": None,
            "found": [{"place": it[0], "tenant": it[1], "records": n} for it, n in found.counts.items()],
            "images": len(found.images),
            "open_requests": found.open_requests,
            "open_effects": found.open_effects,
            "kafka": vars(copies_in_kafka(cluster, erasure.at)),
        }
        if not as_json:
            _show_preview(report)
        if yes or (not as_json and sys.stdin.isatty() and typer.confirm("Erase it for good?", err=True)):
            left = erasing.erase(root, ledger, cluster, erasure, found, reason)
            report |= {"erasure": erasure.id, "operator": erasure.operator, **vars(left)}
    if as_json:
        terminal.show_json([report])
    elif report["erasure"] is None:
        _say("Nothing was erased; --yes would erase it")
    else:
        _show_result(report)


def _show_preview(report: JsonObject) -> None:
    terminal.show_table(
        ("place", "tenant", "records"),
        [[*row.values()] for row in report["found"]],
        "Nothing that is settled has content under that name, which must match exactly",
    )
    if len({row["tenant"] for row in report["found"] + report["open_effects"]}) > 1:
        _say("That name is in several tenants. If they are not all meant, add --tenant")
    if count := report["images"]:
        _say(f"Images, which go unless another record uses them: {count}")
    if count := report["open_requests"]:
        _say(f"Open requests, which are closed with no decision: {count}")
    if effects := report["open_effects"]:
        _say(f"Open effects, which are left alone until they are settled, and erased then: {len(effects)}")
        terminal.show_table([*effects[0]], [[*each.values()] for each in effects[:_MOST_SHOWN]], "")
    if gone_by := report["kafka"]["gone_by"]:
        later = ", and those of open effects later" * bool(effects)
        _say(f"Kafka's copies will be gone by {terminal.spell(gone_by)}{later}")
    if topics := report["kafka"]["never_gone_from"]:
        _say(f"Kafka keeps its copies for good in {', '.join(topics)}; give those topics a retention")


def _show_result(report: JsonObject) -> None:
    _say(f"Erased, as {report['erasure']} by {report['operator']}")
    if count := len(report["open_effects"]):
        _say(f"Effects that are left for now, since they are open: {count}")
    if count := report["images_in_use"]:
        _say(f"Images that are left, since other records or open effects use them: {count}")
    if count := report["unpublished"]:
        _say(f"Messages that are left in the outbox, until a reconciler publishes them: {count}")
    if report["has_old_pages"]:
        _say("A long reader keeps old pages in SQLite's log. The workers clear them once it has ended")
    _say("Backups, the systems of record and the topics' readers keep their own copies")


def _say(line: str) -> None:
    terminal.out.print(plain(line), soft_wrap=True)


def _list(root: Path, as_json: bool) -> None:
    from fivegate.reconcile.forgetting import erasing

    with ledger_of(root) as ledger:
        rows = erasing.listed(ledger)
    if as_json:
        terminal.show_json(rows)
        return
    names = ("id", "at", "kind", "operator", "reason", "open_effects")
    headings = [name.replace("_", " ") for name in names]
    terminal.show_table(headings, [[row[name] for name in names] for row in rows], "Nothing has been erased")
