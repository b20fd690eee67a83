"""`fivegate replay`."""

import sys
from collections import Counter
from datetime import UTC, datetime
from getpass import getuser
from typing import Annotated

import typer

from fivegate.cli import terminal
from fivegate.cli.options import JsonOption, LoginOption, ProjectOption, TenantOption, moment_of, project_root
from fivegate.cli.records.opening import journal_of, judging_in, publishing_ledger_of
from fivegate.schemas.values import JsonObject

_TIME = "A duration before now, or a time with its zone."


def replay(
    context: typer.Context,
    outcome: Annotated[str | None, typer.Option(help="One kind of rejection. Default: all five.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="CODE", help="Among the record's reasons.")] = None,
    contract: Annotated[str | None, typer.Option(help="An id, or id@version.")] = None,
    tenant: TenantOption = None,
    since: Annotated[str, typer.Option(metavar="TIME", help=_TIME)] = "24h",
    until: Annotated[str | None, typer.Option(metavar="TIME", help=f"{_TIME} Default: now.")] = None,
    most: Annotated[
        int,
        typer.Option("--limit", min=1, help="Take at most this many: first those that would get through."),
    ] = 10_000,
    changed: Annotated[bool, typer.Option("--changed", help="Send only those that would change.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Send them without asking.")] = False,
    why: Annotated[str, typer.Option(help="For the record.")] = "fivegate replay",
    operator: LoginOption = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Select rejected records, show what would change, and send them again. Each is sent at most once."""
    from fivegate.reconcile.journal.preview import Previewer
    from fivegate.reconcile.journal.replay import Selection, send

    root = project_root(context, project)
    times = moment_of("--since", since), moment_of("--until", until) if until else datetime.now(UTC)
    selection = Selection(*times, [tenant] if tenant else None, outcome, reason, contract)
    with journal_of(root) as journal, publishing_ledger_of(root) as (ledger, cluster):
        with judging_in(root, cluster) as judging:
            preview = Previewer(journal, ledger, cluster, *judging).of(selection, most)
        rows = preview.rows
        if as_json:
            terminal.show_json(rows)
        else:
            _show(rows)
        records = [row["record"] for row in rows if not row["bar"] and (row["changes"] or not changed)]
        say = (terminal.err if as_json else terminal.out).print
        if preview.rest:
            say(f"These are the oldest {most} that would get through; there are more to judge")
        elif preview.judged > len(rows):
            say(
                f"--limit leaves out {preview.judged - len(rows)} more, of which none is known to get through"
            )
        if not records:
            say("Nothing to send")
        elif yes or (sys.stdin.isatty() and typer.confirm(f"Send {len(records)} again?", err=True)):
            sent = send(journal, ledger, records, None, operator=operator or getuser(), reason=why)
            waits = "" if cluster.members("reconcile") else "; they wait for `fivegate run reconcile`"
            say(f"Sent {sent} again{waits}")
        else:
            say(f"Nothing was sent; --yes would send {len(records)}")


def _show(rows: list[JsonObject]) -> None:
    changes = Counter(
        (
            _spelt(row["was"]),
            f"not sent: {row['bar']}"
            if row["bar"]
            else _spelt(row["would_be"])
            if row["changes"]
            else "the same",
        )
        for row in rows
    )
    counted = [(*change, count) for change, count in changes.most_common()]
    terminal.show_table(
        ("was", "would be", "records"), counted, "No rejected record matches that has not been replayed"
    )


def _spelt(verdict: JsonObject) -> str:
    return (
        f"{verdict['outcome']} {verdict['reason']}"
        if verdict["reason"]
        else verdict["outcome"].replace("_", " ")
    )
