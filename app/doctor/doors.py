"""The ways in for applications and agents."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from fivegate.api.provider import fetch_keys
from fivegate.authoring.drafting.importing import closed
from fivegate.doctor.findings import Diagnosis, or_else, some
from fivegate.gates.catalog import Contract
from fivegate.gates.structure.validator import Validator
from fivegate.schemas.contracts.diff import diff_schemas
from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.store.files import Definitions
from fivegate.store.remote.transport import Failure


def api(settings: Settings) -> Iterator[Diagnosis]:
    """Not the tokens, which only the `api` role is given, and which it checks as it starts."""
    terms, bound = settings.api, settings.raw.tenants
    if terms.oidc:
        yield Diagnosis("ok", f"{terms.oidc.issuer} has {len(fetch_keys(terms.oidc).keys)} signing keys")
    problems = [
        Diagnosis("warning", f"{name} has {some(barred)}, which `raw` does not take", "add to raw.tenants")
        for name, client in terms.clients.items()
        if bound and client.tenants != "all" and (barred := {*client.tenants} - {*bound})
    ]
    if not (terms.clients or terms.oidc):
        problems.append(Diagnosis("warning", "one printed token speaks for every tenant", "list api.clients"))
    yield from or_else(problems, f"clients: {some(terms.clients) or 'by the provider alone'}")


def mcp_tools(root: Path, settings: Settings, definitions: Definitions, system: str) -> Iterator[Diagnosis]:
    """Whether the server's tools are still those that the project was written for. None is called."""
    with closing(files.mcp_servers(root, settings, talkative=True)) as servers:
        tools = servers(system).tools()
    if isinstance(tools, Failure):
        yield Diagnosis("failed", f"it lists no tools: {tools.cause}", f"correct systems.{system}")
        return
    options, catalog = settings.systems[system].options, definitions.catalog()
    read = [*settings.mcp.passed.get(system, ()), *filter(None, [(options.get("ask") or {}).get("tool")])]
    read += [it.mcp.tool for it in settings.tables.values() if it.mcp and it.mcp.system == system]
    contracts = [
        it
        for it in definitions.contracts
        if it.terms.effect.system == system and not catalog.is_retired(it.terms.name)
    ]
    guarded = {name for each in contracts for name in each.terms.structure.tools}
    problems = []
    for name in dict.fromkeys(read):
        if name not in tools:
            problems.append(Diagnosis("failed", f"it has no tool {name}", "correct fivegate.yaml"))
        elif name in guarded or tools[name].get("annotations", {}).get("readOnlyHint") is False:
            problems.append(
                Diagnosis(
                    "warning", f"{name} is listed as read-only, but may write", "leave it to a contract"
                )
            )
    for contract in contracts:
        terms = contract.terms
        names = [options["tool"]] if options.get("tool") else terms.structure.tools
        if not names:
            problems.append(Diagnosis("failed", f"{terms.name} names no tool", "set structure.tools"))
        for name in names:
            problems += _misfits(contract, name, tools.get(name), options.get("add") or {})
    yield from or_else(problems, f"its {len(tools)} tools fit what the project says of them")


def _misfits(
    contract: Contract, name: str, tool: JsonObject | None, added: JsonObject
) -> Iterator[Diagnosis]:
    remedy = f"retire {contract.terms.name} for a version that fits"
    if tool is None:
        yield Diagnosis("failed", f"it has no tool {name}, which {contract.terms.name} guards", remedy)
        return
    schema = tool["inputSchema"]
    Validator(schema)
    sent, taken = contract.semantics.command.shape.fields, SchemaReader(as_meant(schema)).shape().fields
    problems = [f"it needs {each}" for each in schema.get("required", ()) if each not in sent | added]
    # An SDK's server drops such a field without a word, so the effect would not be what was checked.
    is_open = "properties" not in schema or schema.get("additionalProperties", False) is not False
    problems += [f"it has no {each}" for each in sent | added if each not in taken and not is_open]
    if contract.terms.effect.command is None:
        theirs = closed(schema)[0] | {
            "required": [it for it in schema.get("required", ()) if it not in added]
        }
        changes = diff_schemas(contract.terms.structure.json_schema, theirs)
        problems = problems or [f"{it.path}: {it.what}" for it in changes if it.producers == "breaking"]
    else:
        for field in sent.keys() & taken.keys():
            ours, its = sent[field].kinds, taken[field].kinds
            if ours and its and not ours <= its | ({"integer"} if "number" in its else set()):
                problems.append(f"{field} must be {' or '.join(sorted(its))}")
    if problems:
        yield Diagnosis("failed", f"{name} no longer fits {contract.terms.name}: {some(problems)}", remedy)
