"""A contract's folder, and the files beside `contract.yaml`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from fivegate.gates.catalog import Contract
from fivegate.gates.structure import strict_json
from fivegate.gates.structure.validator import Validator
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.diff import version_numbers
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake, Place, at, suggestion, tolerating, validated
from fivegate.schemas.values import Json, Model
from fivegate.schemas.yaml_text import YamlError, parse_yaml
from fivegate.store import files

M = TypeVar("M", bound=Model)

_SCHEMA = ("structure", "schema")
_LINE_BOUNDS = strict_json.Bounds(depth=150)


@dataclass(frozen=True)
class Folder:
    """Nothing is read until it is asked for, so one broken contract does not stop work on another."""

    root: Path
    file: Path

    @property
    def name(self) -> str:
        return f"{self.file.parents[1].name}@{self.file.parent.name}"

    @property
    def is_retired(self) -> bool:
        return any(path.stem.lower() == "retired" for path in self.file.parent.iterdir())

    def beside(self, name: str) -> Path:
        return self.file.with_name(name)

    def load(self) -> Contract:
        """Even if it cannot be trusted, so that it can be compared with the version that mends it."""
        with tolerating():
            return self.load_strictly()

    def load_strictly(self) -> Contract:
        return files.read_contract(self.file, files.read_settings(self.root))[0]

    def terms(self) -> ContractTerms:
        """As written, even if the contract would not load. The schema may still be its file's name."""
        return read_model(self.file, ContractTerms)

    def schema(self) -> Json:
        schema = self.terms().structure.json_schema
        if isinstance(schema, str):
            return read_valid_schema(self.beside(schema))
        with files.placed(self.file, files.read_yaml(self.file)), at(*_SCHEMA):
            Validator(schema)
        return schema

    def locate(self, places: list[Place]) -> list[tuple[Path, int]]:
        """The file and line of each place in the contract's document."""
        own, schema = files.read_yaml(self.file), self.terms().structure.json_schema
        if not isinstance(schema, str):
            return [(self.file, own.line(place)) for place in places]
        inner = schema_lines(self.beside(schema), places)
        return [
            (self.beside(schema), line) if place[:2] == _SCHEMA else (self.file, own.line(place))
            for place, line in zip(places, inner, strict=True)
        ]


def find_folders(root: Path, names: list[str] | None = None) -> list[Folder]:
    """The named contracts, or else all. An id alone means its highest version."""
    known = {(folder := Folder(root, file)).name: folder for file in files.contract_files(root / "contracts")}
    if not known:
        raise SetupError(
            f"{root.resolve()} has no contracts; start with `fivegate init` or `fivegate contract new`"
        )
    return [_named(name, known) for name in names] if names else list(known.values())


def _named(name: str, known: dict[str, Folder]) -> Folder:
    if name in known:
        return known[name]
    if versions := [folder for full, folder in known.items() if full.startswith(name + "@")]:
        return max(versions, key=lambda folder: version_numbers(folder.terms().version))
    raise SetupError(f"there is no contract {name}{suggestion(name, known)}")


def names_a_file(name: str) -> bool:
    return name.lower().endswith(".json")


def read_valid_schema(path: Path) -> Json:
    schema = files.read_schema(path)
    with files.placed_in_schema(path, ()):
        Validator(schema)
    return schema


def schema_lines(path: Path, places: list[Place]) -> list[int]:
    with suppress(YamlError):
        parsed = parse_yaml(files.read_text(path).replace("\t", " "))
        return [parsed.line(place[len(_SCHEMA) :]) for place in places]
    return [1] * len(places)


def read_model(path: Path, model: type[M]) -> M:
    parsed = files.read_yaml(path)
    with files.placed(path, parsed):
        return validated(model, parsed.value or {})


def read_models(path: Path, model: type[M]) -> Iterator[tuple[int, M]]:
    """Each line of a file of JSON Lines, with its number."""
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        if text := line.removeprefix("\ufeff").strip():
            try:
                value = strict_json.parse(text)
                yield number, validated(model, strict_json.checked(value, _LINE_BOUNDS))
            except strict_json.Flaw as flaw:
                hint = "each line is one JSON object, and an output that is bad JSON goes in a string"
                raise SetupError(f"{path}:{number}: {flaw.message} ({hint})") from None
            except Mistake as mistake:
                raise SetupError(f"{path}:{number}: {mistake}") from None
