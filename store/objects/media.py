"""What some bytes really are, and whether the content policy objects to them."""

import re
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import NamedTuple

from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.settings.objects import ObjectSettings

POLICY_ENTRY_POINTS = "fivegate.content_policies"

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
}
_MAX_OBJECTION = 200


class UnfitImage(FivegateError):
    """Bytes that cannot serve as an image. `code` is stable."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class PolicyFailed(FivegateError):
    """The content policy gave no answer, which is never taken for consent."""


class Measures(NamedTuple):
    media_type: str
    width: int
    height: int
    objection: str | None


def media_type(data: bytes) -> str:
    """Read from the bytes, never from a name. Raises `UnfitImage`."""
    for kind, signature in _SIGNATURES.items():
        if signature.match(data):
            return kind
    raise UnfitImage("not_an_image", "it is not a PNG, JPEG or WebP image")


class Examiner:
    """One examination, for uploads and generated assets alike."""

    def __init__(self, settings: ObjectSettings) -> None:
        self._max_pixels, self._policy = settings.max_pixels, None
        if (name := settings.content_policy) is not None:
            installed = entry_points(group=POLICY_ENTRY_POINTS)
            if name not in installed.names:
                complaint = f"no entry point '{name}' in {POLICY_ENTRY_POINTS}"
                raise Mistake(complaint + suggestion(name, installed.names), "objects", "content_policy")
            self._policy = installed[name]

    def measure(self, data: bytes) -> Measures:
        """Raises `UnfitImage`. The content policy sees only what has decoded within the limits."""
        # Pillow is slow to import, and most workers never meet an image.
        from fivegate.store.objects.pictures import decode

        width, height = decode(data, self._max_pixels).size
        return Measures(media_type(data), width, height, self._objection(data))

    def _objection(self, data: bytes) -> str | None:
        if self._policy is None:
            return None
        name = self._policy.name
        try:
            judge: Callable[[bytes, str], object] = self._policy.load()
        except Exception as error:
            raise SetupError(f"the content policy '{name}' does not load: {error!r}") from None
        try:
            objection = judge(data, media_type(data))
        except Unavailable:
            raise
        except Exception as error:
            raise PolicyFailed(f"the content policy '{name}' raised {type(error).__name__}") from None
        if objection is None:
            return None
        if not (isinstance(objection, str) and objection):
            raise PolicyFailed(f"the content policy '{name}' must return None or an objection in words")
        return objection[:_MAX_OBJECTION]
