import json
from datetime import timedelta
from hashlib import sha256

import pytest

from fivegate import Project, SetupError
from fivegate.schemas.records.record import GATES, Arrival, Origin

from support.projects import NOW, closed, codes, judge, load_project, source, submission, write_project


def test_a_mapping_text_and_bytes_are_judged_alike(tmp_path):
    project, given = load_project(tmp_path), submission({"title": "سلام"})
    for form in (given, json.dumps(given), json.dumps(given).encode()):
        outcome = project.check(form)
        assert (outcome.outcome, outcome.payload) == ("accepted", {"title": "سلام"})


@pytest.mark.parametrize(
    ("value", "code"),
    [(float("nan"), "invalid_json"), (10**30, "number_out_of_range"), ("\ud800", "invalid_unicode")],
)
def test_a_python_value_that_json_cannot_carry_is_judged(value, code):
    assert codes(Project.for_schema(True).check({"output": [value]})) == [code]


def test_an_accepted_outcome_has_a_whole_trail_and_no_sources(tmp_path):
    outcome = judge(load_project(tmp_path), {}, sources=[source("private")])
    assert tuple(entry["gate"] for entry in outcome.trail) == GATES
    assert b"private" not in outcome.to_json()


def test_a_rejection_carries_its_bytes_unless_they_are_too_many(tmp_path):
    project = load_project(tmp_path, files={"fivegate.yaml": {"max_submission_bytes": 2000}})
    assert project.check(b"{").submission.text == "{"
    assert project.check(b"\xff").submission.base64 == "/w=="
    large = project.check(b"x" * 2001)
    assert (codes(large), large.submission.whole) == (["limit_exceeded"], False)
    assert large.submission.digest == sha256(b"x" * 2001).hexdigest()


def arrival(given, age=timedelta(0)):
    return Arrival(Origin("t", 0, 0), NOW - age, json.dumps(given).encode())


def test_a_key_belongs_to_a_tenant_a_contract_id_and_an_intent(tmp_path):
    schema = closed(n={"type": "number"})
    project = load_project(write_project(tmp_path, schema, version="2.0.0"), schema)
    given = [
        submission({"n": "rejected"}),
        submission({"n": 5}, id="first"),
        submission({"n": 5.0}, contract="ticket@2.0.0"),
        submission({"n": 6}),
        submission({"n": 6}, tenant="south"),
    ]
    outcomes = project.check_batch([arrival(each) for each in given], {}, NOW)
    assert list(map(codes, outcomes)) == [["schema_violation"], [], ["already_seen"], ["key_conflict"], []]
    assert outcomes[2].duplicate_of["id"] == "first"


def test_a_record_older_than_the_window_expires(tmp_path):
    (outcome,) = load_project(tmp_path).check_batch([arrival(submission({}), timedelta(days=8))], {}, NOW)
    assert (outcome.outcome, codes(outcome)) == ("expired", ["outside_window"])


def test_a_folder_must_hold_a_contract(tmp_path):
    with pytest.raises(SetupError, match="has no contracts"):
        Project.load(tmp_path)
    with pytest.raises(SetupError, match="is not a folder"):
        Project.load(tmp_path / "missing")
