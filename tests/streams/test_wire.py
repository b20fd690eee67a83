"""Old and new workers run together, so each must read what the other writes."""

import json
from dataclasses import replace
from io import BytesIO

import fastavro
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form
from hypothesis import given
from hypothesis import strategies as st

from fivegate.schemas.record import Arrival, KeyEntry, Origin, Record
from fivegate.schemas.submission import Envelope
from fivegate.schemas.tables import RowKey
from fivegate.streams import wire

from support.projects import NOW, source, submission

ORIGIN = Origin("fivegate.raw", 3, 2**40)
HEADER_BYTES = 10


def record(**extra_fields):
    sent = submission({"title": "نشتی"}, sources=[source("P-101 leaks")])
    envelope = Envelope.model_validate({name: sent[name] for name in sent.keys() - {"output"}})
    return Record(
        Arrival(ORIGIN, NOW, json.dumps(sent | extra_fields).encode(), b"\xff\x00", "00-trace", "raw:0:1"),
        envelope,
        action_key=envelope.action_key,
        payload=sent["output"],
        repairs=[{"repair": "fence"}],
        rows={RowKey("assets", "north", ("P-101", 2)): {"weight": 1.0}, RowKey("units", None, ("kg",)): None},
        command={"count": 2**53 - 1},
        trail=[{"gate": "structure"}],
        plan={"system": "cmms"},
    )


def as_written_by(schema, data, **values):
    """The same record from a release with `schema`, and what that release publishes."""
    fields = fastavro.schemaless_reader(BytesIO(data[HEADER_BYTES:]), wire.SCHEMA)
    name = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    body = BytesIO()
    fastavro.schemaless_writer(body, schema, fields | values)
    return b"\xc3\x01" + bytes.fromhex(name) + body.getvalue(), {f"schema/{name}": schema}


def test_a_record_and_a_key_come_back_unchanged():
    assert wire.decode(wire.encode(record()), {}.__getitem__) == record()
    entry = KeyEntry("digest", "attempt-1", ORIGIN, NOW)
    assert wire.decode_key(wire.encode_key(entry)) == entry


def test_a_gate_that_needs_no_sources_gets_all_the_rest():
    whole = record(context={"price": 1.0, "tags": ["a"]}, deadline="2026-01-31T09:00:00.000001+03:30")
    whole.envelope = whole.arrival.read_envelope()
    light = wire.decode(wire.encode(whole), {}.__getitem__, sources=False)
    assert light == replace(whole, envelope=whole.envelope.model_copy(update={"sources": None}))
    assert wire.decode(wire.encode(light), {}.__getitem__) == whole


@given(st.integers(0, 20_000), st.none() | st.binary(), st.none() | st.binary())
def test_we_write_the_very_bytes_that_the_avro_library_would(length, key, envelope):
    data = wire.encode(Record(Arrival(ORIGIN, NOW, b"x" * length, key, envelope=envelope), Envelope()))
    assert as_written_by(wire.SCHEMA, data, key=key, envelope=envelope)[0] == data


def test_a_release_publishes_its_schema_under_the_name_that_its_records_carry():
    data = wire.encode(record())
    assert as_written_by(wire.SCHEMA, data) == (data, {wire.SCHEMA_ENTRY: wire.SCHEMA})


def test_the_fields_that_a_newer_release_adds_are_skipped():
    newer = wire.SCHEMA | {"fields": [{"name": "hops", "type": "long", "default": 0}, *wire.SCHEMA["fields"]]}
    ours = record(field_of_a_newer_envelope=True)
    data, published = as_written_by(newer, wire.encode(ours), hops=7)
    assert wire.decode(data, published.__getitem__) == ours


def test_a_schema_that_was_never_published_is_not_guessed_at():
    reordered = wire.SCHEMA | {"fields": wire.SCHEMA["fields"][::-1]}
    data, published = as_written_by(reordered, wire.encode(record()))
    assert wire.decode(data, published.__getitem__) == record()
    with pytest.raises(KeyError):
        wire.decode(data, {}.__getitem__)
