import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate import Project, SetupError
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.schemas.records.record import Arrival, Origin, Record

from support.projects import (
    NOW,
    STRING,
    claim_of,
    closed,
    judge,
    load_project,
    places,
    source,
    submission,
    supported,
    write_files,
    write_project,
)

FILE = "contracts/ticket/1.0.0/contract.yaml"
CONTRACT = """\
id: ticket
version: 1.0.0
owner: support
structure: {schema: schema.json}
claims:
  lines[*].sku: {value_in_source: false}
lookups:
  crate: {table: parts, key: value.crate, missing: unknown_crate}
each:
  line:
    in: lines
    lookups:
      part: {table: parts, key: line.sku, missing: unknown_part}
    rules:
      too_many:
        require: 100 / line.count >= 10
        message: "{line.count} of {part.id}"
      too_heavy:
        require: part.grams <= crate.grams
    yields:
      part: part.id.upperAscii()
      grams: part.grams * line.count
rules:
  overweight:
    require: sum(each.line.map(line, line.grams)) <= 1000
policy: allow-everyone
effect:
  command: {lines: each.line}
"""
GRAMS = {"bolt": 7, "nut": 2, "crate": 100, "anvil": 5000} | {f"p{number}": 1 for number in range(80)}
PARTS = {
    "fivegate.yaml": {
        "tables": {"parts": {"csv": "p.csv", "key": "id", "columns": {"id": "string", "grams": "integer"}}}
    },
    "p.csv": "tenant,id,grams\nsouth,screw,1\n" + "".join(f"north,{id},{g}\n" for id, g in GRAMS.items()),
}


def list_of(item):
    return {"type": "array", "items": item}


SCHEMA = closed(crate=STRING, lines=list_of(closed(sku=claim_of(STRING), count={"type": "integer"})))


def load(root, contract=CONTRACT):
    return Project.load(write_project(root, SCHEMA, files={**PARTS, FILE: contract}))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return load(tmp_path_factory.mktemp("project"))


def order(lines, crate="crate"):
    lines = [{"sku": supported(sku, "note"), "count": count} for sku, count in lines]
    return submission({"crate": crate, "lines": lines}, sources=[source("a")])


def check(project, lines, **more):
    return project.check(order(lines, **more), now=NOW)


def arrive(pipeline, submitted):
    return pipeline.structure([Arrival(Origin("raw", 0, 0), NOW, json.dumps(submitted).encode())], 10**6)[0]


@given(
    st.lists(st.tuples(st.sampled_from(["bolt", "nut", "anvil", "screw"]), st.integers(0, 12)), max_size=9)
)
def test_each_item_is_judged_by_itself_and_named_in_its_reasons(project, lines):
    expected = []
    for index, (sku, count) in enumerate(lines):
        found = {
            ("unknown_part", "sku"): sku == "screw",
            ("rule_error", "count"): count == 0,
            ("too_many", "count"): count > 10,
            ("too_heavy", "sku"): sku == "anvil",
        }
        expected += [(code, f"/lines/{index}/{field}") for (code, field), applies in found.items() if applies]
    outcome = check(project, lines)
    assert places(outcome) == expected
    if not expected:
        assert outcome.command == {"lines": [{"part": s.upper(), "grams": GRAMS[s] * n} for s, n in lines]}


def test_the_contracts_rules_see_what_the_items_yield(project):
    assert places(check(project, [("crate", 10)])) == []
    assert places(check(project, [("crate", 10), ("nut", 1)])) == [("overweight", "")]


def test_a_missing_row_is_not_repeated_by_the_rules_that_need_it(project):
    assert places(check(project, [("anvil", 11)], crate="box")) == [
        ("unknown_crate", "/crate"),
        ("too_many", "/lines/0/count"),
    ]


def test_what_an_item_cannot_yield_is_that_items_error(tmp_path):
    project = load(tmp_path, CONTRACT.replace("* line.count", "/ (line.count - 2)"))
    (reason,) = check(project, [("nut", 1), ("nut", 2)]).reasons
    assert (reason.code, reason.path) == ("rule_error", "/lines/1")
    assert reason.message.startswith("yielded field grams: ")


def test_a_batch_asks_once_and_its_commands_use_the_rows_that_were_judged(project):
    pipeline, asked = Pipeline(project._catalog, NOW), []

    def fetch(keys):
        asked.append(sorted(key.key[0] for key in keys))
        return {key: {"id": key.key[0], "grams": len(asked)} for key in keys}

    records = [arrive(pipeline, order([(sku, 1), ("nut", 3)])) for sku in ("bolt", "nut")]
    for gate in ("semantics", "evidence", "policy"):
        records = pipeline.judge(gate, records, fetch)
    assert asked == [["bolt", "crate", "nut"]]
    assert records[0].command == {"lines": [{"part": "BOLT", "grams": 1}, {"part": "NUT", "grams": 3}]}


def test_an_items_row_is_kept_even_if_its_key_was_the_date(tmp_path):
    key = """key: 'localDate(now, "UTC") == "2027-03-01" ? "nut" : "bolt"'"""
    project = load(tmp_path, CONTRACT.replace("key: line.sku", key))
    before, after = (Pipeline(project._catalog, NOW + timedelta(days)) for days in (0, 1))
    records = before.judge("semantics", [arrive(before, order([("a", 1)]))], project._tables.fetch)
    (record,) = after.judge("policy", records, project._tables.fetch)
    assert record.command == {"lines": [{"part": "NUT", "grams": 2}]}


def test_the_trail_names_each_row_once_and_stays_small(project):
    entry = check(project, [(f"p{number % 80}", 1) for number in range(500)]).trail[1]
    assert [row["key"] for row in entry["rows"]] == [["crate"], *([f"p{number}"] for number in range(49))]
    assert entry["more_rows"]["count"] == 31


@pytest.mark.parametrize(
    ("schema", "terms", "path", "payload", "blamed"),
    [
        (list_of(STRING), {}, "[*]", ["a", "b"], "/1"),
        (closed(tags=list_of(STRING)), {}, "tags[*]", {"tags": ["b"]}, "/tags/0"),
        (closed(tags=list_of(STRING)), {}, "tags", {}, None),
        (
            closed(boxes=list_of(closed(tags=list_of(STRING)))),
            {},
            "boxes[*].tags",
            {"boxes": [{"tags": []}, {"tags": ["a", "a", "b"]}]},
            "/boxes/1/tags/2",
        ),
        (
            closed(tags=claim_of(list_of(STRING))),
            {"claims": {"tags": {"value_in_source": False}}},
            "tags",
            {"tags": supported(["a", "b"], "note")},
            "/tags/value/1",
        ),
        (
            closed(tags=list_of(claim_of(STRING))),
            {"claims": {"tags[*]": {"value_in_source": False}}},
            "tags",
            {"tags": [supported("b", "note")]},
            "/tags/0",
        ),
    ],
)
def test_a_list_may_stand_anywhere(tmp_path, schema, terms, path, payload, blamed):
    each = {"tag": {"in": path, "rules": {"not_a": {"require": "tag == 'a'"}}}}
    outcome = judge(load_project(tmp_path, schema, each=each, **terms), payload)
    assert places(outcome) == ([("not_a", blamed)] if blamed else [])


def test_a_python_rule_sees_its_item_but_not_the_list(tmp_path, monkeypatch):
    package = {
        "odd_rule.py": "def odd(v):\n    return v['line']['count'] % 2 == 1 and not v['value']['lines']\n",
        "odd_rule-1.dist-info/METADATA": "Name: odd-rule\nVersion: 1\n",
        "odd_rule-1.dist-info/entry_points.txt": "[fivegate.rules]\nodd = odd_rule:odd\n",
    }
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", package))
    rule = "python: odd\n        field: count"
    project = load(tmp_path, CONTRACT.replace("require: 100 / line.count >= 10", rule))
    assert places(check(project, [("nut", 1), ("nut", 2)])) == [("too_many", "/lines/1/count")]


@pytest.mark.parametrize(
    ("old", "new", "line", "complaint"),
    [
        ("in: lines", "in: line", 11, "did you mean 'lines'"),
        ("in: lines", "in: crate", 11, "crate is not a list"),
        ("  line:", "  crate:", 10, "already the name"),
        ("  crate: {", "  each: {", 8, "already the name"),
        ("  part: {", "  crate: {", 13, "already the name"),
        ("  part: {", "  line: {", 13, "already the name"),
        ("key: line.sku", "key: line.skew", 13, "no field 'skew'"),
        ("key: line.sku", "key: part.id", 13, "depends on itself: part → part"),
        ("100 / line.count", "size(value.lines)", 16, "reads all of value.lines for each"),
        ("100 / line.count", "size(payload)", 16, "reads all of payload.lines for each"),
        ("100 / line.count", "size(each.line)", 10, "depends on itself: each.line → each.line"),
        ("{part.id}", "{size(value.lines)}", 17, "reads all of value.lines"),
        ("    yields:", "    yield:", 20, "did you mean 'yields'"),
        ("part.id.upperAscii()", "now", 21, "cannot use 'now'"),
        ("line.grams", "line.gram", 25, "did you mean 'grams'"),
        ("sum(each.line.map(line, line.grams))", "part.grams", 25, "'part' is not known here"),
        ("lines: each.line", "lines: each.lines", 28, "did you mean 'line'"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, old, new, line, complaint):
    with pytest.raises(SetupError, match=rf"contract.yaml:{line}\b.*{complaint}"):
        load(tmp_path, CONTRACT.replace(old, new))


def test_with_no_tenant_an_items_table_must_be_shared(tmp_path):
    each = {"line": {"in": "lines", "lookups": {"part": {"table": "parts", "key": "line.sku.value"}}}}
    with pytest.raises(SetupError, match="'parts' must be declared shared"):
        load_project(tmp_path, SCHEMA, files=PARTS, each=each, waive=["tenant"])


@pytest.mark.parametrize("sku", ["crate", "bolt", "nut"])
def test_a_policy_sees_the_rows_that_the_semantics_gate_judged_and_asks_for_the_rest(tmp_path, sku):
    """The table moves on after the first fetch, which was for the crate and the bolt."""
    policy = {
        "revision": 1,
        "lookups": {"part": {"table": "parts", "key": f"'{sku}'"}},
        "allow": {"as_first_seen": {"when": "part.grams == 1"}},
    }
    write_files(tmp_path, {"policies/p.yaml": policy})
    pipeline, fetches = Pipeline(load(tmp_path, CONTRACT.replace("allow-everyone", "p"))._catalog, NOW), []

    def fetch(keys):
        fetches.append(keys)
        return {key: {"id": key.key[0], "grams": len(fetches)} for key in keys}

    (result,) = pipeline.judge_in_turn(ROW_GATES, [arrive(pipeline, order([("bolt", 1)]))], fetch)
    assert (isinstance(result, Record), len(fetches)) == ((False, 2) if sku == "nut" else (True, 1))
