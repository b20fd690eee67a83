"""The demo's picture of the five gates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import shorten

import orjson
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from fivegate.cli.terminal import colour
from fivegate.gates.cel.expressions import show
from fivegate.runtime.logs import plain
from fivegate.schemas.records.outcome import REJECTION
from fivegate.schemas.records.record import GATES, GateName
from fivegate.schemas.values import JsonObject

_QUESTIONS: dict[GateName, str] = {
    "structure": "Is it whole and valid?",
    "semantics": "Is it true of our records?",
    "evidence": "Do its sources say so?",
    "policy": "May this person do it?",
    "effect": "Has it been done before?",
}
_BAR_WIDTH = 22


@dataclass
class Funnel:
    total: int
    reached: Counter[GateName] = field(default_factory=Counter)
    outcomes: list[JsonObject] = field(default_factory=list)

    def stopped_at(self, gate: GateName) -> list[JsonObject]:
        return [each for each in self.outcomes if each["gate"] == gate and each["outcome"] != "accepted"]

    def is_complete(self) -> bool:
        steps = sum(len({entry["gate"] for entry in outcome["trail"]}) for outcome in self.outcomes)
        return len(self.outcomes) >= self.total and self.reached.total() >= steps

    def __rich__(self) -> Table:
        table = Table(
            "gate", "", Column("in", justify="right"), "", Column("stopped", justify="right"), box=None
        )
        for gate in GATES:
            count, stopped = self.reached[gate], len(self.stopped_at(gate))
            table.add_row(
                gate,
                Text(_QUESTIONS[gate], "dim"),
                str(count),
                self._bar(count, "cyan"),
                Text(str(stopped), "red"),
            )
        accepted = sum(outcome["outcome"] == "accepted" for outcome in self.outcomes)
        table.add_row(Text("accepted", "bold green"), "", str(accepted), self._bar(accepted, "green"), "")
        return table

    def _bar(self, count: int, style: str) -> Text:
        return Text(("█" * round(_BAR_WIDTH * count / self.total)).ljust(_BAR_WIDTH), style)


def explanations(funnel: Funnel) -> Group:
    """One record that each gate stopped, for its most common reason that points at a field."""
    parts: list[RenderableType] = [Text("\nWhat each gate caught, for example:", "bold")]
    for gate in GATES:
        stopped = sorted(funnel.stopped_at(gate), key=lambda each: each["id"])
        telling = [each for each in stopped if each["outcome"] == REJECTION[gate]] or stopped
        telling = [each for each in telling if each["reasons"][0]["path"]] or telling
        for code, _ in Counter(each["reasons"][0]["code"] for each in telling).most_common(1):
            outcome = next(each for each in telling if each["reasons"][0]["code"] == code)
            name = outcome["outcome"]
            parts.append(Text.assemble("\n ", (name, colour(name)), " · ", (code, "bold")))
            story = Table(
                Column(style="dim", width=14), "", box=None, show_header=False, padding=(0, 0, 0, 3)
            )
            for label, text in _story(outcome):
                story.add_row(label, Text(plain(text)))
            parts.append(story)
    return Group(*parts, Text())


def receipts(funnel: Funnel) -> Group:
    """A few confirmed effects, and one of each kind that had something to overcome."""
    confirmed = [each for each in funnel.outcomes if each["receipt"]]
    if not confirmed:
        return Group()
    shown: dict[tuple[str, str], list[JsonObject]] = {}
    for outcome in confirmed:
        shown.setdefault((outcome["receipt"]["system"], _remark(outcome).partition(" by ")[0]), []).append(
            outcome
        )
    table = Table(box=None, show_header=False)
    for (system, remark), outcomes in sorted(shown.items()):
        for outcome in outcomes[: 1 if remark else 3]:
            receipt = Text(plain(f"{system} {outcome['receipt']['id']}"), "green")
            table.add_row(Text(plain(outcome["intent"])), "→", receipt, Text(plain(_remark(outcome))))
    return Group(
        Text(f"The systems of record confirmed {len(confirmed)} effects, for example:\n", "bold"),
        table,
        Text(),
    )


def _remark(outcome: JsonObject) -> str:
    if not outcome["receipt"]["answered"]:
        return "reply lost; found by asking, not sent again"
    decisions = [entry["decision"] for entry in outcome["trail"] if "decision" in entry]
    return f"approved by {decisions[0]['reviewer']}" if decisions else ""


def _story(outcome: JsonObject) -> Iterator[tuple[str, str]]:
    reason = outcome["reasons"][0]
    if outcome["command"] is not None:
        parts = [part for part in outcome["command"].values() if isinstance(part, str)]
        yield "the request", f"{outcome['actor'] or 'someone'} asks for: {' '.join(parts)}"
    elif outcome["payload"] is not None and reason["path"]:
        found = outcome["payload"]
        for step in reason["path"].split("/")[1:]:
            found = found[int(step)] if isinstance(found, list) else (found or {}).get(step)
        is_claim = isinstance(found, dict) and "evidence_refs" in found
        yield "the model said", f"{reason['path'][1:]} = {show(found['value'] if is_claim else found)}"
        if is_claim and outcome["gate"] == "evidence":
            for source in orjson.loads(outcome["submission"]["text"]).get("sources", ()):
                if source["id"] in found["evidence_refs"]:
                    yield f"citing {source['id']}", shorten(source.get("text") or "", 120, placeholder=" …")
    elif reason["path"]:
        yield "the model set", reason["path"][1:]
    yield "but", reason["message"]
