"""How records and keys are written on internal topics."""

import zlib
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import orjson
from msgspec import json, msgpack

from fivegate.schemas.records.record import KeyEntry, Origin, Record

# MessagePack, with every field under its name. A reader skips those that it does not know, and fills
# in defaults for those that are absent, so old and new workers can run together.
encode = msgpack.Encoder().encode
decode = msgpack.Decoder(Record).decode
encode_key = json.Encoder().encode
decode_key = json.Decoder(KeyEntry).decode

_RELEASE, _SQUEEZED = b"release ", b"zlib "
# More than any setting allows.
_MAX_RECORD_BYTES = 2**27
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


def squeezed(value: bytes, room: int) -> bytes:
    """For the rare record that is larger than its topic takes. It may still be so."""
    # Batches are bounded by the length of their values, so the padding keeps it from passing for small.
    return (_SQUEEZED + zlib.compress(value, 1)).ljust(room, b"\0")


def decode_if_ours(data: bytes | None) -> Record | None:
    """Others may have written to our topics."""
    try:
        if data and data.startswith(_SQUEEZED):
            data = zlib.decompressobj().decompress(data.removeprefix(_SQUEEZED), _MAX_RECORD_BYTES)
        record = decode(data or b"")
    except Exception:
        return None
    return record if record.payload_json else None


def key_of(record: Record) -> bytes | None:
    """The intent, as on `raw`, so that a batch from one partition goes on to one partition."""
    # Calls that differ only in their tool go to one partition, which holds the key of their plain intent.
    intent = (record.split and record.split.plain_intent) or record.envelope.intent
    return None if intent is None else intent.encode()


# Records that reach the broker together have one time.
@lru_cache(maxsize=1)
def from_milliseconds(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def to_milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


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
