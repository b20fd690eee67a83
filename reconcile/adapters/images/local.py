"""The adapter `local-images`: draws a card in this process, with no model and at no cost."""

from datetime import timedelta

from fivegate.reconcile.adapters.images.card import draw_card
from fivegate.reconcile.adapters.images.generator import SIZES, Generated, ImageAdapter, ImageCommand
from fivegate.reconcile.adapters.interface import Refused, Surroundings
from fivegate.schemas.mistakes import validated
from fivegate.schemas.values import JsonObject, Model
from fivegate.store.objects.media import UnfitImage
from fivegate.store.objects.pictures import decode


class _NoOptions(Model):
    pass


class LocalImages(ImageAdapter):
    # Drawing is free and the store keeps the first asset for good, so a repeat is always harmless.
    honours_key_for: timedelta | None = timedelta(days=3650)

    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        validated(_NoOptions, options)
        super().__init__(surroundings)
        self._max_pixels = surroundings.settings.objects.max_pixels

    def generate(self, command: ImageCommand, upload: bytes | None) -> Generated | Refused:
        try:
            logo = None if upload is None else decode(upload, self._max_pixels)
        except UnfitImage:
            return Refused("invalid_command")
        return Generated(draw_card(command.prompt, SIZES[command.aspect_ratio], logo), {"images": 1})

    def close(self) -> None:
        pass
