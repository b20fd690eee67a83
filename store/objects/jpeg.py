"""Whether a JPEG holds all of its picture. A decoder paints what is missing grey, and Pillow does not say."""

import re
from collections.abc import Iterator

from fivegate.store.objects.media import UnfitImage

# Each scan of a progressive JPEG is a pass over every pixel, and takes only a few bytes to ask for.
_MAX_SCANS = 256

_START_OF_SCAN, _END_OF_IMAGE, _FIRST_RESTART = 0xDA, 0xD9, 0xD0
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = {0xC2, 0xC6, 0xCA, 0xCE}
_FIRST_ARITHMETIC_FRAME = 0xC9
_COEFFICIENTS = range(64)
# Any marker but those that have no length, such as the restarts within a scan.
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_FILLER = bytes(range(1, 255, 5)) + bytes(64)


def padded(data: bytes) -> bytes:
    """The file with noise after each scan, which changes the picture only if that scan ends too soon.

    Raises `UnfitImage` if whole scans or intervals are missing.
    """
    parts: list[bytes] = []
    frame = copied = scans = 0
    unseen: set[tuple[int, int]] = set()
    for marker, body, start, end in _segments(data):
        if marker in _FRAMES:
            frame = marker
            unseen = {(component, each) for component in body[6::3] for each in _COEFFICIENTS}
        elif marker == _START_OF_SCAN:
            if (scans := scans + 1) > _MAX_SCANS:
                raise UnfitImage("damaged", f"it has more than {_MAX_SCANS} scans")
            unseen -= _completed(body, progressive=frame in _PROGRESSIVE_FRAMES)
            parts += (data[copied:end], _FILLER, _next_restart(data, start, end), _FILLER)
            copied = end
    if unseen:
        raise UnfitImage("damaged", "it ends before its last scan")
    # An arithmetic coder may leave out the zeros that a scan ends with.
    return data if frame >= _FIRST_ARITHMETIC_FRAME else b"".join([*parts, data[copied:]])


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int, int]]:
    """Of the first picture: each marker, its body, and the span from there to the next."""
    found = _MARKER.search(data)
    while found and found[1][0] != _END_OF_IMAGE:
        marker, body = found[1][0], found.end() + 2
        start = max(body, found.end() + int.from_bytes(data[found.end() : body]))
        found = _MARKER.search(data, start)
        end = found.start() if found else len(data)
        # Any number of 0xFF may stand before a marker.
        yield marker, data[body:start], start, start + len(data[start:end].rstrip(b"\xff"))


def _completed(header: bytes, *, progressive: bool) -> set[tuple[int, int]]:
    """The coefficients of each component that a scan gives to their last bit."""
    first, last, bits = header[-3:]
    band = _COEFFICIENTS if not progressive else () if bits & 0x0F else range(first, last + 1)
    return {(component, each) for component in header[1:-3:2][:4] for each in band}


def _next_restart(data: bytes, start: int, end: int) -> bytes:
    count = 0
    for restart in _RESTART.finditer(data, start, end):
        if restart[1][0] != _FIRST_RESTART + count % 8:
            raise UnfitImage("damaged", "a part of a scan is missing")
        count += 1
    return bytes([0xFF, _FIRST_RESTART + count % 8])
