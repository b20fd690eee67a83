import json
import re
import subprocess
import sys
from datetime import timedelta

import pytest
from jsonschema import Draft202012Validator

from fivegate import Project
from fivegate.authoring.drafting.scaffold import draft_contract, editor_files, write_files
from fivegate.schemas.yaml_text import parse_yaml
from fivegate.store import files

from support import ROOT
from support.projects import STRING, claim_of, closed, codes, judge
from support.recorded import RECORDED, needs_recorded

OPEN = {"type": "object", "properties": {"a": STRING}}


def test_the_tutorial_does_what_it_says(fivegate, tmp_path):
    tutorial = (ROOT / "docs/tutorial.md").read_text().split("\n## ")[1]
    for name, text in re.findall(r"as `([\w.]+)`[^\n]*\n\n```\w+\n(.*?)```", tutorial, re.DOTALL):
        (tmp_path / name).write_text(text)
    sessions = "".join(re.findall(r"```console\n(.*?)```", tutorial, re.DOTALL))
    steps = [step.partition("\n") for step in sessions.split("$ fivegate ")[1:]]
    for command, _, shown in steps:
        printed = fivegate(command).out.splitlines()
        assert [line for line in shown.splitlines() if line != "…" and line not in printed] == []
    assert "1 accepted, 1 rejected_evidence" in sessions
    assert re.search(r"ok +wrong values", fivegate("contract test").out)


def test_a_new_project_works_and_is_never_overwritten(fivegate, tmp_path):
    assert fivegate("init shop").code == 0
    assert files.read_settings(tmp_path / "shop").retention == timedelta(days=90)
    assert "1 accepted, 1 rejected_semantics" in fivegate("--project shop check shop/submissions.jsonl").out
    for command in ("lint", "test", "compile ticket --provider gemini"):
        assert fivegate(f"--project shop contract {command}").code == 0
    (tmp_path / "shop/fivegate.yaml").write_text("# mine")
    assert "already exists" in fivegate("init shop").err
    assert (tmp_path / "shop/fivegate.yaml").read_text() == "# mine"


@pytest.mark.parametrize(
    ("schema", "good"),
    [
        (OPEN, {"a": "x"}),
        ({"properties": {"a": STRING}}, {"a": "x"}),
        ({"allOf": [OPEN, {"properties": {"b": STRING}}]}, {"a": "x", "b": "y"}),
        ({"anyOf": [OPEN, {"type": "object", "properties": {"b": STRING}}]}, {"b": "y"}),
        ({"$ref": "#/$defs/a", "$defs": {"a": OPEN}}, {"a": "x"}),
        (closed(tags={"type": "object", "additionalProperties": STRING}), {"tags": {"any": "x"}}),
    ],
)
def test_closing_shuts_out_unknown_keys_and_no_others(fivegate, tmp_path, schema, good):
    (tmp_path / "in.json").write_text(json.dumps(schema), encoding="utf-8-sig")
    assert fivegate("contract new ticket --from in.json").code == 0
    project = Project.load(tmp_path)
    assert judge(project, good).outcome == "accepted"
    assert codes(judge(project, good | {"approved": True})) == ["schema_violation"]


def test_a_length_may_be_written_with_a_decimal_point():
    assert draft_contract("a", "1.0.0", "us", closed(a=STRING | {"maxLength": 3.0})).misfits == []


def test_finds_the_claims(fivegate, tmp_path):
    line = closed(sku=claim_of(STRING) | {"required": ["evidence_refs"]}) | {"required": ["sku"]}
    schema = closed(lines={"type": "array", "items": line}) | {"required": ["lines"]}
    (tmp_path / "in.json").write_text(json.dumps(schema))
    fivegate("contract new order --from in.json")
    assert "lines[*].sku" in (tmp_path / "contracts/order/1.0.0/contract.yaml").read_text()
    assert re.search(r"ok +evidence", fivegate("contract test").out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a --from models.py", "name the model too"),
        ("a --from models.py:Tiket", "did you mean 'Ticket'"),
        ("a --from models.py:Plain", "has no JSON Schema"),
        ("a --from absent.py:Ticket", "no file absent.py"),
        ("a --from absent.json", "No such file"),
        ("../a --from models.py:Ticket", "must be a name"),
        ("a@1 --from models:Ticket", "must be a version"),
    ],
)
def test_a_bad_start_names_its_cause_and_writes_nothing(fivegate, tmp_path, arguments, cause):
    (tmp_path / "models.py").write_text(
        "import pydantic\nclass Ticket(pydantic.BaseModel): a: int\nclass Plain: ..."
    )
    code, _, err = fivegate(f"contract new {arguments}")
    assert (code, cause in err, (tmp_path / "contracts").exists()) == (2, True, False)


@needs_recorded
def test_every_recorded_schema_starts_a_contract_with_a_good_case(tmp_path):
    schemas = {json.dumps(each["schema"]): each["schema"] for each in RECORDED if each["schema"] is not None}
    for number, schema in enumerate(schemas.values()):
        write_files(tmp_path, draft_contract(f"c{number}", "1.0.0", "support", schema).files)
    project = Project.load(tmp_path)
    for number in range(len(schemas)):
        case = json.loads((tmp_path / f"contracts/c{number}/1.0.0/cases.jsonl").read_text())
        assert project.check(case["submission"] | {"contract": f"c{number}@1.0.0"}).reasons == []


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("fivegate", "fivegate.yaml"), ("contract", "contract.yaml"), ("policy", "policies/*.yaml")],
)
def test_an_editor_accepts_our_files_and_flags_a_misspelt_key(name, pattern):
    checker = Draft202012Validator(json.loads(editor_files()[f".schemas/{name}.json"]))
    paths = [path for folder in ("examples", "app/authoring") for path in (ROOT / folder).rglob(pattern)]
    assert len(paths) >= 2
    for path in paths:
        document = parse_yaml(path.read_text()).value
        checker.validate(document)
        assert not checker.is_valid(document | {"tabels": {}})


def test_start_up_loads_none_of_this():
    script = "import sys, fivegate.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "fivegate.cli.contract" in loaded
    assert re.findall(r"fivegate\.(?:authoring|schemas\.compile)", loaded) == []
