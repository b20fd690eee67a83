import json
from datetime import timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import msgpack

from fivegate import Project
from fivegate.schemas.mistakes import Mistake, validated
from fivegate.schemas.records.submission import Envelope, Source, plain_envelope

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
    assert len(ANY.check({"output": "1", "sources": [{}] * 2000}).reasons) == 5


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


def accepted_or_none(fields):
    try:
        return validated(Envelope, fields)
    except Mistake:
        return None


NEARLY_A_TIME = (
    r"(0001|2030|9999)-(01|12)-(01|31)[Tt _](00|23|24):59(:59|:60)?([.,][0-9]{0,9})?"
    r"([Zz]|[+-](00|03|23|24)(:?(00|30|60))?)?"
)
ODD_VALUES = [
    *(None, True, 0, -1, 1.0, "", "é" * 256, "é" * 257, "a" * 2048, "a" * 2049),
    *("2030-01-01T00:00:00+03:30", "2030-01-01 00:00z", "2030-01-01T00:00:00", "0001-01-01T00:00:00+01:00"),
    *([], [""], ["a"], [None], [{}], [source("a")], {}, {"a": [1.5]}),
]


def test_the_quick_reading_passes_only_what_the_careful_one_does_and_reads_it_alike():
    envelopes = [{key: value} for key in (*Envelope.__struct_fields__, "unknown") for value in ODD_VALUES]
    for key in (*Source.__struct_encode_fields__, "kind"):
        without = {name: value for name, value in source("a").items() if name != key}
        envelopes += [{"sources": [without | more]} for more in [{}, *({key: value} for value in ODD_VALUES)]]
    readings = [(plain_envelope(each), accepted_or_none(each)) for each in envelopes]
    assert [
        quick for quick, careful in readings if quick and msgpack.encode(quick) != msgpack.encode(careful)
    ] == []
    assert 100 < sum(quick is not None for quick, _ in readings) < len(readings) - 100


@given(st.from_regex(NEARLY_A_TIME, fullmatch=True))
@example("2030-12-31T23:59:59.9999999+03:30")
@example("9999-12-31T23:59:59-01:00")
@example("0001-01-01T00:00:00+01:00")
def test_both_readings_agree_on_a_time_to_the_microsecond(time):
    fields = {"deadline": time, "sources": [source("a") | {"retrieved_at": time}]}
    for given_once in ({name: value} for name, value in fields.items()):
        if quick := plain_envelope(given_once):
            careful = validated(Envelope, given_once)
            one, other = (each.deadline or each.sources[0].retrieved_at for each in (quick, careful))
            assert abs(one - other) <= timedelta(microseconds=1)
