"""What kind of image some bytes really are."""

import re

from fivegate.schemas.errors import FivegateError

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}


class UnfitImage(FivegateError):
    """Bytes that cannot serve as an image. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def media_type(data: bytes) -> str:
    """Read from the bytes, never from a name. Raises `UnfitImage`."""
    for kind, signature in _SIGNATURES.items():
        if signature.match(data):
            return kind
    raise UnfitImage("not_an_image", "it is not a PNG, JPEG or WebP image")
