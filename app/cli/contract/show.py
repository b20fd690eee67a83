"""`fivegate contract show`."""

from typing import Annotated

import typer

from fivegate.cli.contract.layout import counted, show_columns, show_line
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.cli.terminal import show_json
from fivegate.schemas.values import JsonObject
from fivegate.store import files

NameArgument = Annotated[str, typer.Argument(metavar="CONTRACT", help="ID or ID@VERSION.")]


def show(
    context: typer.Context, name: NameArgument, as_json: JsonOption = False, project: ProjectOption = None
) -> None:
    """Print a contract's passport: its owner, what judges by it, and whom it serves."""
    from fivegate.authoring.folders import find_folders
    from fivegate.authoring.passport import passport

    root = project_root(context, project)
    [folder] = find_folders(root, [name])
    facts = passport(files.read_definitions(root, files.read_settings(root)), folder.name)
    if as_json:
        show_json([facts])
        return
    show_line((folder.name, "bold"))
    show_columns(
        [
            (("" if index else heading, "dim"), line)
            for heading, lines in _sections(facts).items()
            for index, line in enumerate(lines)
        ]
    )


def _sections(facts: JsonObject) -> dict[str, list[str]]:
    validator, policy, consumers = facts["validator"], facts["policy"], facts["consumers"]
    limits = ", ".join(f"{name} {limit}" for name, limit in validator["limits"].items() if limit)
    return {
        "owner": [facts["owner"]],
        "risk": [facts["risk"]],
        "in effect from": [facts["effective_at"] or "publication"],
        "retired from": [facts["retired_at"]] if facts["retired_at"] else [],
        "contract hash": [facts["digest"]],
        "schema hash": [facts["schema_digest"]],
        "dialect": [facts["dialect"]],
        "vocabularies": [", ".join(uri.rpartition("/")[2] for uri in facts["vocabularies"]) or "none"],
        "validator": [f"{validator['name']}, formats {validator['formats']}"],
        "limits": [limits],
        "repairs": [", ".join(validator["repairs"]) or "none"],
        "rules": [f"{digest[:12]}  {name}" for name, digest in facts["rules"].items()] or ["none"],
        "policy": [f"{policy['digest'][:12]}  {policy['name']}, revision {policy['revision']}"],
        "providers": [
            f"{name:<9}  {each['as_of']}  "
            + (each.get("error") or f"{counted(each['enforced_by_gate'], 'constraint')} left to the gate")
            for name, each in facts["providers"].items()
        ],
        "producer releases": [", ".join(facts["releases"] or ["any"])],
        "consumer range": [
            consumers["range"],
            *(f"{version}, through an adapter" for version in consumers["through_adapters"]),
        ],
    }
