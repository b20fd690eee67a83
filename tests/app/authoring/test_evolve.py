import json
import re
from datetime import timedelta

import pytest

from fivegate import Project
from fivegate.gates.versions import Versions
from fivegate.store import files

from support import ROOT
from support.maintenance import EXAMPLE, drafted
from support.projects import (
    NOW,
    STRING,
    claim_of,
    closed,
    source,
    submission,
    supported,
    write_files,
    write_project,
)

RENAME = {"from": {"set": {"name": "payload.title"}, "drop": ["title"]}}
BACK = {"to": {"set": {"title": "payload.name"}, "drop": ["name"]}}


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def case_file(version, output, **envelope):
    given = submission(output, **envelope) | {"contract": f"ticket@{version}"}
    case = {"name": "good", "outcome": "accepted", "submission": given}
    return {f"contracts/ticket/{version}/cases.jsonl": lines(case)}


def test_a_backtest_shows_what_a_contract_would_change_at_each_records_own_time(fivegate, tmp_path):
    schema = closed(title=claim_of(STRING))
    write_project(tmp_path, schema, claims={"title": {"max_age": "1h"}})
    stricter = {"short": {"require": "size(value.title) < 4"}}
    later = {"effective_at": "2099-01-01T00:00:00Z", "rules": stricter}
    write_project(tmp_path, schema, version="1.1.0", claims={"title": {"max_age": "1h"}}, **later)
    years_ago = [source("ok lengthy two", age=timedelta(days=3000))]
    history = [
        submission({"title": supported(title, "note")}, id=title, intent=intent, sources=years_ago)
        for title, intent in (("ok", "a"), ("lengthy", "b"), ("two", "b"))
    ]
    (tmp_path / "old.jsonl").write_text(lines(*history, {"contract": "other@1.0.0"}))
    before = sorted(tmp_path.rglob("*"))

    code, out, _ = fivegate("contract backtest ticket --file old.jsonl --json")
    changes = [
        (it["id"], it["before"]["outcome"], it["after"]["outcome"])
        for it in map(json.loads, out.splitlines())
    ]
    assert changes == [("lengthy", "accepted", "rejected_semantics"), ("two", "rejected_effect", "accepted")]
    out = fivegate("contract backtest ticket --file old.jsonl").out
    assert (code, out.split("\n")[0]) == (1, "2 of 3 outcomes would change (1 more not the candidate's)")
    assert (
        "source_stale"
        in fivegate(f"contract backtest ticket --file old.jsonl --json --at {NOW.isoformat()}").out
    )
    assert "compared with itself" in fivegate("contract backtest ticket@1.0.0 --file old.jsonl").err
    assert sorted(tmp_path.rglob("*")) == before
    write_project(tmp_path, schema, version="1.2.0", claims={"title": {"max_age": "1h"}})
    assert fivegate("contract backtest ticket --file old.jsonl").code == 0


def test_a_backtest_of_a_policy(fivegate, tmp_path):
    policy = {"revision": 1, "allow": {"all": {"when": "true"}}}
    write_project(tmp_path, policy="desk", files={"policies/desk.yaml": policy})
    (tmp_path / "old.jsonl").write_text(lines(*(submission({}, actor=who, intent=who) for who in "ab")))
    assert (
        "no other revision" in fivegate("contract backtest --policy policies/desk.yaml --file old.jsonl").err
    )
    stricter = policy | {"name": "desk", "revision": 2, "deny": {"not_b": {"when": "actor == 'b'"}}}
    write_files(tmp_path, {"policies/next.yaml": stricter, "other.yaml": policy})
    out = fivegate("contract backtest --policy policies/next.yaml --file old.jsonl").out
    assert re.search(r"1 +accepted +rejected_policy +not_b +old.jsonl:0:2", out)
    assert "none of the 2 records" in fivegate("contract backtest --policy other.yaml --file old.jsonl").err


@pytest.mark.parametrize(
    ("adapter", "failure"),
    [
        (RENAME | BACK, None),
        ({"from": {"set": {"name": "payload.title"}}}, "does not fit the schema, at /title"),
        ({"from": {"set": {"name": "payload.titel"}, "drop": ["title"]}}, "did you mean 'title'"),
        (
            {"from": {"set": {"name": "string(int(payload.title))"}, "drop": ["title"]}},
            "fails on the field name",
        ),
        ({"from": {"set": {"name": "'x'"}, "drop": ["title"]}} | BACK, "there and back"),
    ],
)
def test_adapters_are_tried_on_the_cases(fivegate, tmp_path, adapter, failure):
    write_project(tmp_path, files=case_file("1.0.0", {"title": "a"}))
    cases = case_file("2.0.0", {"name": "b"})
    write_project(tmp_path, closed(name=STRING), version="2.0.0", adapters={"1.0.0": adapter}, files=cases)
    code, out, _ = fivegate("contract test ticket")
    assert code == bool(failure)
    assert re.search(failure or r"ok +adapters +2 of 2", out)
    (tmp_path / "contracts/ticket/1.0.0/cases.jsonl").unlink()
    assert "no accepted case to try" in fivegate("contract test ticket").out


@pytest.mark.parametrize(("required", "failure"), [([], None), (["name"], "does not fit the schema")])
def test_an_adapter_renames_a_field_that_may_be_absent(fivegate, tmp_path, required, failure):
    write_project(tmp_path, closed(title=STRING, note=STRING), files=case_file("1.0.0", {"note": "a"}))
    schema, cases = (
        closed(name=STRING, note=STRING) | {"required": required},
        case_file("2.0.0", {"name": "b"}),
    )
    write_project(tmp_path, schema, version="2.0.0", adapters={"1.0.0": RENAME | BACK}, files=cases)
    assert re.search(failure or r"ok +adapters +2 of 2", fivegate("contract test ticket").out)


def test_adapters_chain_by_the_shortest_way(tmp_path):
    write_project(tmp_path)
    write_project(tmp_path, closed(name=STRING), version="2.0.0", adapters={"1.0.0": RENAME | BACK})
    write_project(tmp_path, closed(name=STRING), version="3.0.0", adapters={"2.0.0": {"from": {}}})
    definitions = files.read_definitions(tmp_path, files.read_settings(tmp_path))
    versions = Versions(each.terms for each in definitions.contracts)
    assert [each.name for each in versions.route("1.0.0", "3.0.0".__eq__)] == [
        "1.0.0 → 2.0.0",
        "2.0.0 → 3.0.0",
    ]
    assert len(versions.route("1.0.0", lambda version: version > "2")) == 1
    assert versions.route("3.0.0", "1.0.0".__eq__) is None


def test_the_passport_names_what_an_outcomes_trail_does(fivegate):
    facts = json.loads(fivegate(f"contract show maintenance-triage@1.0.0 --json --project {EXAMPLE}").out)
    structure, _, _, policy, _ = Project.load(EXAMPLE).check(drafted("a")).trail
    assert (facts["digest"], facts["schema_digest"]) == (
        structure["contract_digest"],
        structure["schema_digest"],
    )
    assert (facts["policy"]["digest"], facts["policy"]["revision"]) == (
        policy["policy_digest"],
        policy["revision"],
    )
    assert facts["consumers"] == {"range": ">=1,<2", "through_adapters": ["2.0.0"]}
    assert re.search(
        "producer releases +triage-8", fivegate(f"contract show maintenance-triage --project {EXAMPLE}").out
    )


@pytest.mark.parametrize(
    "example", [path.parent for path in ROOT.glob("examples/*/contracts")], ids=lambda p: p.name
)
def test_every_example_lints_clean(fivegate, monkeypatch, example):
    monkeypatch.setenv("SHOP_DATABASE", "sqlite://")
    code, out, err = fivegate(f"contract lint --project {example}")
    assert code == 0, out + err


@pytest.mark.parametrize(
    ("each", "command", "found"),
    [
        ({}, "each.line", ["lines[*].note"]),
        ({"yields": {"a": "line.sku"}}, "each.line", []),
        ({"yields": {"a": "line.sku", "b": "line.note + 'x'"}}, "each.line", ["lines[*].note"]),
        ({"yields": {"a": "line.sku", "b": "line.note"}}, "each.line.map(it, it.a)", []),
    ],
)
def test_lint_follows_a_value_through_what_items_yield(fivegate, tmp_path, each, command, found):
    schema = closed(lines={"type": "array", "items": closed(sku=claim_of(STRING), note=STRING)})
    terms = {"each": {"line": {"in": "lines", **each}}, "effect": {"command": {"lines": command}}}
    write_project(tmp_path, schema, claims={"lines[*].sku": {}}, **terms)
    findings = map(json.loads, fivegate("contract lint --json").out.splitlines())
    assert [it["field"] for it in findings if it["code"] == "unclaimed"] == found


def test_hostile_cases_find_a_rule_that_needs_an_item_and_try_allow_lists(fivegate, tmp_path):
    schema = closed(tags={"type": "array", "items": STRING}, link=STRING)
    terms = {"each": {"tag": {"in": "tags"}}, "rules": {"first": {"require": "each.tag[0] != ''"}}}
    cases = case_file("1.0.0", {"tags": ["a"], "link": "https://a.example/b?c"})
    write_project(tmp_path, schema, urls={"link": ["https://a.example"]}, files=cases, **terms)
    out = fivegate("contract test").out
    assert "lists: no items at /tags" in out
    assert re.search(r"ok +allow-lists +2 of 2", out)
