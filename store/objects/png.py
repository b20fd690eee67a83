"""Whether a PNG holds all of its picture. Pillow leaves the missing rows black, and does not say."""

import struct
import zlib
from collections.abc import Iterator

from fivegate.store.objects.media import UnfitImage

_SIGNATURE_BYTES = 8
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Of each pass of an interlaced picture: its first column and row, and the steps between them.
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_INFLATED_AT_ONCE = 4096


def require_every_row(data: bytes) -> None:
    """For a picture whose size is known to be within the limit. Raises `UnfitImage`."""
    inflater, missing, has_begun = zlib.decompressobj(), 0, False
    for kind, body, checksum in _chunks(data):
        if kind == b"IHDR" and not has_begun:
            missing = _row_bytes(body)
        elif kind == b"IDAT":
            if zlib.crc32(body, zlib.crc32(kind)) != checksum:
                raise UnfitImage("damaged", "its rows do not match their checksum")
            has_begun = True
            for start in range(0, len(body), _INFLATED_AT_ONCE):
                if missing > 0 and not inflater.eof:
                    missing -= len(inflater.decompress(body[start : start + _INFLATED_AT_ONCE], missing))
    if missing > 0:
        raise UnfitImage("damaged", "it has fewer rows than it declares")


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    start = _SIGNATURE_BYTES
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if kind == b"IEND":
            return
        end = start + 8 + length
        yield kind, data[start + 8 : end], int.from_bytes(data[end : end + 4])
        start = end + 4


def _row_bytes(header: bytes) -> int:
    width, height, depth, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", header)
    total = 0
    for left, top, across, down in _PASSES if interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            # A row begins with the number of its filter.
            total += len(range(top, height, down)) * (1 + (columns * depth * _CHANNELS[colour] + 7) // 8)
    return total
