import json
from datetime import timedelta

import pytest

from fivegate import SetupError
from fivegate.gates.pipeline import Pipeline
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.values import digest_json

from support.projects import (
    NOW,
    STRING,
    claim_of,
    closed,
    codes,
    judge,
    load_project,
    places,
    source,
    submission,
    supported,
    write_files,
)

SCHEMA = closed(
    title=STRING,
    count={"type": "integer"},
    price={"type": "number"},
    prices={"type": "array", "items": {"type": "number"}},
)
PARTS = {
    "fivegate.yaml": {
        "tables": {
            "parts": {"csv": "parts.csv", "key": "id", "columns": {"id": "string", "stock": "integer"}}
        }
    },
    "parts.csv": "tenant,id,stock\nnorth,bolt,3\nsouth,nut,9\n",
}


def with_rule(root, **rule):
    return load_project(root, SCHEMA, rules={"broken": rule})


@pytest.mark.parametrize(
    ("claim", "optional", "outcome", "found"),
    [
        (supported("a", "note"), False, "accepted", []),
        (supported("", "note"), False, "accepted", []),
        (supported(None, "note"), False, "rejected_semantics", ["claim_inconsistent"]),
        ({"status": "absent", "value": "a"}, True, "rejected_semantics", ["claim_inconsistent"]),
        ({"status": "sure"}, True, "rejected_semantics", ["claim_inconsistent"]),
        ({"status": "absent"}, True, "accepted", []),
        ({"status": "absent"}, False, "abstained", ["claim_absent"]),
        (None, False, "abstained", ["claim_absent"]),
        ({"status": "ambiguous"}, True, "abstained", ["claim_ambiguous"]),
        ({"status": "conflicting"}, True, "abstained", ["claim_conflicting"]),
    ],
)
def test_a_claims_status_decides(tmp_path, claim, optional, outcome, found):
    project = load_project(
        tmp_path,
        closed(tag=claim_of(STRING)),
        claims={"tag": {"optional": optional, "value_in_source": False}},
    )
    result = judge(project, {"tag": claim} if claim else {}, sources=[source("a")])
    assert (result.outcome, codes(result)) == (outcome, found)


@pytest.mark.parametrize(
    ("rule", "payload"),
    [
        ("sum(value.prices) == 0.3", {"prices": [0.1, 0.2]}),
        ("sum([1, 2]) == 3 && sum([]) == 0", {}),
        ("minorUnits(value.price, 2) == 1999", {"price": 19.99}),
        ('minorUnits("1250.00", 2) == 125000', {}),
        ("value.price * 1.5 == 3.0", {"price": 2}),
        ("value.count + 1 == 3", {"count": 2.0}),
        ('localDate(now + duration("9h"), "Asia/Tehran") == "2027-03-02"', {}),
        ('localHour(now, "Asia/Tehran") == 15.5', {}),
        ('value.?title.orValue("x").upperAscii() == "X"', {}),
        ("value.prices.all(price, price > 0.0)", {"prices": [1] * 500}),
    ],
)
def test_cel_and_its_additions(tmp_path, rule, payload):
    assert judge(with_rule(tmp_path, require=rule), payload).reasons == []


@pytest.mark.parametrize(
    "rule",
    [
        "1 / value.count == 1",
        "value.title == 'a'",
        "dyn(value.count)",
        "dyn([value.?count])",
        "minorUnits(0.001, 2) == 0",
        "sum(dyn(['a'])) == 0",
        "sum([9223372036854775807, 1]) > 0",
        "localHour(now, 'Mars/' + tenant) > 0.0",
        "localDate(timestamp('9999-12-31T23:00:00Z'), 'Asia/Tehran') != ''",
    ],
)
def test_a_rule_that_cannot_say_is_an_error_and_hides_no_other(tmp_path, rule):
    project = load_project(tmp_path, SCHEMA, rules={"broken": {"require": rule}, "never": {"require": False}})
    assert codes(judge(project, {"count": 0, "prices": [1] * 2001})) == ["rule_error", "never"]


def test_a_message_shows_values_but_never_evaluates_them(tmp_path):
    project = with_rule(tmp_path, require="value.title == ''", message="{{{value.title}}} of {value.count}")
    (reason,) = judge(project, {"title": "{tenant}"}).reasons
    assert (reason.code, reason.path, reason.message) == ("broken", "/title", "{{tenant}} of ?")


def test_a_lookup_stays_within_the_tenant(tmp_path):
    project = load_project(
        tmp_path,
        SCHEMA,
        files=PARTS,
        lookups={"part": {"table": "parts", "key": "value.title", "missing": "unknown_part"}},
        rules={"short": {"require": "value.count <= part.stock"}},
    )
    assert places(judge(project, {"title": "bolt", "count": 3})) == []
    assert places(judge(project, {"title": "bolt", "count": 4})) == [("short", "/count")]
    assert places(judge(project, {"title": "nut", "count": 1})) == [("unknown_part", "/title")]
    assert judge(project, {}).reasons[0].message.endswith("no row for value.title, which is not given")


def test_a_python_rule_is_named_by_entry_point(tmp_path, monkeypatch):
    package = {
        "even_rule.py": "def even(variables):\n    return variables['payload'].pop('count') % 2 == 0\n",
        "even_rule-1.dist-info/METADATA": "Name: even-rule\nVersion: 1\n",
        "even_rule-1.dist-info/entry_points.txt": "[fivegate.rules]\neven = even_rule:even\n",
    }
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", package))
    project = with_rule(tmp_path, python="even")

    passed = judge(project, {"count": 2})
    assert (passed.outcome, passed.payload) == ("accepted", {"count": 2})
    assert codes(judge(project, {"count": 3})) == ["broken"]
    assert codes(judge(project, {})) == ["rule_error"]
    with pytest.raises(SetupError, match="no entry point 'even_rule:even'"):
        with_rule(tmp_path, python="even_rule:even")


def test_the_command_uses_the_row_that_was_judged_even_if_its_key_was_the_date(tmp_path):
    settings = {
        "tables": {
            "rates": {"csv": "rates.csv", "key": "day", "columns": {"day": "string", "rate": "integer"}}
        }
    }
    project = load_project(
        tmp_path,
        lookups={"today": {"table": "rates", "key": 'localDate(now, "UTC")', "missing": "no_rate"}},
        effect={"command": {"rate": "today.rate"}},
        files={"fivegate.yaml": settings, "rates.csv": "tenant,day,rate\nnorth,2027-03-01,5\n"},
    )
    fetch, before, after = (
        project._tables.fetch,
        *(Pipeline(project._catalog, NOW + timedelta(days)) for days in (0, 1)),
    )
    [record] = before.structure(
        [Arrival(Origin("raw", 0, 0), NOW, json.dumps(submission({})).encode())], 1000
    )
    [record] = before.judge("semantics", [record], fetch)
    assert after.judge("policy", [record], fetch)[0].command == {"rate": 5}


def test_the_trail_has_the_digest_of_the_row_as_it_is_now(tmp_path):
    project = load_project(
        tmp_path, SCHEMA, files=PARTS, lookups={"part": {"table": "parts", "key": "value.title"}}
    )
    for stock in (3, 3, 4):
        (tmp_path / "parts.csv").unlink()
        write_files(tmp_path, {"parts.csv": f"tenant,id,stock\nnorth,bolt,{stock}\n"})
        (row,) = judge(project, {"title": "bolt"}).trail[1]["rows"]
        assert row["digest"] == digest_json({"id": "bolt", "stock": stock})
