"""Redraws the manual's diagram of an effect's states: uv run python tests/draw_states.py"""

import re
from collections import defaultdict

from fivegate.reconcile.ledger.states import TRANSITIONS

from support import ROOT

PAGE = ROOT / "docs/reference/effects.md"


def diagram():
    # Events that join the same two states share an arrow.
    arrows = defaultdict(list)
    for state, changes in TRANSITIONS.items():
        for event, following in changes.items():
            arrows[state, following].append(event)
    lines = [f"    {start} --> {end}: {', '.join(events)}\n" for (start, end), events in arrows.items()]
    return f"```mermaid\nstateDiagram-v2\n{''.join(lines)}```"


if __name__ == "__main__":
    PAGE.write_text(re.sub(r"```mermaid\nstateDiagram.*?```", diagram(), PAGE.read_text(), flags=re.DOTALL))
