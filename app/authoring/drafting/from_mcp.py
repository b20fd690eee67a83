"""A project's first files, from an MCP server's tools. What the server says of them informs only this."""

import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from os import environ
from pathlib import Path

import yaml

from fivegate.authoring.drafting.importing import made_notes
from fivegate.authoring.drafting.scaffold import EDITOR_FOLDER, draft_contract
from fivegate.gates.structure.validator import Validator
from fivegate.schemas.errors import SetupError
from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.settings.mcp import ADAPTER
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.store.remote.mcp import McpServer
from fivegate.store.remote.mcp_options import server_options
from fivegate.store.remote.transport import Failure

_SYSTEM = "server"
_START = timedelta(minutes=2)
# Tools are often slow, and one that is cut short may have happened. A caller waits 30 s.
_CALL = "25s"


@dataclass
class Draft:
    files: dict[str, str] = field(default_factory=dict)
    # By tool: its contract's folder, or why it has none.
    guarded: dict[str, str] = field(default_factory=dict)
    hidden: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)


def draft_project(source: str, variables: Sequence[str]) -> Draft:
    """`source` is a URL or a command line. `variables` are the names of those that the server needs."""
    written = _system(source, variables)
    options = server_options(files.with_variables(written))
    with closing(McpServer(options, Path(), _START, talkative=True)) as server:
        tools = server.tools()
    if isinstance(tools, Failure):
        hint = "if it needs a variable, name that with --env"
        raise SetupError(f"the server listed no tools ({tools.cause}); {hint}")
    draft = _contracts(tools)
    if not (draft.guarded or draft.passed):
        raise SetupError(
            f"the server has no tool that can be offered{''.join(f'; {it}' for it in draft.hidden.values())}"
        )
    settings = {
        "systems": {_SYSTEM: {"adapter": ADAPTER, **written, "timeout": _CALL}},
        "mcp": {"pass": {_SYSTEM: draft.passed}},
    }
    systems, passed = (
        yaml.safe_dump({key: it}, sort_keys=False, allow_unicode=True) for key, it in settings.items()
    )
    draft.files[files.SETTINGS_FILE] = (
        f"# yaml-language-server: $schema={EDITOR_FOLDER}/fivegate.json\n\n{systems}\n"
        f"# These pass no gate. The server says that they only read: check that.\n{passed}"
        "  # For this long, the same call to any other tool is a repeat, and is not made again.\n"
        "  # repeat_window: 10m\n"
    )
    return draft


def _system(source: str, variables: Sequence[str]) -> JsonObject:
    if unset := [name for name in variables if name not in environ]:
        raise SetupError(f"--env {unset[0].partition('=')[0]}: give the name of a variable that is set")
    references = {name: f"${{{name}}}" for name in variables}
    if re.match(r"https?://", source):
        if len(references) > 1:
            raise SetupError("with a URL, --env names one variable, which holds the token")
        return {"url": source} | ({"token": references[variables[0]]} if references else {})
    try:
        program, *arguments = shlex.split(source)
    except ValueError:
        raise SetupError("--from-mcp takes a URL, or a whole command in quotes") from None
    if (found := shutil.which(program)) is None:
        raise SetupError(f"there is no program {program}")
    # An MCP client starts us in any folder, and often with a bare PATH.
    command = [str(Path(found).absolute()), *map(_anchored, arguments)]
    return {"command": command} | ({"env": references} if references else {})


def _anchored(word: str) -> str:
    """A bare word, such as a module's name, is left even where a folder has that name."""
    is_path = re.search(r"[./]", word) and len(word) < 256 and Path(word).exists()
    return str(Path(word).absolute()) if is_path else word


def _contracts(tools: Mapping[str, JsonObject]) -> Draft:
    draft, ids = Draft(), set()
    for name, tool in tools.items():
        if tool.get("annotations", {}).get("readOnlyHint") is True and "${" not in name:
            draft.passed.append(name)
            continue
        id = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:90] or "tool"
        while id in ids:
            id += "-2"
        try:
            Validator(tool["inputSchema"])
            schema = as_meant({"properties": {}} | tool["inputSchema"])
            made_notes(schema)
            terms = {"description": tool.get("description") or name, "effect": {"system": _SYSTEM}}
            draft.files |= draft_contract(id, "1.0.0", "unassigned", schema, tool=name, more=terms).files
        except SetupError as error:
            draft.hidden[name] = f"its schema does not load: {error}"
        else:
            ids.add(id)
            draft.guarded[name] = f"contracts/{id}/1.0.0"
    return draft
