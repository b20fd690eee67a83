"""A project's folder: its settings, contracts and policies. Every mistake is given its file and line."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import orjson

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.policy.gate import Policy
from fivegate.gates.structure import strict_json
from fivegate.gates.structure.inputs import check_input
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.evolution import RetirementTerms
from fivegate.schemas.contracts.policy import ALLOW_EVERYONE
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake, Untrusted, at, suggestion, tolerating, validated
from fivegate.schemas.settings.console import OidcSettings
from fivegate.schemas.settings.kafka_client import with_environment
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json, JsonObject
from fivegate.schemas.yaml_text import Parsed, YamlError, parse_yaml
from fivegate.store.tables.reference import Tables

SETTINGS_FILE = "fivegate.yaml"
STATE_FOLDER = ".fivegate"

NEW_VERSION = "Mend it in a new version, and retire this one with a retired.yaml in its folder"

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_T = TypeVar("_T")
_SCHEMA_PLACE = ("structure", "schema")


class _UntrustedFile(SetupError):
    """An `Untrusted`, with its file and line."""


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


def read_settings(root: Path) -> Settings:
    """A project needs no settings file, but its folder must exist."""
    if not root.is_dir():
        raise SetupError(f"{root} is not a folder")
    path, parsed = _settings_file(root)
    with placed(path, parsed):
        document = parsed.value or {}
        if isinstance(document, dict):
            # Only the reconciler needs the secrets of systems of record, and only the console its own.
            console = document.get("console")
            sign_in = console.pop("oidc", None) if isinstance(console, dict) else None
            document = _with_variables({**document, "systems": {}}) | {"systems": document.get("systems", {})}
            if sign_in is not None:
                document["console"]["oidc"] = sign_in
        settings = validated(Settings, document)
    kafka = settings.kafka.model_copy(
        update={
            "servers": os.environ.get("FIVEGATE_KAFKA") or settings.kafka.servers,
            "instance": os.environ.get("FIVEGATE_INSTANCE") or settings.kafka.instance,
            "client": with_environment(settings.kafka.client, os.environ),
        }
    )
    database = os.environ.get("FIVEGATE_DATABASE") or settings.database
    return settings.model_copy(update={"kafka": kafka, "database": database})


@contextmanager
def system_options(root: Path, settings: Settings, name: str) -> Iterator[JsonObject]:
    """An adapter's options with their variables filled in. Its mistakes get their file and line."""
    with placed(*_settings_file(root)), at("systems", name):
        yield _with_variables(settings.systems[name].options)


def oidc_settings(root: Path, settings: Settings) -> OidcSettings | None:
    with placed(*_settings_file(root)), at("console", "oidc"):
        written = settings.console.oidc
        return None if written is None else validated(OidcSettings, _with_variables(written))


def system_option(root: Path, settings: Settings, name: str, option: str) -> str:
    """One option alone, for a command that has none of the system's secrets."""
    with placed(*_settings_file(root)), at("systems", name):
        value = settings.systems[name].options.get(option)
        if not isinstance(value, str):
            raise Mistake("must be given, as text", option)
        return str(_with_variables({option: value})[option])


def read_definitions(root: Path, settings: Settings) -> Definitions:
    """What is retired or revised may keep a mistake that 0.1.0 let through, since it can never change."""
    doubts: dict[Path, SetupError] = {}
    policies: dict[tuple[str, int], tuple[Policy, Path, Parsed]] = {}
    for path in _yaml_files(root / "policies"):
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
        with placed(*_settings_file(root)), at("inputs", topic):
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
    except _UntrustedFile as error:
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
    for path in _yaml_files(contract_path.parent):
        if path.stem.lower() == "retired":
            parsed = read_yaml(path)
            with placed(path, parsed):
                if terms.follows:
                    raise Mistake(f"this would strand the receipts of {terms.follows}; retire that instead")
                return {"revision": validated(RetirementTerms, parsed.value or {}).revision, **parsed.value}
    return None


def state_folder(root: Path) -> Path:
    """Where a project keeps what it makes for itself, out of sight of version control."""
    folder = root / state_path()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SetupError(f"{folder} must be writable: {error.strerror}; or set FIVEGATE_STATE") from None
    return folder


def database_url(settings: Settings) -> str:
    return settings.database or f"sqlite:///{quote(state_path())}/fivegate.db"


def state_path() -> str:
    """From the project's folder, unless it is absolute."""
    return os.environ.get("FIVEGATE_STATE") or STATE_FOLDER


def open_tables(root: Path, settings: Settings) -> Tables:
    return Tables(settings.tables, root, database_url(settings), settings.objects)


def read_schema(path: Path) -> Json:
    text = read_text(path)
    try:
        schema = orjson.loads(text)
        # Only to refuse what has two readings, since its fractions are not floats.
        strict_json.parse(text)
    except orjson.JSONDecodeError as error:
        raise SetupError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except strict_json.Flaw as error:
        line = re.search(r"at line (\d+)", error.message)
        raise SetupError(f"{path}:{line[1] if line else 1}: {error.message}") from None
    return schema


@contextmanager
def placed_in_schema(path: Path, prefix: tuple[str, ...]) -> Iterator[None]:
    """Report the mistakes that lie under `prefix` against the schema's own file."""
    try:
        yield
    except Mistake as mistake:
        if mistake.place[: len(prefix)] != prefix:
            raise
        mistake.place = mistake.place[len(prefix) :]
        try:
            # JSON is YAML, apart from tabs, and only the YAML parser knows lines.
            lines = parse_yaml(read_text(path).replace("\t", " "))
        except YamlError:
            lines = Parsed(None, {})
        with placed(path, lines):
            raise


def _settings_file(root: Path) -> tuple[Path, Parsed]:
    paths = [path for path in _yaml_files(root) if path.stem.lower() == "fivegate"]
    if len(paths) > 1:
        raise SetupError(f"{paths[0]} and {paths[1]} both hold settings; keep one")
    return (paths[0], read_yaml(paths[0])) if paths else (root / SETTINGS_FILE, Parsed(None, {}))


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
    document = parsed.value
    structure = document.get("structure") if isinstance(document, dict) else None
    with placed(path, parsed):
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
    for stray in (*_yaml_files(folder), *(path for id in _folders(folder) for path in _yaml_files(id))):
        raise SetupError(f"{stray}: a contract belongs in contracts/<id>/<version>/contract.yaml")
    for version in (version for id in _folders(folder) for version in _folders(id)):
        paths = [path for path in _yaml_files(version) if path.stem.lower() == "contract"]
        if len(paths) != 1:
            raise SetupError(f"{version} must hold one contract.yaml")
        yield paths[0]


def _folders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _yaml_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in (".yaml", ".yml")]


def _visible(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def read_yaml(path: Path) -> Parsed:
    try:
        return parse_yaml(read_text(path))
    except YamlError as error:
        raise SetupError(f"{path}:{error.line}: {error}") from None


@contextmanager
def placed(path: Path, parsed: Parsed, note: str = "") -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        error = _UntrustedFile if isinstance(mistake, Untrusted) else SetupError
        raise error(f"{path}:{parsed.line(mistake.place)}: {mistake}{note}") from None


def _with_variables(value: Json) -> Json:
    """Variables are filled in after parsing, so that a password's characters can never be read as YAML."""
    if isinstance(value, dict):
        filled = {}
        for key, item in value.items():
            with at(key):
                filled[key] = _with_variables(item)
        return filled
    if isinstance(value, list):
        return [_with_variables(item) for item in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    # As in a shell, the default also stands in for an empty value.
    value = os.environ.get(name) if default is None else os.environ.get(name) or default
    if value is None:
        raise Mistake(f"the environment variable {name} is not set")
    return value
