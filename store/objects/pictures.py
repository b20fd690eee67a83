"""Decodes untrusted bytes as a picture, at a bounded cost."""

import zlib
from io import BytesIO

from PIL import Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from fivegate.store.objects import jpeg, png
from fivegate.store.objects.media import UnfitImage, media_type

# Named one by one, so that no other of Pillow's parsers ever sees the bytes.
_READERS: dict[str, type[ImageFile.ImageFile]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
}


def decode(data: bytes, max_pixels: int) -> Image.Image:
    """The whole picture, turned as it would be shown. Raises `UnfitImage`."""
    kind = media_type(data)
    try:
        picture = _READERS[kind](BytesIO(data))
        width, height = picture.size
        if width * height > max_pixels:
            raise UnfitImage(
                "too_many_pixels", f"it has {width} by {height} pixels, and the limit is {max_pixels}"
            )
        if getattr(picture, "is_animated", False):
            raise UnfitImage("animated", "it has several frames, and only one could be checked")
        if kind == "image/png":
            png.require_every_row(data)
        elif kind == "image/jpeg" and _pixels(_READERS[kind](BytesIO(jpeg.padded(data)))) != _pixels(picture):
            raise UnfitImage("damaged", "a scan ends before the picture does")
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
    except UnfitImage:
        raise
    except Exception:
        # Pillow's parsers raise errors of many kinds on bad bytes.
        raise UnfitImage("damaged", f"it begins as {kind}, but does not decode") from None
    return picture


def _pixels(picture: Image.Image) -> int:
    """A checksum, so that two large pictures need not be held at once."""
    return zlib.crc32(picture.tobytes())


def not_blank(data: bytes, kind: str) -> str | None:
    """A content policy: some generators answer a request that they will not draw with one flat colour."""
    picture = _READERS[kind](BytesIO(data)).convert("RGBA")
    invisible = picture.getchannel("A").getbbox() is None
    return "blank" if invisible or picture.getcolors(1) else None
