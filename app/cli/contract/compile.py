"""`fivegate contract compile`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fivegate.cli.contract.layout import counted, show_columns, show_line
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.cli.terminal import show_json
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake, suggestion

NameArgument = Annotated[
    str, typer.Argument(metavar="CONTRACT", help="ID, ID@VERSION or a schema's .json file.")
]
ProviderOption = Annotated[str, typer.Option(metavar="NAME", help="openai, anthropic, gemini or bedrock.")]


def compile(
    context: typer.Context,
    name: NameArgument,
    provider: ProviderOption,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Print the schema for a provider's structured output, and what only the gate will enforce."""
    from fivegate.authoring.folders import find_folders, names_a_file, read_valid_schema
    from fivegate.schemas.contracts.compile import PROFILES, compile_schema
    from fivegate.schemas.json_schema.inert import as_meant

    if (profile := PROFILES.get(provider.lower())) is None:
        raise SetupError(f"there is no provider '{provider}'{suggestion(provider, PROFILES)}")
    if names_a_file(name):
        schema, for_tool = read_valid_schema(Path(name)), False
    else:
        [folder] = find_folders(project_root(context, project), [name])
        name, schema, for_tool = folder.name, folder.schema(), bool(folder.terms().structure.tools)
    try:
        compiled = compile_schema(as_meant(schema), profile, for_tool=for_tool)
    except Mistake as mistake:
        raise SetupError(f"{name} does not compile for {profile.name}: {mistake}") from None
    sent_as = profile.places_for(compiled.schema)
    if as_json:
        facts = profile.model_dump(include={"as_of", "sources", "caveats"}) | {"sent_as": sent_as}
        show_json([{"contract": name, "provider": profile.name, **asdict(compiled), "profile": facts}])
        return

    for line in json.dumps(compiled.schema, indent=2, ensure_ascii=False).split("\n"):
        show_line(line)
    show_line()
    show_line((f"{name} for {profile.name}", "bold"), f", by its rules of {profile.as_of}")
    show_line(f"Send it as {sent_as}.")
    show_line()
    left = compiled.enforced_by_gate
    show_line((f"Only the gate enforces {counted(len(left), 'constraint')}{':' if left else '.'}", "bold"))
    show_columns([(each.field, (each.keyword, "yellow"), _brief(each.value)) for each in left])
    if compiled.narrowed:
        show_line(("Stricter than the contract:", "bold"))
        show_columns([(each.field, each.change) for each in compiled.narrowed])
    show_line()
    for caveat in profile.caveats:
        show_line((caveat, "dim"))


def _brief(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 50 else text[:49] + "…"
