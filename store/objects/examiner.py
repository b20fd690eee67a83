"""Measures an image, and asks the content policy about it."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import NamedTuple

from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.settings.objects import ObjectSettings
from fivegate.store.objects.media import media_type

POLICY_ENTRY_POINTS = "fivegate.content_policies"

_MAX_OBJECTION = 200


class PolicyFailed(FivegateError):
    """The content policy gave no answer, which is never taken for consent."""


class Measures(NamedTuple):
    media_type: str
    width: int
    height: int
    objection: str | None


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
