"""Draws a card from a prompt: the passages that it quotes, in the last colour that it names."""

import re
from bisect import bisect_right
from io import BytesIO

from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*+)"?')
_COLOUR = re.compile(r"#[0-9a-fA-F]{6}\b")
_DEFAULT_COLOUR = "#1f4e79"
_MAX_CHARACTERS = 200
_MAX_DETAILS = 3
_MARGIN = 96
_LOGO = 132
_INK = "#101828"

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_card(prompt: str, size: tuple[int, int], logo: Image.Image | None) -> bytes:
    """A PNG. The first passage is the headline, and the next few are details."""
    passages = [re.sub(r"\\(.)", r"\1", passage) for passage in _QUOTED.findall(prompt)] or [prompt]
    headline, *details = (" ".join(text.split())[:_MAX_CHARACTERS] for text in passages[: 1 + _MAX_DETAILS])
    *_, colour = _DEFAULT_COLOUR, *_COLOUR.findall(_QUOTED.sub("", prompt))
    card = _background(size, colour)
    pen = ImageDraw.Draw(card, "RGBA")
    width, height = size
    room = width - 2 * _MARGIN

    if logo is not None:
        fitted = logo.convert("RGBA")
        fitted.thumbnail((_LOGO - 28, _LOGO - 28))
        pen.rounded_rectangle((_MARGIN, _MARGIN, _MARGIN + _LOGO, _MARGIN + _LOGO), 28, "white")
        left, top = (_MARGIN + (_LOGO - side) // 2 for side in fitted.size)
        card.paste(fitted, (left, top), fitted)

    font, top = ImageFont.load_default(36), height - _MARGIN - 56 * len(details)
    for row, detail in enumerate(details):
        pen.text((_MARGIN, top + 56 * row + 10), _lines(detail, font, room, 1)[0], "#e4e9f0", font)
    pen.rounded_rectangle((_MARGIN, top - 36, _MARGIN + 120, top - 28), 4, "white")

    points = 88 if len(headline) <= 48 else 68
    font, leading = ImageFont.load_default(points), round(points * 1.2)
    lines = _lines(headline, font, room, (top - 72 - _MARGIN - _LOGO - 16) // leading)
    for row, line in enumerate(lines):
        pen.text((_MARGIN, top - 72 - leading * (len(lines) - row)), line, "white", font, stroke_width=1)

    file = BytesIO()
    card.save(file, "PNG")
    return file.getvalue()


def _background(size: tuple[int, int], colour: str) -> Image.Image:
    card = ImageOps.colorize(Image.linear_gradient("L").resize(size), ImageColor.getrgb(colour), _INK)
    for radius in (520, 370, 220):
        # Drawn large and then reduced, since Pillow does not smooth a circle's edge.
        disc = Image.new("L", (4 * radius, 4 * radius))
        ImageDraw.Draw(disc).circle((2 * radius, 2 * radius), 2 * radius - 2, 16)
        card.paste("white", (size[0] - 120 - radius, 80 - radius), disc.reduce(2))
    return card


def _lines(text: str, font: _Font, room: int, most: int) -> list[str]:
    """Break at spaces, or within a word that is wider than the card. What does not fit ends in dots."""
    lines: list[str] = []
    while len(lines) < most - 1 and (end := _fitting(text, font, room)) < len(text):
        space = text.rfind(" ", 0, end + 1)
        end = space if space > 0 else end
        lines.append(text[:end])
        text = text[end:].lstrip()
    if font.getlength(text) > room:
        text = text[: _fitting(text, font, room - font.getlength("..."))].rstrip() + "..."
    return [*lines, text]


def _fitting(text: str, font: _Font, room: float) -> int:
    """How many characters fit."""
    return bisect_right(range(1, len(text) + 1), room, key=lambda end: font.getlength(text[:end]))
