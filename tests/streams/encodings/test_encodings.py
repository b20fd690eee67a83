"""Submissions and outcomes in Confluent's frame, against a stand-in for the registry."""

import json
from dataclasses import fields
from datetime import UTC, datetime
from io import BytesIO

import fastavro
import jsonschema
import pytest
from confluent_kafka import Message
from hypothesis import given
from hypothesis import strategies as st

from fivegate.gates.structure.envelope import open_envelope
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.mistakes import validated
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.settings.encodings import SchemaRegistrySettings
from fivegate.schemas.values import parse_time
from fivegate.streams.encodings.frames import BadFrame, Frames, shipped
from fivegate.streams.encodings.outcomes import OutcomeCodec
from fivegate.streams.encodings.submissions import decode, encode

from support.projects import STRING, closed, judge, load_project, source, submission
from support.schema_registry import SchemaRegistry

WHOLE = submission('{"title": "نشتی"}', sources=[source("leaks", readers=["a"])], context={"n": 0.1}, call=2)


@pytest.fixture(scope="module")
def shared():
    with SchemaRegistry() as registry:
        yield registry, frames_of(registry, submissions="avro")


@pytest.fixture
def registry():
    with SchemaRegistry() as registry:
        yield registry


def frames_of(registry, **settings):
    return Frames(SchemaRegistrySettings(url=registry.url, **settings))


def record(**types):
    return {"type": "record", "name": "Mine", "fields": [{"name": n, "type": t} for n, t in types.items()]}


def written(registry, schema, values):
    fastavro.schemaless_writer(body := BytesIO(), schema, values)
    return registry.add(schema) + body.getvalue()


def test_the_shipped_schemas_have_every_field():
    names = {
        "submission": {"output", *Envelope.__struct_fields__},
        "outcome": {each.name for each in fields(Outcome)},
    }
    for kind, expected in names.items():
        assert {each["name"] for each in json.loads(shipped(kind, "avro"))["fields"]} == expected
        assert json.loads(shipped(kind, "json"))["properties"].keys() == expected
    jsonschema.validate(WHOLE, json.loads(shipped("submission", "json")))


@pytest.mark.parametrize("encoding", ["avro", "json"])
def test_a_submission_is_the_same_in_any_encoding(registry, encoding):
    plain, frames = json.dumps(WHOLE).encode(), frames_of(registry, submissions=encoding)
    whole, envelope = decode(frames, encode(frames, "raw", plain))
    assert open_envelope(whole) == open_envelope(plain)
    assert validated(Envelope, json.loads(envelope)) == open_envelope(plain).envelope


@pytest.mark.parametrize("encoding", ["avro", "json", None])
def test_an_outcome_is_the_same_in_any_encoding(registry, tmp_path, encoding):
    project = load_project(tmp_path, closed(title=STRING, share={"type": "number"}))
    for output in ({"title": "نشتی", "share": 1e-7}, {}, {"title": 5}):
        plain = judge(project, output).to_json()
        jsonschema.validate(json.loads(plain), json.loads(shipped("outcome", "json")))
        value = OutcomeCodec(frames_of(registry, outcomes=encoding)).encode("accepted", plain)
        assert value.startswith(b"\0") == bool(encoding)
        assert OutcomeCodec(frames_of(registry)).to_json(Message(value=value)) == plain
    with pytest.raises(SetupError, match="must name the registry"):
        OutcomeCodec(None).read(Message(value=b"\0\0\0\0\1"))


def test_a_producers_own_schema_will_do(shared):
    registry, frames = shared
    time = {"type": "long", "logicalType": "timestamp-millis"}
    schema = record(
        deadline=["null", time], tenant={"type": "enum", "name": "T", "symbols": ["north"]}, output="string"
    )
    deadline = datetime(2030, 1, 1, tzinfo=UTC)
    whole, _ = decode(
        frames, written(registry, schema, {"deadline": deadline, "tenant": "north", "output": "x"})
    )
    assert open_envelope(whole).envelope == Envelope(
        deadline=parse_time("2030-01-01T00:00:00Z"), tenant="north"
    )


@pytest.mark.parametrize(
    ("schema", "type", "body", "complaint"),
    [
        (record(output="string", dedline="string"), "AVRO", b"\0\0", "at /dedline"),
        (record(output="bytes"), "AVRO", b"\0", "at /output"),
        (record(sources={"type": "array", "items": "null"}), "AVRO", b"\xfe" * 8 + b"\1", "at /sources"),
        (record(sources={"type": "array", "items": record(id="null")}), "AVRO", b"\0", "at /sources/id"),
        (record(sources={"type": "array", "items": "Mine"}), "AVRO", b"\0", "at /sources"),
        ("string", "AVRO", b"\0", "not that of a submission"),
        (record(output="string"), "AVRO", b"\x08ab", "not Avro"),
        (record(output="string"), "AVRO", b"\x02\xff", "not Avro"),
        (record(output="string"), "AVRO", b"\x02ab", "after the end"),
        (record(context="string"), "AVRO", b'\x1e{},"tenant":"x"', "context: not valid JSON"),
        ("message M {}", "PROTOBUF", b"", "is PROTOBUF"),
    ],
)
def test_what_cannot_be_read_is_the_records_own_fault(shared, schema, type, body, complaint):
    registry, frames = shared
    with pytest.raises(BadFrame, match=complaint):
        decode(frames, registry.add(schema, type) + body)


@given(st.integers(5, 200), st.binary(max_size=12), st.integers(0, 3))
def test_damaged_avro_is_refused_or_is_json(shared, place, noise, lost):
    _, frames = shared
    value = encode(frames, "raw", json.dumps(WHOLE).encode())
    try:
        whole, _ = decode(frames, value[:place] + noise + value[place + lost :])
    except BadFrame:
        assert noise or lost
    else:
        assert json.loads(whole).keys() == {"output", *Envelope.__struct_fields__}


@pytest.mark.parametrize(
    "line",
    [
        b"[]",
        b"nonsense",
        b'{"output": {"a": 1, "a": 2}, "contract": "c"}',
        b'{"output": "", "contract": "c", "dedline": "x"}',
        b'{"output": "", "contract": "c", "call": true}',
        b'{"output": "", "contract": 5}',
        b'{"output": "", "contract": "c", "call": 4294967296}',
    ],
)
def test_writing_avro_heals_nothing(shared, line):
    with pytest.raises(BadFrame):
        encode(shared[1], "raw", line)


def test_an_unknown_id_is_not_asked_about_for_each_record(registry):
    frames = frames_of(registry)
    for value in [b"\0\0\0\0\x63"] * 50 + [b"\0\xff\xff\xff\xff", b"\0\0"]:
        with pytest.raises(BadFrame):
            frames.open(value)
    assert registry.requests <= 2


@pytest.mark.parametrize(
    ("fault", "error"),
    [*((each, Unavailable) for each in ("hang up", 500, 503, 429, 404, 200, 401)), (403, SetupError)],
)
def test_a_fault_of_the_registry_is_never_the_records(registry, fault, error):
    frames, value = frames_of(registry), registry.add({}, "JSON") + b"{}"
    registry.fault = fault
    with pytest.raises(error):
        frames.open(value)
    with pytest.raises(error):
        frames.frame("accepted", "outcome", "avro")
    registry.fault = None
    assert frames.open(value).body == b"{}"
    assert frames.frame("accepted", "outcome", "avro") == b"\0\0\0\0\2"


@pytest.mark.parametrize("may_list", [True, False])
def test_a_schema_that_alone_is_denied_is_the_records_fault(registry, may_list):
    frames, allowed, denied = frames_of(registry), registry.add({}, "JSON"), registry.add(True, "JSON")
    registry.denied = {"/schemas/ids/2"} if may_list else {"/schemas/ids/2", "/subjects"}
    assert may_list or frames.open(allowed + b"{}").body == b"{}"
    for _ in range(50):
        with pytest.raises(BadFrame, match="does not let fivegate read the schema with the id 2"):
            frames.open(denied + b"{}")
    assert registry.requests < 10
    assert frames.open(allowed + b"{}").body == b"{}"


def test_a_schema_that_was_once_allowed_does_not_vouch_for_a_client_that_has_lost_all(registry):
    frames, known, new = frames_of(registry), registry.add({}, "JSON"), registry.add(True, "JSON")
    frames.open(known + b"{}")
    registry.fault = 403
    with pytest.raises(SetupError, match="grant this client"):
        frames.open(new + b"{}")


def test_without_leave_to_register_it_only_looks_up(registry):
    with pytest.raises(SetupError, match="register fivegate's schema"):
        frames_of(registry, register=False).frame("accepted", "outcome", "avro")
    frame = frames_of(registry).frame("accepted", "outcome", "avro")
    assert frames_of(registry, register=False).frame("accepted", "outcome", "avro") == frame
