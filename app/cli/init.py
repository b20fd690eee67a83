"""`fivegate init` and `fivegate editor-schemas`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from fivegate.cli.contract.layout import show_columns, show_line, show_steps
from fivegate.cli.options import ProjectOption, project_root
from fivegate.cli.terminal import out
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError

FolderArgument = Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Default: the current folder.")]
ServerOption = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND|URL", help="Draft a contract for each of this MCP server's tools that may write."
    ),
]
VariableOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="A variable that the server needs, or that holds its token. Repeatable."
    ),
]

_PURPOSES = {
    "fivegate.yaml": "Kafka, the database and your tables",
    "contract.yaml": "what the five gates ask of an output",
    "schema.json": "the form of the output",
    "cases.jsonl": "the contract's tests",
    "prompts.jsonl": "sample prompts, for comparing providers",
    "support.yaml": "who may have what done",
    "orders.csv": "the data that rules look up",
    "submissions.jsonl": "four outputs to try",
}


def init(
    context: typer.Context,
    folder: FolderArgument = None,
    from_mcp: ServerOption = None,
    env: VariableOption = None,
    project: ProjectOption = None,
) -> None:
    """Make a small project that works, to try and then to change."""
    from fivegate.authoring.drafting import scaffold

    root = folder or project_root(context, project)
    if from_mcp is not None:
        _init_from_mcp(root, from_mcp, env or [])
        return
    if env:
        raise SetupError("--env goes with --from-mcp")
    files = scaffold.starter_files()
    scaffold.write_files(root, files)
    scaffold.write_files(root, scaffold.editor_files(), replace=True)
    out.print(f"Made a project in {plain(str(root.resolve()))}\n", style="bold", soft_wrap=True)
    show_columns([(name, _PURPOSES[Path(name).name]) for name in files])
    show_steps(
        *([(f"cd {shlex.quote(str(root))}", "")] if root.resolve() != Path.cwd() else []),
        ("fivegate check submissions.jsonl", "see the gates judge them"),
        ("fivegate contract test", "run the cases, and hostile ones"),
        ("fivegate contract new ID --from models.py:Model", "start your own contract"),
    )


def _init_from_mcp(root: Path, source: str, variables: list[str]) -> None:
    from fivegate.authoring.drafting import from_mcp, scaffold

    draft = from_mcp.draft_project(source, variables)
    scaffold.write_files(root, draft.files)
    scaffold.write_files(root, scaffold.editor_files(), replace=True)
    out.print(f"Made a project in {plain(str(root.resolve()))}\n", style="bold", soft_wrap=True)
    show_columns(
        [(tool, ("guarded", "green"), folder) for tool, folder in draft.guarded.items()]
        + [(tool, ("passed", "yellow"), "the server says that it only reads") for tool in draft.passed]
        + [(tool, ("hidden", "red"), why) for tool, why in draft.hidden.items()]
    )
    show_line()
    show_line(
        "The contracts check only the arguments' form, and allow everyone. Add your rules and a policy."
    )
    place = f"--project {shlex.quote(str(root.resolve()))}"
    show_steps(
        (f"fivegate contract lint {place}", "find what is too loose"),
        (f"fivegate mcp {place} --tenant TENANT --actor NAME", "the line for your MCP client"),
    )


def editor_schemas(context: typer.Context, project: ProjectOption = None) -> None:
    """Write JSON Schemas of fivegate's YAML files to .schemas/, for your editor."""
    from fivegate.authoring.drafting import scaffold

    root, files = project_root(context, project), scaffold.editor_files()
    scaffold.write_files(root, files, replace=True)
    for name in files:
        out.print(plain(str(root / name)), soft_wrap=True)
