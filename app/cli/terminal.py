"""What a person sees. Text from users and models is shown as text, never as markup or terminal codes."""

import logging
import re
from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

from fivegate.schemas.outcome import OUTCOMES
from fivegate.schemas.values import JsonObject

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

# Control characters, line separators and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def colour(outcome: str) -> str:
    return "green" if outcome == "accepted" else "red" if outcome.startswith("rejected") else "yellow"


def show_outcome(outcome: JsonObject) -> None:
    name = outcome["outcome"]
    text = Text.assemble((f"{name:<19}", colour(name)), " ", plain(outcome["id"]))
    for reason in outcome["reasons"]:
        place = f" at {plain(reason['path'])}" if reason["path"] else ""
        text += Text.assemble("\n  ", (reason["code"], "bold"), place, ": ", plain(reason["message"]))
    out.print(text, soft_wrap=True)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in OUTCOMES if counts.get(name)) or "no submissions"


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def log_to_stderr(role: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _OneLine(f"%(asctime)s %(levelname)-7s {role:<9} %(message)s", "%Y-%m-%dT%H:%M:%S%z")
    )
    logger = logging.getLogger("fivegate")
    logger.addHandler(handler)
    logger.setLevel(level)
