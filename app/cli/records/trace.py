"""`fivegate trace` and `fivegate defect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import orjson
import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.options import (
    JsonOption,
    MostOption,
    ProjectOption,
    ReasonOption,
    TenantOption,
    project_root,
)
from fivegate.cli.records.opening import journal_of, ledger_of
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.values import JsonObject
from fivegate.streams.kafka.cluster import Cluster

if TYPE_CHECKING:
    from fivegate.authoring.folders import Folder

defect_app = typer.Typer(
    name="defect", help="Report what was accepted but wrong, and keep it as a test case."
)

NameArgument = Annotated[
    str, typer.Argument(metavar="ID", help="An attempt, intent, action key or the system of record's id.")
]

_MAX_BYTES_SHOWN = 2000
_SHORT_DIGEST = 12


def trace(
    context: typer.Context,
    name: NameArgument,
    tenant: TenantOption = None,
    most: MostOption = 100,
    as_json: Annotated[bool, typer.Option("--json", help="Export all of it, as one JSON object.")] = False,
    project: ProjectOption = None,
) -> None:
    """Follow a response from its raw bytes to the official record, with every attempt at its intent."""
    from fivegate.reconcile.journal.trace import trace

    root = project_root(context, project)
    with journal_of(root) as journal, ledger_of(root) as ledger:
        found = trace(journal, ledger, name, [tenant] if tenant else None, most=most)
    if not found["records"]:
        terminal.err.print(plain(f"Neither the journal nor the ledger has anything under {name}"))
        raise typer.Exit(1)
    if as_json:
        terminal.show_json([found])
        return
    numbers = {record["record"]: number for number, record in enumerate(found["records"], 1)}
    _show_standings(found["standings"])
    for record in found["records"]:
        _show_record(numbers[record["record"]], record)
    for event in found["timeline"]:
        when = (f"{terminal.spell(event['at'])}  #{numbers[event['record']]}  ", "dim")
        terminal.out.print(Text.assemble(when, *_told(event["event"], event["detail"])), soft_wrap=True)
    if not found["complete"]:
        terminal.out.print(f"There are more than {most} records; raise --limit")


@defect_app.callback(invoke_without_command=True)
@defect_app.command("list")
def list_defects(
    context: typer.Context,
    tenant: TenantOption = None,
    most: MostOption = 100,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """List the defects that have been reported, newest first."""
    context.obj = root = project_root(context, project)
    if context.invoked_subcommand:
        return
    from fivegate.reconcile.journal import defects
    from fivegate.reconcile.journal.listing import Slice

    with ledger_of(root) as ledger:
        found = defects.listed(ledger, Slice([tenant] if tenant else None), most + 1)
    if len(found) > most:
        terminal.err.print(f"These are the newest {most}; raise --limit for the rest")
        found.pop()
    if as_json:
        terminal.show_json(found)
        return
    headings = ("record", "attempt", "contract", "expected", "reporter", "description")
    terminal.show_table(headings, [[each[name] for name in headings] for each in found], "None reported")


@defect_app.command()
def report(
    context: typer.Context,
    name: NameArgument,
    reporter: Annotated[str, typer.Option("--reporter", "--as", help="Your name, for the record.")],
    reason: ReasonOption,
    expected: Annotated[
        str, typer.Option(help="The outcome that it should have had.")
    ] = "rejected_semantics",
    tenant: TenantOption = None,
    project: ProjectOption = None,
) -> None:
    """Report that an accepted record was wrong. Nothing is undone."""
    from fivegate.reconcile.journal import defects

    root = project_root(context, project)
    with journal_of(root) as journal, ledger_of(root) as ledger:
        # Only to read the record's encoding, so no broker is started.
        cluster = Cluster(ledger.settings.kafka.servers or "", ledger.settings)
        tenants = [tenant] if tenant else None
        record = defects.report(
            journal, ledger, cluster, name, tenants, expected=expected, reporter=reporter, description=reason
        )
    terminal.out.print(f"Counted. To keep it as a test case: fivegate defect save {record}", soft_wrap=True)


@defect_app.command()
def save(
    context: typer.Context,
    record: Annotated[str, typer.Argument(metavar="RECORD", help="As `fivegate defect list` names it.")],
    contract: Annotated[
        str | None, typer.Option("--to", metavar="CONTRACT", help="Default: its contract's highest version.")
    ] = None,
    project: ProjectOption = None,
) -> None:
    """Add a defect to a contract's cases.jsonl. The case holds the submission's sources: read it first."""
    from fivegate.authoring.folders import find_folders
    from fivegate.authoring.testing.cases import CASES_FILE, read_cases
    from fivegate.reconcile.journal import defects

    root = project_root(context, project)
    with ledger_of(root) as ledger:
        escaped = defects.as_case(ledger, record, None)
    (folder,) = find_folders(root, [contract or escaped.contract.partition("@")[0]])
    path = folder.beside(CASES_FILE)
    if escaped.case["name"] not in read_cases(folder):
        is_unended = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("ab") as file:
            file.write(b"\n" * is_unended + orjson.dumps(escaped.case) + b"\n")
    terminal.out.print(plain(f"{path} has the case '{escaped.case['name']}'"), soft_wrap=True)
    terminal.out.print(plain(_try_case(root, folder, escaped.case["name"])), soft_wrap=True)


def _try_case(root: Path, folder: "Folder", name: str) -> str:
    """A case that is stopped for some other reason would pass, and test nothing."""
    from fivegate.authoring.testing.suite import run_cases
    from fivegate.project import Project

    try:
        with Project.load(root) as project:
            failure = next(
                each.failure for each in run_cases(project.for_any_tenant(), folder) if each.name == name
            )
    except FivegateError as error:
        return f"It could not be run here: {error}"
    if failure:
        return f"It fails: {failure}"
    return "It passes already. Unless the contract is mended, something else stops it, and it tests nothing"


def _show_standings(standings: list[JsonObject]) -> None:
    if len({each["story"] for each in standings}) > 1:
        terminal.out.print("Unrelated records go by this name. To follow one alone, trace the id at its end:")
    for each in standings:
        outcome, receipt = each["outcome"] or "on its way", each["receipt"]
        about = [each["intent"] or each["attempt"], each["contract"], each["tenant"]]
        about += [receipt and f"{receipt['system']} {receipt['id']}", each["effect"] or each["record"]]
        heading = Text.assemble(
            (outcome, f"bold {terminal.colour(outcome)}"), "  ", plain(" · ".join(filter(None, about)))
        )
        terminal.out.print(heading, soft_wrap=True)
    terminal.out.line()


def _show_record(number: int, record: JsonObject) -> None:
    about = " · ".join(record[name] for name in ("attempt", "contract", "tenant", "intent") if record[name])
    outcome = record["outcome"] or "on its way"
    heading = Text.assemble((f"#{number} ", "bold"), (outcome, terminal.colour(outcome)), "  ", plain(about))
    terminal.out.print(heading, soft_wrap=True)
    original = record["submission"] or {}
    raw = original.get("text") or original.get("base64")
    if raw and len(raw) > _MAX_BYTES_SHOWN:
        raw = f"{raw[:_MAX_BYTES_SHOWN]}… (--json has the rest)"
    shown = {"action key": record["action_key"], "raw": "as before" if record["repeats"] and raw else raw}
    for name, value in (shown | {"command": record["command"]}).items():
        if value is not None:
            terminal.out.print(f"  {name:<12}{terminal.spell(value)}", soft_wrap=True)
    for each in record["erased"]:
        terminal.out.print(f"  erased      {terminal.spell_erased(each)}", soft_wrap=True)
    terminal.out.line()


def _told(kind: str, detail: JsonObject) -> tuple[tuple[str, str], str]:
    detail = dict(detail)
    title = {"gate": "gate", "ledger": "step", "outcome": "outcome"}.get(kind)
    name = detail.pop(title) if title else kind
    if kind == "outcome":
        reasons = "; ".join(f"{each['code']}: {each['message']}" for each in detail["reasons"])
        receipt = detail["receipt"]
        told = f"{receipt['system']} {receipt['id']}" if receipt else reasons
        return (f"{name:<11} ", f"bold {terminal.colour(name)}"), plain(told)
    if kind == "erased":
        why = f"by {detail['operator']}, for its {detail['kind']}: {detail['reason']}"
        told = f"{', '.join(detail['what'])} from {', '.join(detail['from'])}"
        return ("erased      ", "bold"), plain(f"{told}, {why if detail['erasure'] else 'past retention'}")
    verdict = ["passed" if detail.pop("passed") else "stopped"] if kind == "gate" else []
    parts = [f"{key}={_briefly(key, part)}" for key, part in detail.items() if part not in (None, [], {})]
    return (plain(f"{name:<11} "), "bold"), " ".join([*verdict, *parts])


def _briefly(name: str, value: object) -> str:
    if name in ("rows", "fragments", "judged_again") and isinstance(value, list):
        return str(len(value))
    if name == "validator" and isinstance(value, dict):
        return terminal.spell(value["name"])
    return terminal.spell(value)[: _SHORT_DIGEST if name.endswith("digest") else None]
