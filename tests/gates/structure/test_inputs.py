"""Envelopes made from a record's key and headers, and topics that are bound to tenants."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate import Project
from fivegate.gates.pipeline import Pipeline
from fivegate.gates.structure.inputs import Unpacked, fill, wrap
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.settings.inputs import InputSettings

from support.projects import NOW, STRING, closed, load_project, submission

BARE = {"start": "latest", "contract": "ticket@1.0.0", "format": "text"}


def filled(filling, key=None, headers=()):
    envelope, reasons = fill(InputSettings.model_validate(BARE | {"fields": {"id": filling}}), key, headers)
    return reasons[0].message if reasons else json.loads(envelope).get("id")


@pytest.mark.parametrize(
    ("values", "needed", "optional"),
    [
        ([b"a"], "a", "a"),
        (["تیکت‌ها".encode()] * 2, "تیکت‌ها", "تیکت‌ها"),
        ([], "is missing", None),
        ([None], "is null", None),
        ([b""], "is empty", None),
        ([b"a", b"b"], "is repeated", "is repeated"),
        ([b"a", None], "is repeated", "is repeated"),
        ([b"\xff"], "is binary", "is binary"),
        ([b"\0\0\0\x07"], "is binary", "is binary"),
        ([b"a" * 257], "more than 256", "more than 256"),
    ],
)
def test_each_kind_of_header(values, needed, optional):
    headers = [("H", b"another"), *(("h", value) for value in values)]
    for is_optional, expected in ((False, needed), (True, optional)):
        found = filled({"header": "h", "optional": is_optional}, headers=headers)
        assert found == expected or (expected in found and found.startswith("id: the header 'h' "))


def test_unreadable_headers_matter_only_to_a_field_that_needs_one():
    assert "not UTF-8" in filled({"header": "h", "optional": True}, headers=None)
    assert filled({"from": "key", "as": "hex"}, b"\0\xff", None) == "00ff"
    assert filled("constant", None, None) == "constant"


@given(st.text() | st.just('", "tenant": "south'), st.none() | st.binary(max_size=8))
def test_nothing_in_a_response_reaches_the_envelope(response, key):
    terms = InputSettings.model_validate(BARE | {"context": {"site": {"from": "key"}}})
    envelope, reasons = fill(terms, key, ())
    opened = wrap(envelope, response.encode(), reasons).open()
    assert (opened.envelope.tenant, opened.output.value, opened.reasons) == (None, response, reasons)
    assert opened.envelope.context == ({} if reasons else {"site": key.decode()})


@pytest.mark.parametrize("changes", [{}, {"unknown": 1}, {"contract": "none@1.0.0"}, {"output": "x" * 2000}])
def test_another_tenants_submission_gets_none_of_their_identity(tmp_path, changes):
    pipeline = Pipeline(load_project(tmp_path, closed(title=STRING))._catalog, NOW)
    value = json.dumps(submission({"title": "a"}) | changes).encode()

    def judged(*tenants):
        return pipeline.structure(
            [Arrival(Origin("t", 0, 0), NOW, value)], 1000, None, [Unpacked(value, (), tenants)]
        )[0]

    outcome = judged("south")
    assert outcome.reasons[0].code == ("limit_exceeded" if len(value) > 1000 else "tenant_not_allowed")
    assert (outcome.action_key, outcome.tenant, outcome.intent, outcome.actor) == (None,) * 4
    assert isinstance(judged("south", "north"), Record) == (not changes)


def test_one_response_for_two_tenants_is_two_reviews():
    arrivals = [Arrival(Origin("t", 0, 0), NOW, b"{}", envelope=b'{"tenant":"%s"}' % t) for t in (b"a", b"b")]
    assert len({Record(each, Envelope()).review_key for each in arrivals}) == 2


WHO = {"tenant": "north", "actor": "agent-1", "intent": {"from": "key"}}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"contract": "tiket@1.0.0"}, "there is no contract tiket@1.0.0"),
        ({"contract": None}, "needs a 'contract'"),
        ({"format": None}, "needs the 'format'"),
        ({"format": "openai"}, "format: is not known"),
        ({"start": "yesterday"}, "must be earliest, latest, or a time"),
        ({"fields": {}}, "needs tenant, actor, intent"),
        ({"fields": WHO | {"id": {"from": "key", "header": "h"}}}, "{from: key} or {header: NAME}"),
        ({"fields": WHO | {"tennant": "north"}}, "tennant"),
        ({"tenants": ["south"]}, "never gives one of these"),
    ],
)
def test_settings_that_could_pass_nothing_are_refused(tmp_path, changes, complaint):
    load_project(tmp_path, closed(title=STRING))
    (tmp_path / "fivegate.yaml").write_text(json.dumps({"inputs": {"t": BARE | {"fields": WHO} | changes}}))
    with pytest.raises(SetupError, match=r"fivegate\.yaml:1: inputs\.t") as raised:
        Project.load(tmp_path)
    assert complaint in str(raised.value)
