"""How records and keys are written on internal topics."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from importlib.resources import files
from io import BytesIO
from typing import Any

import fastavro
import orjson
from fastavro.schema import fingerprint, to_parsing_canonical_form
from pydantic import TypeAdapter

from fivegate.schemas.record import Arrival, KeyEntry, Origin, Record
from fivegate.schemas.submission import Envelope
from fivegate.schemas.tables import RowKey
from fivegate.schemas.values import Json, parse_time

SCHEMA = json.loads(files(__package__).joinpath("record.avsc").read_bytes())

_PARSED = fastavro.parse_schema(SCHEMA)
_FINGERPRINT = fingerprint(to_parsing_canonical_form(SCHEMA), "CRC-64-AVRO")
# Avro's single-object encoding: a marker, and then the fingerprint of the writer's schema.
_MARKER = b"\xc3\x01"
_HEADER = _MARKER + bytes.fromhex(_FINGERPRINT)
_NULL, _NOT_NULL = b"\x00", b"\x02"
_RELEASE = b"release "
_validate_envelope = TypeAdapter(Envelope).validator.validate_python
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)

# Each release publishes its schema under this name, so that any other can read what it writes.
SCHEMA_ENTRY = f"schema/{_FINGERPRINT}"


def from_milliseconds(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def to_milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def encode(record: Record) -> bytes:
    """Most of it has the contract's shape, and one JSON field costs far less than many of Avro's."""
    arrival, origin = record.arrival, record.arrival.origin
    envelope = {name: field for name, field in vars(record.envelope).items() if field is not None}
    envelope.pop("sources", None)
    state = {
        "envelope": envelope,
        "origin": (origin.topic, origin.partition, origin.offset),
        "received_at": arrival.received_at,
        "traceparent": arrival.traceparent,
        "replay_of": arrival.replay_of,
        "bare": arrival.bare,
        "action_key": record.action_key,
        "payload": record.payload,
        "repairs": record.repairs,
        "rows": [(*key, row) for key, row in record.rows.items()],
        "command": record.command,
        "trail": record.trail,
        "plan": record.plan,
    }
    # The fields of `SCHEMA`, in order. The library's writer takes five times as long over them.
    parts = [_HEADER, _length(len(arrival.value)), arrival.value]
    for optional in (arrival.key, arrival.envelope):
        parts += (_NULL,) if optional is None else (_NOT_NULL, _length(len(optional)), optional)
    text = orjson.dumps(state)
    return b"".join((*parts, _length(len(text)), text))


@lru_cache(maxsize=16_384)
def _length(count: int) -> bytes:
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, "long", count)
    return buffer.getvalue()


def decode(data: bytes, published: Callable[[str], Json], *, sources: bool = True) -> Record:
    """`published` gives the entry of that name in the `contracts` topic.

    The envelope's `sources` cost a second reading of the submission, which most gates can do without.
    """
    buffer = BytesIO(data)
    header = buffer.read(len(_HEADER))
    if not header.startswith(_MARKER):
        raise ValueError("not an Avro single object")
    writer = _PARSED if header == _HEADER else published(f"schema/{header[len(_MARKER) :].hex()}")
    fields: Any = fastavro.schemaless_reader(buffer, writer, None if writer is _PARSED else _PARSED)
    state = orjson.loads(fields["state"])
    arrival = Arrival(
        Origin(*state["origin"]),
        datetime.fromisoformat(state["received_at"]),
        fields["submission"],
        fields["key"],
        state["traceparent"],
        state["replay_of"],
        fields["envelope"],
        state["bare"],
    )
    return Record(
        arrival,
        arrival.read_envelope() if sources else _validate_envelope(state["envelope"], extra="ignore"),
        state["action_key"],
        state["payload"],
        state["repairs"],
        {RowKey(table, tenant, tuple(key)): row for table, tenant, key, row in state["rows"]},
        state["command"],
        state["trail"],
        state["plan"],
    )


def encode_release(record: Record) -> bytes:
    """Tells the effect gate that this record's command had no effect, so its key is free again."""
    return _RELEASE + orjson.dumps([record.action_key, record.arrival.origin])


def decode_release(data: bytes) -> tuple[str, Origin] | None:
    """None for anything else."""
    try:
        match orjson.loads(data.removeprefix(_RELEASE)) if data.startswith(_RELEASE) else None:
            case [str(action_key), dict(origin)]:
                return action_key, Origin(**origin)
    except (ValueError, TypeError):
        pass
    return None


def encode_key(entry: KeyEntry) -> bytes:
    return orjson.dumps(entry._asdict(), option=orjson.OPT_UTC_Z)


def decode_key(data: bytes) -> KeyEntry:
    fields = orjson.loads(data)
    return KeyEntry(
        fields["command_digest"], fields["id"], Origin(**fields["origin"]), parse_time(fields["taken_at"])
    )
