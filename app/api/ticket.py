"""What a submission's location holds: all that any replica needs to find its outcome, so none is stored."""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Self

from msgspec import Meta, MsgspecError, Struct, msgpack

from fivegate.schemas.records.outcome import OUTCOMES

_Number = Annotated[int, Meta(ge=0, lt=2**31)]
_Offset = Annotated[int, Meta(ge=0, lt=2**62)]
_OneEach = Meta(min_length=len(OUTCOMES), max_length=len(OUTCOMES))


class Ticket(Struct, frozen=True, array_like=True):
    """It is not signed, and grants nothing: an outcome is shown only to those who may see that outcome."""

    tenant: str
    key: bytes
    # Where it stands in `raw`.
    partition: _Number
    offset: _Offset
    # The start of the submission's digest, since offsets start over if a topic is made again.
    digest: Annotated[bytes, Meta(min_length=8, max_length=8)]
    sent_ms: _Offset
    # For each of `OUTCOMES`: the key's partition, and where that ended before the submission was sent.
    starts: Annotated[tuple[tuple[_Number, _Offset], ...], _OneEach]

    def __str__(self) -> str:
        packed = msgpack.encode(self)
        return urlsafe_b64encode(packed + _checksum(packed)).decode().rstrip("=")

    @classmethod
    def read(cls, text: str) -> Self | None:
        """None for a location that was mistyped or cut, which would otherwise be pending for ever."""
        try:
            ticket = msgpack.decode(urlsafe_b64decode(text + "==")[:-4], type=cls)
        except (ValueError, MsgspecError, RecursionError):
            return None
        return ticket if str(ticket) == text else None


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
