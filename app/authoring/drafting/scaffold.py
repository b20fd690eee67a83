"""The files of a new project, and of a new contract."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from fivegate.authoring.drafting.claiming import source_for, take_claims
from fivegate.authoring.drafting.importing import closed, loose_places
from fivegate.authoring.drafting.sample import SOURCE_ID, sample
from fivegate.authoring.endpoints import Endpoints
from fivegate.authoring.testing.cases import CASES_FILE
from fivegate.authoring.unclaimed import unchecked_fields
from fivegate.gates.catalog import Contract
from fivegate.gates.structure.validator import Validator
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.lint import LintTerms
from fivegate.schemas.contracts.policy import ALLOW_EVERYONE, PolicyTerms
from fivegate.schemas.editor import editor_schema
from fivegate.schemas.errors import SetupError
from fivegate.schemas.json_schema.reader import SchemaReader, field_name
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json, JsonObject, pointer

EDITOR_FOLDER = ".schemas"

_STARTER = Path(__file__).with_name("starter")
_RETRIEVED_AT = "2026-01-31T09:00:00Z"
_HEADER = f"# yaml-language-server: $schema=../../../{EDITOR_FOLDER}/contract.json\n"


@dataclass(frozen=True)
class NewContract:
    files: dict[str, str]
    closed: list[str]
    left_open: list[str]
    # Where the first case does not fit the schema yet.
    misfits: list[str]
    # The fields that no source need bear out.
    unchecked: list[str]


def starter_files() -> dict[str, str]:
    paths = sorted(path for path in _STARTER.rglob("*") if path.is_file())
    return {path.relative_to(_STARTER).as_posix(): path.read_text("utf-8") for path in paths}


@cache
def editor_files() -> Mapping[str, str]:
    schemas = {
        "fivegate": editor_schema(Settings),
        "contract": editor_schema(ContractTerms),
        "policy": editor_schema(PolicyTerms, implied=("name",)),
        "endpoints": editor_schema(Endpoints),
        "lint": editor_schema(LintTerms),
    }
    return {f"{EDITOR_FOLDER}/{name}.json": _indented(schema) for name, schema in schemas.items()}


def draft_contract(
    id: str,
    version: str,
    owner: str,
    given: Json,
    locales: Sequence[str] = (),
    *,
    tool: str | None = None,
    more: Mapping[str, Json] = {},
) -> NewContract:
    """`more` are other keys of the contract."""
    schema, closings = closed(given)
    claims = take_claims(schema)
    reader, loose = SchemaReader(schema), loose_places(schema)
    structure: JsonObject = {"schema": "schema.json"} | ({"tools": [tool]} if tool else {})
    if loose:
        structure["intended"] = ["#" + pointer(place) for place in loose]
    terms: JsonObject = {"id": id, "version": version, "owner": owner, "structure": structure}
    terms |= {"locales": [*locales]} if locales else {}
    terms |= {"claims": claims} if claims else {}
    terms |= {"policy": ALLOW_EVERYONE, **more}
    # Nothing is written that would not load.
    contract = Contract(terms | {"structure": structure | {"schema": schema}}, {})

    # Hostile cases reach only the fields that the first case has.
    validator = Validator(schema)
    samples = [sample(reader, schema, full) for full in (True, False)]
    payload = min(samples, key=lambda each: len(validator.violations(each)))
    text = source_for(contract, payload)
    submission: JsonObject = {"tenant": "north", "actor": "agent-1", "intent": "example-1"}
    submission["output"] = payload if isinstance(payload, dict) else json.dumps(payload)
    if claims:
        kind = next((each["sources"][0] for each in claims.values() if "sources" in each), "note")
        submission["sources"] = [
            {"id": SOURCE_ID, "class": kind, "retrieved_at": _RETRIEVED_AT, "text": text}
        ]
    case = {"name": "a good one", "outcome": "accepted", "submission": submission}
    folder = f"contracts/{id}/{version}"
    return NewContract(
        {
            f"{folder}/contract.yaml": _HEADER
            + yaml.safe_dump(terms, sort_keys=False, allow_unicode=True, default_flow_style=None),
            f"{folder}/schema.json": _indented(schema),
            f"{folder}/{CASES_FILE}": json.dumps(case, ensure_ascii=False) + "\n",
        },
        [field_name(place) for place in closings],
        [field_name(place) for place in loose],
        [reason.path or "/" for reason in validator.violations(payload)],
        unchecked_fields(contract),
    )


def write_files(root: Path, files: Mapping[str, str], *, replace: bool = False) -> None:
    """Unless `replace` is set, nothing is written if any of the files exists."""
    try:
        for name in () if replace else files:
            if (root / name).exists():
                raise SetupError(f"{root / name} already exists, so nothing was written")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise SetupError(f"{error.filename}: {error.strerror}") from None


def _indented(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
