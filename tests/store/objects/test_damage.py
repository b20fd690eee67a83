"""A picture that lacks a part is damaged, even where a decoder would paint the rest."""

import random
import struct
import zlib

import pytest
from PIL import Image

from fivegate.store.objects.media import UnfitImage
from fivegate.store.objects.pictures import decode

from support.images import encoded

END = b"\xff\xd9"
JPEGS = {
    "grey": ("L", {}),
    "colour": ("RGB", {"optimize": True}),
    "CMYK": ("CMYK", {}),
    "progressive": ("RGB", {"progressive": True}),
    "restarts": ("RGB", {"restart_marker_blocks": 1}),
    "progressive restarts": ("RGB", {"progressive": True, "restart_marker_rows": 1}),
}


def noise(mode, size=(45, 37)):
    return Image.frombytes("RGB", size, random.Random(1).randbytes(3 * size[0] * size[1])).convert(mode)


def problem(data):
    try:
        decode(data, 10**6)
    except UnfitImage as unfit:
        return unfit.code
    return None


@pytest.mark.parametrize(("mode", "options"), JPEGS.values(), ids=JPEGS)
def test_a_jpeg_that_is_cut_anywhere_is_damaged(mode, options):
    whole = encoded(noise(mode), "JPEG", comment=b"\xff\xda\xff\xd9", **options)
    for sound in (whole, whole + whole[:200], whole[:-2] + b"\0\0\xff\xff" + END):
        assert problem(sound) is None
    markers = [at for at in range(3, len(whole) - 8) if whole[at] == 0xFF and whole[at + 1]]
    for cut in {*markers, *range(3, len(whole) - 8, 23)}:
        assert problem(whole[:cut] + END) == "damaged", cut


def test_a_jpeg_that_has_lost_an_interval_is_damaged():
    whole = encoded(noise("L"), "JPEG", restart_marker_blocks=1)
    assert problem(whole[: whole.index(b"\xff\xd1")] + whole[whole.index(b"\xff\xd2") :]) == "damaged"


def png(width, height, depth, colour, interlaced, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    packed = zlib.compress(rows)
    chunks = [b"IHDR" + header, b"IDAT" + packed[:5], b"IDAT" + packed[5:], b"IEND"]
    framed = (struct.pack(">I", len(it) - 4) + it + struct.pack(">I", zlib.crc32(it)) for it in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("header", "size", "last_row"),
    [
        ((5, 4, 8, 2, 0), 64, 16),
        ((9, 3, 1, 0, 0), 9, 3),
        ((2, 2, 16, 6, 0), 34, 17),
        ((8, 8, 8, 0, 1), 79, 9),
        ((1, 2, 8, 0, 1), 4, 2),
    ],
)
def test_a_png_needs_every_row(header, size, last_row):
    assert problem(png(*header, bytes(size))) is None
    assert {problem(png(*header, bytes(size - lost))) for lost in (1, last_row)} == {"damaged"}


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA"])
def test_a_png_is_sound_until_its_rows_change(mode):
    whole = encoded(noise(mode), compress_level=0)
    assert problem(whole) is None
    assert problem(whole[:-25] + bytes([whole[-25] ^ 1]) + whole[-24:]) == "damaged"
