"""Old and new workers run together, so each must read what the other writes."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from fivegate.gates.structure.envelope import open_envelope
from fivegate.schemas.records.outcome import Outcome, accepted_json
from fivegate.schemas.records.record import Arrival, KeyEntry, Origin, Record, pack_rows
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.values import MAX_SAFE_INTEGER
from fivegate.streams.encodings import wire

from support.projects import NOW, source, submission

ORIGIN = Origin("fivegate.raw", 3, 2**40)
PLAN = {"system": "cmms", "entity": None, "edits": "replace", "charges": [], "follows": None, "then": None}
ROWS = {RowKey("assets", "north", ("P-101", 2)): {"weight": 1.0}, RowKey("units", None, ("kg",)): None}
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def record(payload="نشتی"):
    sent = submission(
        {"title": payload},
        sources=[source("P-101 leaks")],
        context={"price": 1.0, "tags": ["a"]},
        deadline="9999-01-31T09:00:00.000001+03:30",
    )
    arrival = Arrival(ORIGIN, NOW, json.dumps(sent).encode(), b"\xff\x00", "00-trace", "raw:0:1")
    envelope = arrival.read_envelope()
    return Record(
        arrival,
        envelope,
        action_key=envelope.action_key,
        payload_json=orjson.dumps(sent["output"]),
        repairs=[{"repair": "fence"}],
        rows_packed=pack_rows(ROWS),
        command={"count": MAX_SAFE_INTEGER},
        entries_json=(b'{"gate":"structure"}',),
        plan=PLAN,
    )


@given(VALUES)
def test_a_record_comes_back_unchanged(value):
    """As text, since to Python 1, 1.0 and true are equal."""
    back = wire.decode(wire.encode(record(value)))
    assert repr(back) == repr(record(value))
    assert repr([back.payload, back.trail, back.rows]) == repr(
        [{"title": value}, [{"gate": "structure"}], ROWS]
    )


@given(VALUES, VALUES, st.lists(st.dictionaries(st.text(), VALUES, max_size=2), max_size=3))
@settings(max_examples=40)
def test_an_accepted_outcome_is_the_same_with_no_parsing(value, command, trail):
    sent = replace(record(value), command=command, entries_json=tuple(map(orjson.dumps, trail)))
    back = wire.decode(wire.encode(sent))
    assert accepted_json(back) == Outcome.of(back, "effect", "accepted").to_json()


TIMES = st.from_regex(
    r"20[0-9]{2}-0[1-9]-1[0-9][Tt ]0[0-9]:[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6})?)?([Zz]|[+-]0[0-9](:?30)?)",
    fullmatch=True,
)
TEXTS = st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1, max_size=20)
SOURCES = st.fixed_dictionaries(
    {"id": TEXTS, "class": TEXTS, "text": TEXTS},
    optional={
        "retrieved_at": st.none() | TIMES,
        "written_at": st.just("2027-01-31"),
        "readers": st.lists(TEXTS),
    },
)


@given(
    st.none() | st.lists(SOURCES, max_size=3, unique_by=lambda it: it["id"]),
    st.sampled_from(
        ["\ud83d", {"sources": [{"id": "a", "class": "b", "text": "forged"}]}, [1e999], '"sources":']
    ),
    st.sampled_from(['"sources"', '"\\u0073ources"']),
)
def test_sources_are_read_again_as_the_structure_gate_read_them(sources, output, key):
    value = json.dumps({"output": output, "it": sources}).replace('"it":', f"{key}:", 1).encode()
    envelope, _, reasons = open_envelope(value)
    assert reasons == []
    for arrival in (Arrival(ORIGIN, NOW, value), Arrival(ORIGIN, NOW, b"\0framed", envelope=value)):
        assert wire.decode(wire.encode(Record(arrival, envelope).without_sources())).sources == (
            envelope.sources or []
        )


def test_a_squeezed_record_fills_its_room_and_comes_back_unchanged():
    large = record("a" * 50_000)
    value = wire.squeezed(wire.encode(large), 10_000)
    assert (len(value), wire.decode_if_ours(value)) == (10_000, large)
    assert wire.decode_if_ours(value[:100]) is None


def test_a_key_comes_back_unchanged():
    entry = KeyEntry("digest", "attempt-1", ORIGIN, NOW)
    assert wire.decode_key(wire.encode_key(entry)) == entry


def test_the_fields_that_a_newer_release_adds_are_skipped():
    fields = msgpack.decode(wire.encode(record()))
    arrival, envelope = fields["arrival"], fields["envelope"]
    for part in (fields, arrival, arrival["origin"], envelope, envelope["sources"][0], fields["plan"]):
        part["hops"] = [7]
    assert wire.decode(msgpack.encode(fields)) == record()


@pytest.mark.parametrize(
    "data", [b"", b"{}", b"\x80", wire.encode_release(record()), wire.encode(record())[:-1]], ids=len
)
def test_what_we_did_not_write_is_no_record(data):
    with pytest.raises(DecodeError):
        wire.decode(data)


def test_a_record_with_no_payload_is_not_ours_but_one_with_null_is():
    ours = replace(record(), payload_json=b"null")
    fields = msgpack.decode(wire.encode(ours))
    assert wire.decode_if_ours(msgpack.encode(fields)) == ours
    del fields["payload_json"]
    assert wire.decode_if_ours(msgpack.encode(fields)) is None
