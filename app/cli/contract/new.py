"""`fivegate contract new`."""

from typing import Annotated

import typer

from fivegate.cli.contract.layout import show_columns, show_line, show_steps
from fivegate.cli.options import ProjectOption, project_root

IdArgument = Annotated[
    str, typer.Argument(metavar="ID[@VERSION]", help="Such as invoice. Default version: 1.0.0.")
]
SourceOption = Annotated[
    str,
    typer.Option(
        "--from",
        metavar="SOURCE",
        help="A JSON Schema's file, or a Pydantic model such as models.py:Invoice.",
    ),
]
LocaleOption = Annotated[
    list[str] | None,
    typer.Option(metavar="TAG", help="How the sources are written, such as en-GB. Repeatable."),
]
OwnerOption = Annotated[str, typer.Option(metavar="TEAM", help="Who answers for the contract.")]


def new(
    context: typer.Context,
    name: IdArgument,
    source: SourceOption,
    owner: OwnerOption = "unassigned",
    locale: LocaleOption = None,
    project: ProjectOption = None,
) -> None:
    """Start a contract from a JSON Schema or a Pydantic model, with its objects closed."""
    from fivegate.authoring.drafting import scaffold
    from fivegate.authoring.drafting.importing import import_schema

    root = project_root(context, project)
    id, _, version = name.partition("@")
    version = version or "1.0.0"
    schema, in_python, notes = import_schema(source)
    draft = scaffold.draft_contract(id, version, owner, schema, locale or ())
    scaffold.write_files(root, draft.files)
    scaffold.write_files(root, scaffold.editor_files(), replace=True)

    show_line((f"Made {id}@{version}", "bold"))
    show_columns([[str(root / file)] for file in draft.files])
    show_line()
    if draft.closed:
        show_line("Closed to unknown keys: ", ", ".join(draft.closed))
    if draft.left_open:
        places = ", ".join(draft.left_open)
        show_line(("Not fully checked: ", "yellow"), f"{places}. See structure.intended in contract.yaml.")
    if in_python:
        places = ", ".join(in_python)
        show_line(("Checked only by your model: ", "yellow"), f"{places}. Write those checks as rules.")
    if notes:
        show_line(("Kept as notes, since no validator applies them: ", "yellow"), ", ".join(notes))
    if draft.unchecked:
        places = ", ".join(draft.unchecked)
        show_line(
            ("Not checked against a source: ", "yellow"), f"{places}. List under claims those that should be."
        )
    if draft.misfits:
        places = ", ".join(draft.misfits)
        show_line(("Edit the first case: ", "yellow"), f"its made-up output does not fit at {places}.")
    show_line("Its policy allows everyone.")
    show_steps(
        (f"fivegate contract lint {id}", "find what is too loose"),
        (f"fivegate contract test {id}", "run its case, and hostile ones"),
        (f"fivegate contract compile {id} --provider openai", "get the schema for your request"),
    )
