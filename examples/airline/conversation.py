"""A short conversation with a scripted model, against this project while `fivegate run` serves it."""

import json
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fivegate.clients import ToolResult, Tools

_STYLES = {"customer": "cyan", "model": "magenta", "fivegate": "green", "app": "yellow"}
_SCREEN = Console()


def say(who: str, words: str) -> None:
    line = Table.grid(padding=(0, 2))
    line.add_column(width=8, justify="right", style=_STYLES[who])
    line.add_row(who, Text(words))
    _SCREEN.print(line)


def heard(result: ToolResult) -> ToolResult:
    say("fivegate", result.text.removeprefix("[fivegate] ") + "\n")
    return result


def cancel(tools: Tools, reservation: str, call_id: str) -> ToolResult:
    arguments = json.dumps({"reservation_id": reservation})
    say("model", f"cancel_reservation {arguments}")
    return heard(tools.call("cancel_reservation", arguments, call_id))


def main() -> None:
    with Tools(".", "chat-1", actor="customer-1", timeout=120) as tools:
        say("customer", "Please cancel my business flight to BBB.")
        cancel(tools, "RES-3", "call-1")
        if (question := cancel(tools, "RES-7", "call-2").confirmation) is None:
            sys.exit("The customer was not asked. Has RES-7 been cancelled already?")
        say("app", question.message)
        say("customer", "Yes.")
        first = heard(tools.confirm(question.id, True))
    say("app", "The agent's process dies before the model gets that reply. Another takes over.\n")
    with Tools(".", "chat-1", actor="customer-1", timeout=120) as tools:
        retry = cancel(tools, "RES-7", "call-3")
    if first.receipt is None or retry.receipt != first.receipt:
        sys.exit("The retry did not get the first receipt.")
    _SCREEN.print("The rules would now say already_cancelled. The retry got the first receipt instead.")


if __name__ == "__main__":
    main()
