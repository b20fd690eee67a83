"""The README's chart: a panel of bars for each measure."""

from collections.abc import Mapping
from html import escape

_NAMES_WIDTH, _PANEL_WIDTH, _BAR_WIDTH = 150, 300, 220
_TOP, _ROW = 44, 32


def bars(panels: Mapping[str, Mapping[str, float]], ours: str) -> str:
    """SVG. Every panel has the same names, and a linear scale of its own from zero."""
    names = [*next(iter(panels.values()))]
    width, height = _NAMES_WIDTH + _PANEL_WIDTH * len(panels), _TOP + _ROW * len(names) + 8
    parts = [f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>']
    for row, name in enumerate(names):
        parts.append(_text(_NAMES_WIDTH - 12, _TOP + _ROW * row + 16, name, 'text-anchor="end"'))
    for column, (title, values) in enumerate(panels.items()):
        left = _NAMES_WIDTH + _PANEL_WIDTH * column
        parts.append(_text(left, 26, title, 'font-weight="600"'))
        for row, name in enumerate(names):
            top, length = _TOP + _ROW * row, _BAR_WIDTH * values[name] / max(values.values())
            colour = "#0b6e5f" if name == ours else "#aab2bb"
            parts.append(f'<rect x="{left}" y="{top}" width="{length:.1f}" height="22" fill="{colour}"/>')
            parts.append(_text(left + length + 6, top + 16, f"{values[name]:,.0f}"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="14" fill="#1f2328">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'
