"""A contract as a tool's definition, in each provider's form."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase

from fivegate.schemas.contracts.compile import PROFILES, compile_schema
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.diff.versions import version_numbers
from fivegate.schemas.errors import SetupError
from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.values import Json, JsonObject

# Each is given the name and description, and the schema. The key begins with its profile's name.
_FORMS: dict[str, Callable[[JsonObject, Json], JsonObject]] = {
    "openai-chat": lambda it, schema: {
        "type": "function",
        "function": {**it, "parameters": schema, "strict": True},
    },
    "openai-responses": lambda it, schema: {"type": "function", **it, "parameters": schema, "strict": True},
    "anthropic": lambda it, schema: {**it, "input_schema": schema, "strict": True},
    "gemini": lambda it, schema: {**it, "parametersJsonSchema": schema},
    "bedrock": lambda it, schema: {"toolSpec": {**it, "inputSchema": {"json": schema}}},
}


def by_tool(
    contracts: Iterable[ContractTerms], only: Collection[str] | None = None, release: str | None = None
) -> dict[str, ContractTerms]:
    """For each tool, the highest version that would take that release's records."""
    chosen: dict[str, ContractTerms] = {}
    for terms in sorted(contracts, key=lambda each: version_numbers(each.version)):
        is_wanted = only is None or terms.id in only or terms.name in only
        if is_wanted and any(fnmatchcase(release or "", each) for each in terms.releases or ["*"]):
            for tool in terms.structure.tools:
                if (other := chosen.get(tool, terms)).id != terms.id:
                    raise SetupError(f"{other.id} and {terms.id} both take {tool}; name one in `contracts`")
                chosen[tool] = terms
    return chosen


def definition(tool: str, terms: ContractTerms, provider: str | None) -> JsonObject:
    """With no provider, the schema is the contract's own."""
    about, schema = (
        {"name": tool, "description": terms.description or tool},
        as_meant(terms.structure.json_schema),
    )
    if provider is None:
        return {**about, "parameters": schema}
    if provider not in _FORMS:
        raise SetupError(f"there is no provider '{provider}'{suggestion(provider, _FORMS)}")
    profile = PROFILES[provider.partition("-")[0]]
    try:
        return _FORMS[provider](about, compile_schema(schema, profile, for_tool=True).schema)
    except Mistake as mistake:
        raise SetupError(f"{terms.name} does not compile for {profile.name}: {mistake}") from None
