"""How a call stands: by its own outcome, by the ledger, or else by the outcome topics."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from fivegate.clients.agents import results
from fivegate.clients.agents.memory import Call
from fivegate.clients.agents.results import Confirmation
from fivegate.clients.agents.steps import Steps, Wait
from fivegate.clients.agents.toolbox import Toolbox
from fivegate.reconcile.ledger.entries import ENTRIES, Effect
from fivegate.reconcile.review import reviews
from fivegate.reconcile.review.request import Request
from fivegate.schemas.records.outcome import Outcome
from fivegate.store.database.schema import effects, intents

_LEDGER_SECONDS = 0.05
# The topics cost more to read than the ledger.
_TOPICS_PAUSE = timedelta(milliseconds=500)


@dataclass(frozen=True)
class Standing:
    """Waits for the call to end, `until` then."""

    toolbox: Toolbox
    call: Call
    person: str | None
    has_system: bool
    until: datetime

    def by(self, outcome: Outcome | None) -> Steps:
        """`outcome` is the call's own, if it came in time."""
        if outcome is None:
            return results.unknown()
        if outcome.outcome == "indeterminate_effect":
            effect = holder(self.toolbox, self.call.action_key)
            return results.unknown(effect.receipt if effect and effect.intent.person == self.person else None)
        if outcome.outcome == "duplicate" and self.has_system:
            return (yield from self.found())
        return self._of(outcome, is_new=True)

    def found(self, *, is_new: bool = False) -> Steps:
        """For a call whose outcome went to another process, or to none."""
        clock = self.toolbox.ledger.clock
        look_at = clock()
        while True:
            effect = holder(self.toolbox, self.call.action_key) if self.has_system else None
            if effect and effect.intent.person != self.person:
                return results.unknown()
            if effect and effect.state == "confirmed":
                receipt = {**(effect.receipt or {}), "system": effect.system}
                return results.carried_out(receipt, is_new=is_new)
            if effect and effect.attention and effect.state != "ready":
                return results.unknown()
            if effect is None and clock() >= look_at:
                if outcome := self._published():
                    return self._of(outcome, is_new=is_new)
                look_at = clock() + _TOPICS_PAUSE
            if clock() >= self.until:
                return results.unknown()
            yield Wait(_LEDGER_SECONDS)

    def has_left_a_trace(self) -> bool:
        return bool(holder(self.toolbox, self.call.action_key) or self._published())

    def _published(self) -> Outcome | None:
        """The outcome that ended the call, or the attempt that it repeats."""
        call = self.call
        ended = [
            each
            for each in self.toolbox.outcomes_of(call.intent, self.toolbox.memory.began(call))
            if each.action_key == call.action_key and each.outcome != "indeterminate_effect"
        ]
        own = (it for it in ended if it.replay_of == call.awaits and (call.awaits or it.id == call.id))
        outcome = next(own, None)
        if outcome and outcome.duplicate_of and self.has_system:
            return next((it for it in ended if it.origin.to_json() == outcome.duplicate_of["origin"]), None)
        return outcome

    def _of(self, outcome: Outcome, *, is_new: bool) -> results.ToolResult:
        if outcome.outcome in ("accepted", "duplicate"):
            is_new = is_new and outcome.outcome == "accepted"
            return results.carried_out(
                outcome.receipt, is_new=is_new, command=outcome.command if is_new else None
            )
        if outcome.outcome == "review" and (request := Request.of(outcome.to_json())).kind == "confirm":
            return results.to_confirm(self._confirmation(request), outcome.reasons)
        return results.stopped(outcome)

    def _confirmation(self, request: Request) -> Confirmation:
        """Entered here too, so that it can be answered at once, however far behind the reconciler is."""
        ledger = self.toolbox.ledger
        with ledger.turn() as turn:
            reviews.enqueue(turn, [request.outcome])
        first = reviews.find(ledger, request.id)
        words, lasts = first.question
        return Confirmation(first.id, words, first.requested_at + lasts)


def holder(toolbox: Toolbox, action_key: str) -> Effect | None:
    query = ENTRIES.where(intents.c.action_key == action_key, effects.c.state != "void")
    with toolbox.ledger.reading() as (connection, _):
        row = connection.execute(query).first()
    return None if row is None else Effect.from_row(row)
