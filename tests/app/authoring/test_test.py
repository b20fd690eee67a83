import json
import re
from xml.etree import ElementTree

import pytest

from fivegate.gates.evidence.gate import _Examination
from fivegate.gates.structure.validator import Validator

from support import ROOT
from support.maintenance import EXAMPLE
from support.projects import STRING, closed, submission, write_project

CASES = "contracts/ticket/1.0.0/cases.jsonl"
KINDS = {
    "own cases", "cut-off", "refusals", "duplicate keys", "depth", "size", "bad Unicode",
    "unknown keys", "wrong types", "precision", "zones", "evidence", "injection", "adapters",
    "optional fields", "wrong values",
}  # fmt: skip


def case(name="good", output=None, **more):
    return json.dumps(
        {"name": name, "outcome": "accepted", "submission": submission(output or {"title": "a"}), **more}
    )


def kinds(path, failed=False):
    cases = ElementTree.parse(path).findall(".//testcase[failure]" if failed else ".//testcase")
    return {each.get("classname").rpartition(".")[2] for each in cases}


@pytest.mark.parametrize(
    "example", sorted({path.parents[3] for path in ROOT.glob("examples/*/contracts/*/*/cases.jsonl")})
)
def test_an_example_passes_its_cases(fivegate, example):
    ran = fivegate(f"contract test --project {example}")
    assert ran.code == 0, ran.out + ran.err
    if example.name == "invoices":
        counts = dict(re.findall(r"ok +(amounts|wrong values|lists) +(\d+)", ran.out))
        assert counts == {"amounts": "12", "wrong values": "28", "lists": "2"}


def test_derives_every_kind_and_notices_a_gate_that_fails(fivegate, tmp_path, monkeypatch):
    monkeypatch.setattr(Validator, "violations", lambda *_: [])
    monkeypatch.setattr(_Examination, "run", lambda *_: None)
    assert fivegate(f"contract test --project {EXAMPLE} --junit reports/out.xml").code == 1
    report = tmp_path / "reports/out.xml"
    assert kinds(report) == KINDS
    assert kinds(report, failed=True) >= {
        "unknown keys",
        "wrong types",
        "zones",
        "size",
        "precision",
        "evidence",
    }


@pytest.mark.parametrize(
    ("rule", "failures"),
    [
        ("size(value.note) < 99", ["left out at /note", "null at /note"]),
        ("!has(value.note) || size(value.note) < 99", []),
        ("!has(value.note) || value.note == null || size(value.note) < 99", []),
    ],
)
def test_finds_a_rule_that_forgets_that_a_field_is_optional(fivegate, tmp_path, rule, failures):
    schema, cases = closed(note={"type": ["string", "null"]}), {CASES: case(output={"note": "a"})}
    write_project(tmp_path, schema, rules={"short": {"require": rule}}, files=cases)
    fivegate("contract test --junit out.xml")
    failed = ElementTree.parse(tmp_path / "out.xml").findall(".//testcase[failure]")
    assert [each.get("name") for each in failed] == failures


def test_finds_a_time_that_may_lose_its_zone(fivegate, tmp_path):
    write_project(tmp_path, closed(due=STRING), files={CASES: case(output={"due": "2027-01-01T09:00:00Z"})})
    ran = fivegate("contract test --junit out.xml")
    assert (ran.code, kinds(tmp_path / "out.xml", failed=True)) == (1, {"zones"})
    assert "no zone at /due" in ran.out


@pytest.mark.parametrize(
    ("expectation", "complaint"),
    [
        ({"outcome": "review"}, "expected review, but got accepted"),
        ({"reason": "late"}, "expected accepted (late)"),
        ({"command": {"title": "b"}}, 'but got {"title":"a"}'),
        ({"now": "2031-01-01T00:00:00Z"}, "but got rejected_semantics (late"),
    ],
)
def test_reports_a_case_that_fails_as_text(fivegate, tmp_path, expectation, complaint):
    rules = {"late": {"require": 'now == timestamp("2026-01-01T00:00:00Z")'}}
    bad = case("<\x1b[2J>", **expectation)
    write_project(tmp_path, rules=rules, files={CASES: f"\ufeff{case()}\r\n\r\n{bad}\r\n"})
    ran = fivegate("contract test --junit out.xml")
    [failure] = ElementTree.parse(tmp_path / "out.xml").findall(".//failure")
    assert (ran.code, complaint in failure.get("message")) == (1, True)
    assert complaint in ran.out
    assert "\x1b" not in ran.out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs cases"),
        (f"{case()}\n{case()}", "cases.jsonl:2: an earlier case"),
        (case(reasn="x"), "did you mean 'reason'"),
        (case().replace("1.0.0", "0.9.0"), "names another contract"),
        ("{", "cases.jsonl:1: not valid JSON"),
    ],
)
def test_a_bad_file_of_cases_names_its_cause(fivegate, tmp_path, text, cause):
    write_project(tmp_path, files={CASES: text})
    code, _, err = fivegate("contract test")
    assert (code, cause in err) == (2, True)
