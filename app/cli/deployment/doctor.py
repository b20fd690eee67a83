"""`fivegate doctor`."""

from collections import Counter
from typing import Annotated

import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.doctor.findings import Diagnosis
from fivegate.runtime.logs import plain
from fivegate.runtime.roles import RECONCILE, default_roles
from fivegate.store import files

_COLOURS = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "red"}


def doctor(
    context: typer.Context,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a warning too.")] = False,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Check Kafka, the database, the tables and the systems of record, and name each remedy."""
    # It loads the ledger, which is slow to import.
    from fivegate.doctor.examination import examine

    root = project_root(context, project)
    settings = files.read_settings(root)
    definitions = files.read_definitions(root, settings)
    reconciles = RECONCILE in default_roles(settings, definitions)
    counts: Counter[str] = Counter()
    with connect(root, settings) as (cluster, _):
        for check, finding in examine(root, cluster, definitions, reconciles=reconciles):
            counts[finding.status] += 1
            if as_json:
                terminal.show_json([{"check": check, **finding._asdict()}])
            else:
                _show(check, finding)
    if not as_json:
        terminal.out.print("\n" + ", ".join(f"{name}: {counts[name]}" for name in _COLOURS if counts[name]))
    raise typer.Exit(1 if counts["failed"] or (strict and counts["warning"]) else 0)


def _show(check: str, finding: Diagnosis) -> None:
    text = Text.assemble(
        (f"{finding.status:<8}", _COLOURS[finding.status]),
        (f"{plain(check):<17} ", "bold"),
        plain(finding.detail),
    )
    if finding.remedy:
        text += Text(f"\n{'':<26}→ {plain(finding.remedy)}")
    terminal.out.print(text, soft_wrap=True)
