"""A project's contracts and policies."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.policy.gate import Policy
from fivegate.gates.structure.inputs import check_input
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.evolution import RetirementTerms
from fivegate.schemas.contracts.policy import ALLOW_EVERYONE
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake, at, suggestion, tolerating, validated
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import JsonObject
from fivegate.schemas.yaml_text import Parsed
from fivegate.store.files.settings import SETTINGS_FILE, settings_file
from fivegate.store.files.shared_rules import with_includes
from fivegate.store.files.text import (
    UntrustedFile,
    folders,
    placed,
    placed_in_schema,
    read_schema,
    read_yaml,
    yaml_files,
)

NEW_VERSION = "Mend it in a new version, and retire this one with a retired.yaml in its folder"

_T = TypeVar("_T")
_SCHEMA_PLACE = ("structure", "schema")


@dataclass(frozen=True)
class Definitions:
    contracts: list[Contract]
    policies: list[Policy]
    # Documents, by the contract's name.
    retirements: dict[str, JsonObject] = field(default_factory=dict)

    def catalog(self) -> Catalog:
        catalog = Catalog()
        catalog.contracts.update((contract.terms.name, contract) for contract in self.contracts)
        for policy in self.policies:
            catalog.add_policy(policy.name, policy.revision, policy)
        for name, document in self.retirements.items():
            catalog.retire(name, validated(RetirementTerms, document))
        return catalog


def read_definitions(root: Path, settings: Settings) -> Definitions:
    """What is retired or revised may keep a mistake that 0.1.0 let through, since it can never change."""
    doubts: dict[Path, SetupError] = {}
    policies: dict[tuple[str, int], tuple[Policy, Path, Parsed]] = {}
    for path in yaml_files(root / "policies"):
        policy, parsed = _noting(doubts, path, partial(read_policy, path, settings))
        with placed(path, parsed):
            if twin := policies.get((policy.name, policy.revision)):
                raise Mistake(f"{twin[1]} has the same name and revision", "revision")
        policies[policy.name, policy.revision] = policy, path, parsed
    newest = {name: found for (name, _), found in sorted(policies.items())}

    contracts = []
    for path in contract_files(root / "contracts"):
        contract, parsed = _noting(doubts, path, partial(read_contract, path, settings))
        name = contract.terms.policy
        if name in newest:
            _noting(doubts, path, partial(_check_policy, *newest[name], contract, settings))
        elif name != ALLOW_EVERYONE:
            with placed(path, parsed):
                hint = suggestion(name, [*newest, ALLOW_EVERYONE])
                raise Mistake(f"there is no policies/{name}.yaml{hint}", "policy")
        contracts.append((contract, path, parsed))
    by_name = {contract.terms.name: contract.terms for contract, _, _ in contracts}
    for contract, path, parsed in contracts:
        with placed(path, parsed), at("effect"):
            _check_effect(contract.terms, by_name, settings)
    for topic, terms in settings.inputs.items():
        with placed(*settings_file(root)), at("inputs", topic):
            check_input(terms, by_name)
    definitions = Definitions(
        [contract for contract, _, _ in contracts],
        [policy for policy, _, _ in policies.values()],
        {each.terms.name: found for each, path, _ in contracts if (found := _retirement(path, each.terms))},
    )
    for _, path, _ in newest.values():
        if path in doubts:
            raise SetupError(f"{doubts[path]}\nIf this revision is published, mend it in a new one.")
    for contract, path, _ in contracts:
        if path in doubts and not definitions.catalog().is_retired(contract.terms.name):
            raise SetupError(f"{doubts[path]}\nIs {contract.terms.name} already published? {NEW_VERSION}.")
    return definitions


def _noting(doubts: dict[Path, SetupError], path: Path, read: Callable[[], _T]) -> _T:
    try:
        return read()
    except UntrustedFile as error:
        doubts.setdefault(path, error)
    with tolerating():
        return read()


def _check_policy(policy: Policy, path: Path, parsed: Parsed, contract: Contract, settings: Settings) -> None:
    with placed(path, parsed, f" (for {contract.terms.name})"):
        Policy(policy.document, settings.tables, contract.semantics.command.shape)


def read_policy(path: Path, settings: Settings) -> tuple[Policy, Parsed]:
    parsed = read_yaml(path)
    with placed(path, parsed):
        document = {"name": path.stem, **parsed.value} if isinstance(parsed.value, dict) else parsed.value
        policy = Policy(document, settings.tables)
        if policy.name == ALLOW_EVERYONE:
            raise Mistake(f"{ALLOW_EVERYONE} is built in; choose another name")
    return policy, parsed


def _retirement(contract_path: Path, terms: ContractTerms) -> JsonObject | None:
    for path in yaml_files(contract_path.parent):
        if path.stem.lower() == "retired":
            parsed = read_yaml(path)
            with placed(path, parsed):
                if terms.follows:
                    raise Mistake(f"this would strand the receipts of {terms.follows}; retire that instead")
                return {"revision": validated(RetirementTerms, parsed.value or {}).revision, **parsed.value}
    return None


def _check_effect(terms: ContractTerms, contracts: Mapping[str, ContractTerms], settings: Settings) -> None:
    system, then = terms.effect.system, terms.effect.then
    if system is not None and system not in settings.systems:
        raise Mistake(
            f"{SETTINGS_FILE} declares no system '{system}'{suggestion(system, settings.systems)}", "system"
        )
    if then is not None and then not in contracts:
        raise Mistake(f"there is no contract {then}{suggestion(then, contracts)}", "then")
    if then is not None and contracts[then].follows != terms.id:
        raise Mistake(f"{then} must say 'follows: {terms.id}', or any producer could submit to it", "then")


def read_contract(path: Path, settings: Settings) -> tuple[Contract, Parsed]:
    parsed = read_yaml(path)
    with placed(path, parsed), with_includes(path, parsed, path.parents[3] / "rules") as document:
        structure = document.get("structure") if isinstance(document, dict) else None
        if isinstance(structure, dict) and isinstance(structure.get("schema"), str):
            schema_path = path.parent / structure["schema"]
            if not schema_path.is_file():
                raise Mistake(f"there is no file {schema_path}", *_SCHEMA_PLACE)
            document = {**document, "structure": {**structure, "schema": read_schema(schema_path)}}
            with placed_in_schema(schema_path, _SCHEMA_PLACE):
                contract = Contract(document, settings.tables)
        else:
            contract = Contract(document, settings.tables)
        for key, folder in (("id", path.parents[1].name), ("version", path.parent.name)):
            if document[key] != folder:
                raise Mistake(f"is {document[key]}, but the file is in the folder {folder}", key)
    return contract, parsed


def contract_files(folder: Path) -> Iterator[Path]:
    """A contract in the wrong place is an error, since it would otherwise be ignored in silence."""
    for stray in (*yaml_files(folder), *(path for id in folders(folder) for path in yaml_files(id))):
        raise SetupError(f"{stray}: a contract belongs in contracts/<id>/<version>/contract.yaml")
    for version in (version for id in folders(folder) for version in folders(id)):
        paths = [path for path in yaml_files(version) if path.stem.lower() == "contract"]
        if len(paths) != 1:
            raise SetupError(f"{version} must hold one contract.yaml")
        yield paths[0]
