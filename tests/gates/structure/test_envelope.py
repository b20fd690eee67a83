import json

import pytest

from fivegate import Project

from support.projects import NOW, codes, judge, load_project, places, source

ANY = Project.for_schema(True)


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"dedline": None}, "/dedline"),
        ({"deadline": "2030-01-01T00:00:00"}, "/deadline"),
        ({"deadline": "2030-02-30T00:00:00Z"}, "/deadline"),
        ({"tenant": 5}, "/tenant"),
        ({"tenant": ""}, "/tenant"),
        ({"intent": "x" * 257}, "/intent"),
        ({"actor": "a\0"}, "/actor"),
        ({"call": True}, "/call"),
        ({"call": -1}, "/call"),
        ({"format": "openai"}, "/format"),
        ({"output": None}, "/output"),
        ({"output": float("nan")}, "/output"),
        ({"context": {"n": float("nan")}}, "/context/n"),
        ({"context": {"n": 2**53}}, "/context/n"),
        ({"sources": [source("a"), source("b")]}, "/sources/1/id"),
        ({"sources": [source(None)]}, "/sources/0"),
    ],
)
def test_a_bad_field_is_named(fields, path):
    assert places(ANY.check(json.dumps({"output": "1", **fields}))) == [("bad_envelope", path)]


@pytest.mark.parametrize(
    "data", [b"", b"null", b"[]", b"{", b'{"output": "\xff"}', b'{"output": "1", "output": "1"}']
)
def test_what_is_no_envelope_is_refused(data):
    assert codes(ANY.check(data)) == ["bad_envelope"]


def test_optional_fields_may_be_null():
    fields = ["id", "format", "call", "sources", "context", "on_behalf_of", "deadline", "media_type"]
    assert ANY.check({"output": "1", **dict.fromkeys(fields)}).outcome == "accepted"


def test_a_suggestion_comes_from_the_keys_of_that_place():
    def message(**fields):
        return ANY.check({"output": "1", **fields}).reasons[0].message

    assert message(querry=1) == "querry: is not a known key"
    assert message(sources=[source("a", reader=[])]).endswith("did you mean 'readers'?")


def test_a_flood_of_mistakes_is_not_spelt_out():
    unknown_keys = ANY.check({"output": "1", **{f"k{n}": 0 for n in range(2000)}})
    assert [reason.message for reason in unknown_keys.reasons] == ["2000 keys are unknown or wrong"]
    assert len(ANY.check({"output": "1", "sources": [{}] * 2000}).reasons) == 2


def test_the_contract_must_be_named_known_and_in_effect(tmp_path):
    project = load_project(tmp_path, effective_at="2030-01-01T00:00:00Z")
    assert codes(judge(project, {}, contract="ticket")) == ["bad_envelope"]
    assert codes(judge(project, {}, contract="ticket@2.0.0")) == ["unknown_contract"]
    assert codes(judge(project, {})) == ["contract_not_in_effect"]


def test_only_a_waived_field_may_be_missing(tmp_path):
    project = load_project(tmp_path, waive=["intent"])
    assert places(judge(project, {}, actor=None)) == [("bad_envelope", "/actor")]
    outcome = judge(project, {}, intent=None)
    assert (outcome.outcome, outcome.action_key) == ("accepted", None)


def test_a_deadline_passes_at_its_very_moment(tmp_path):
    project = load_project(tmp_path)
    assert judge(project, {}, deadline=NOW.isoformat()).outcome == "expired"
    assert judge(project, {}, deadline="2027-03-01T15:30:01+03:30").outcome == "accepted"
