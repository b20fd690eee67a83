"""A hostile record within the limits gets an outcome. Without its bound, each would stall a gate."""

import json

import pytest

from fivegate import Project

from support.projects import STRING, closed, codes, judge, load_project, places

SELF = {"$ref": "#"}
TREE = {"anyOf": [*(closed(part=SELF, op={"const": op}) for op in "xyz"), {"type": "integer"}]}
EXPLODES = r"^(a+)+\1b$"
INTEGERS = {"type": "array", "items": {"type": "integer"}}
LISTS = closed(a=INTEGERS, b=INTEGERS, text=STRING)
LONG = {"a": [1] * 9000, "b": [0] * 500_000 + [1], "text": "a" * 1_000_000}
SHORT = {"a": [1] * 300, "b": [0] * 300 + [1], "text": "a" * 300}


def check(schema, payload):
    return Project.for_schema(schema).check({"output": json.dumps(payload)})


def tree(depth, leaf):
    return {"part": tree(depth - 1, leaf), "op": "z"} if depth else leaf


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        ({"pattern": r"(?=.*\d)x"}, "a" * 1_000_000),
        ({"pattern": r"^(?:(?=.*b).)*$"}, "a" * 1_000_000 + "b"),
        ({"items": {"anyOf": [{"pattern": EXPLODES}, STRING]}}, ["a" * 40] * 30_000),
        ({"not": {"pattern": EXPLODES}}, "a" * 40),
        ({"if": {"pattern": EXPLODES}, "then": False}, "a" * 40),
        ({"propertyNames": {"pattern": EXPLODES}}, {"a" * 40: 1}),
        ({"patternProperties": {EXPLODES: False}}, {"a" * 40: 1}),
        ({"$defs": {"it": {"pattern": EXPLODES}}, "items": {"$ref": "#/$defs/it"}}, ["a" * 40]),
    ],
    ids=["long", "long, and matches", "many", "not", "if", "names", "keys", "referred to"],
)
def test_a_pattern_that_backtracks_has_an_allowance(schema, payload):
    assert codes(check(schema, payload)) == ["limit_exceeded"]


def test_ordinary_use_of_lookaround_is_within_it():
    schema = closed(
        tags={"items": {"pattern": r"^(?!\s*$)"}}, note={"pattern": "^((?!secret).)*$"}, body=STRING
    )
    payload = {"tags": ["a tag"] * 20_000, "note": "a" * 8000, "body": "a" * 1_000_000}
    assert codes(check(schema, payload)) == []
    assert codes(check(schema, {"note": "a" * 8000})) == []
    outcome = check(schema, {"tags": ["a", " "]})
    assert places(outcome) == [("schema_violation", "/tags/1")]
    assert outcome.reasons[0].message == r'" " does not match "^(?!\s*$)"'


def test_a_deep_violation_of_a_recursive_union_is_not_explained():
    assert codes(check(TREE, tree(60, 1))) == []
    assert places(check(TREE, tree(60, "leaf"))) == [("schema_violation", "")]
    assert "too large or deep" not in check(TREE, tree(3, "leaf")).reasons[0].message


def test_a_deep_violation_is_explained_where_only_one_branch_leads_on():
    chain = {"anyOf": [closed(part=SELF, op=STRING), {"type": "null"}]}
    assert places(check(chain, tree(60, 1))) == [("schema_violation", "/part" * 60)]


@pytest.mark.parametrize(
    "rule",
    [
        "value.a.all(x, x in value.b)",
        "value.a.all(x, sum(value.a) > 0)",
        'value.a.all(x, !value.text.matches("[bc]"))',
        "cel.bind(b, value.b, value.a.all(x, x in b))",
        'value.text.replace("a", value.text) != ""',
    ],
)
def test_a_rule_may_not_read_much_again_for_each_of_many_items(tmp_path, rule):
    project = load_project(tmp_path, LISTS, rules={"rule": {"require": rule, "message": "no"}})
    assert codes(judge(project, SHORT)) == []
    (reason,) = judge(project, LONG).reasons
    assert (reason.code, "for every item" in reason.message) == ("rule_error", True)


def test_nor_may_the_rules_for_each_item(tmp_path):
    rules = {"listed": {"require": "item in value.b", "message": "no"}}
    project = load_project(tmp_path, LISTS, each={"item": {"in": "a", "rules": rules}})
    assert codes(judge(project, SHORT)) == []
    assert codes(judge(project, SHORT | {"text": LONG["text"]})) == []
    assert codes(judge(project, LONG)) == ["rule_error"]


def test_a_path_may_hold_any_number_of_combining_marks(tmp_path):
    project = load_project(tmp_path, closed(file=STRING), paths={"file": ["reports/"]})
    # Out of order, and normalising them together would sort them by insertion.
    name = "reports/a" + "\u0301" * 150_000 + "\u0316" * 150_000
    assert codes(judge(project, {"file": name})) == []
    assert codes(judge(project, {"file": name + "／b"})) == ["path_not_allowed"]
