"""A contract's passport: the version of everything that judges by it, and whom it serves."""

import re

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for

from fivegate.gates.catalog import Contract
from fivegate.gates.structure.validator import Validator
from fivegate.gates.versions import Versions
from fivegate.schemas.contracts.compile import PROFILES, Profile, compile_schema
from fivegate.schemas.contracts.diff import version_numbers
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.values import Json, JsonObject, digest_json, format_time
from fivegate.store.files import Definitions

_NAME = re.compile(r"(?<![\w.])\w+")


def passport(definitions: Definitions, name: str) -> JsonObject:
    """Its digests are the ones in an outcome's trail."""
    catalog = definitions.catalog()
    contract = catalog.contract(name)
    terms, structure = contract.terms, contract.terms.structure
    schema, policy = structure.json_schema, catalog.policy(terms.policy)
    validator = dict(Validator(schema).settings)
    meta_schema = validator_for(schema, default=Draft202012Validator).META_SCHEMA
    retirement = catalog.retirements.get(name)
    return {
        "contract": name,
        "digest": contract.digest,
        "owner": terms.owner,
        "risk": terms.risk,
        "effective_at": terms.effective_at and format_time(terms.effective_at),
        "retired_at": retirement and retirement.at and format_time(retirement.at),
        "dialect": validator.pop("dialect"),
        "vocabularies": list(meta_schema.get("$vocabulary", ())),
        "schema_digest": digest_json(schema),
        "validator": validator | {"repairs": structure.repairs, "limits": structure.limits.model_dump()},
        "rules": _rules(contract),
        "policy": {"name": policy.name, "revision": policy.revision, "digest": digest_json(policy.document)},
        "providers": {
            provider: _provider(schema, profile, bool(terms.structure.tools))
            for provider, profile in PROFILES.items()
        },
        "releases": terms.releases,
        "consumers": _consumers(contract, definitions),
    }


def _rules(contract: Contract) -> dict[str, str]:
    """A rule has no number of its own, so its digest shows whether two versions share it."""
    groups = {"": contract.document} | {
        f"{name}.": each for name, each in contract.document.get("each", {}).items()
    }
    return {
        prefix + name: digest_json(_with_names(rule, contract.document.get("let", {}) | group.get("let", {})))
        for prefix, group in groups.items()
        for name, rule in group.get("rules", {}).items()
    }


def _with_names(rule: JsonObject, lets: JsonObject) -> JsonObject:
    """The named expressions that a rule uses are part of what it says."""
    used: JsonObject = {}
    texts = [*rule.values()]
    while texts:
        for name in (lets.keys() - used.keys()).intersection(_NAME.findall(str(texts.pop()))):
            used[name] = lets[name]
            texts.append(lets[name])
    return rule | {"let": used} if used else rule


def _provider(schema: Json, profile: Profile, for_tool: bool) -> JsonObject:
    try:
        left = len(compile_schema(schema, profile, for_tool=for_tool).enforced_by_gate)
    except Mistake as mistake:
        return {"as_of": profile.as_of, "error": str(mistake)}
    return {"as_of": profile.as_of, "enforced_by_gate": left}


def _consumers(contract: Contract, definitions: Definitions) -> JsonObject:
    terms = contract.terms
    versions = Versions(each.terms for each in definitions.contracts if each.terms.id == terms.id)
    major = version_numbers(terms.version)[0]
    adapted = [version for version in versions.terms if versions.route(terms.version, version.__eq__)]
    return {"range": f">={major},<{major + 1}", "through_adapters": adapted}
