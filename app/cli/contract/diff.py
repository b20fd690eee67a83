"""`fivegate contract diff`."""

from pathlib import Path
from typing import Annotated

import typer

from fivegate.cli.contract.layout import counted, show_columns, show_line
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.cli.terminal import show_json
from fivegate.schemas.errors import SetupError

OldArgument = Annotated[str, typer.Argument(metavar="OLD", help="ID@VERSION, or a schema's .json file.")]
NewArgument = Annotated[str, typer.Argument(metavar="NEW", help="The same kind of thing.")]

_COLOURS = {"safe": "green", "unknown": "yellow", "breaking": "red"}
_ADVICE = {
    "safe": "Safe for both.",
    "unknown": "Nothing is known to break, but what is unknown could not be proved safe. Test it.",
    "breaking": "This is a breaking change, so it needs a new major version.",
}


def diff(
    context: typer.Context,
    old: OldArgument,
    new: NewArgument,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Say what each change means for old producers and old consumers.

    Exits with 1 if any change is breaking.
    """
    from fivegate.authoring.folders import find_folders, names_a_file, read_valid_schema
    from fivegate.schemas.contracts.diff import diff_contracts, diff_schemas, worst

    if names_a_file(old) != names_a_file(new):
        raise SetupError("compare two contracts, or two schemas' files, but not one of each")
    if names_a_file(old):
        changes = diff_schemas(read_valid_schema(Path(old)), read_valid_schema(Path(new)))
    else:
        before, after = find_folders(project_root(context, project), [old, new])
        old, new = before.name, after.name
        changes = diff_contracts(before.load().document, after.load().document)
    producers, consumers = (
        worst(each.producers for each in changes),
        worst(each.consumers for each in changes),
    )
    overall = worst([producers, consumers])
    if as_json:
        show_json(
            [{"old": old, "new": new, "producers": producers, "consumers": consumers, "changes": changes}]
        )
    else:
        show_line((f"{old} → {new}", "bold"), f": {counted(len(changes), 'change')}")
        if changes:
            show_line()
            headings = [(heading, "dim") for heading in ("old producers", "old consumers", "where", "what")]
            rows = [
                [_shown(each.producers), _shown(each.consumers), (each.path, ""), (each.what, "")]
                for each in changes
            ]
            show_columns([headings, *rows])
            show_line()
            show_line((_ADVICE[overall], _COLOURS[overall]))
    raise typer.Exit(1 if overall == "breaking" else 0)


def _shown(safety: str) -> tuple[str, str]:
    return safety, _COLOURS[safety]
