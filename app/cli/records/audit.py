"""`fivegate audit`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import JsonOption, ProjectOption, project_root, start_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import Unavailable
from fivegate.store import files

if TYPE_CHECKING:
    from fivegate.reconcile.audit import AuditReport

_LABELS = {
    "records": "records read",
    "outcomes": "outcomes read",
    "in_flight": "records in flight",
    "waiting": "of them wait for a table",
    "indeterminate": "effects that are indeterminate",
    "past_retention": "records too old to tell",
    "effects": "intents in the ledger",
    "erased": "of them erased, and so not looked up",
    "accounts": "budget accounts",
    "keys_asked": "keys looked up in systems of record",
}


def audit(
    context: typer.Context,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How far back to look. Default: all that is kept.")
    ] = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Check that nothing was lost or repeated: in the topics, the ledger and the systems of record."""
    from fivegate.reconcile import audit

    root, start = project_root(context, project), start_of(since) if since else None
    with connect(root, files.read_settings(root)) as (cluster, _):
        findings = audit.audit(root, cluster, start)
    if as_json:
        terminal.show_json([findings])
    else:
        _show(findings)
    if findings.violations:
        raise typer.Exit(1)
    if unanswered := findings.counts["keys_unanswered"]:
        raise Unavailable(f"the audit is incomplete: a system of record did not answer for {unanswered} keys")
    if not as_json:
        terminal.out.print(Text("No violations", "green"))


def _show(findings: "AuditReport") -> None:
    for name, label in _LABELS.items():
        terminal.out.print(f"{findings.counts[name]:>12,}  {label}")
    if findings.horizon:
        terminal.out.print(f"Outcomes from before {terminal.spell(findings.horizon)} may not have been read")
    for name in findings.systems_not_asked:
        terminal.out.print(f"{name} cannot be asked what it holds, so its effects were not checked")
    for each in findings.violations:
        heading = Text.assemble((f"{each.kind} ({each.count:,})", "bold red"), f": {each.meaning}")
        terminal.out.print(heading, soft_wrap=True)
        for place in each.places:
            terminal.out.print(f"  {plain(place)}", soft_wrap=True)
