"""Old and new workers run together, so each must read what the other writes."""

import json
from io import BytesIO

import fastavro
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form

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
