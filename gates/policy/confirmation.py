"""The person's own yes to a command, in the policy's words. It grants nothing that the rules do not."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, cast

from msgspec.structs import replace

from fivegate.gates.cel.expressions import Message, Scope, show
from fivegate.gates.cel.library import Failure, Variables
from fivegate.gates.cel.results import Unbuildable
from fivegate.gates.policy.tier import Tier, faults
from fivegate.gates.verdict import Judging, Verdict
from fivegate.schemas.contracts.policy import ConfirmTerms
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.own_tables import DECISIONS, Question
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.values import digest_json, format_time

MAX_WORDS = 4000

_DECLINED = Reason("declined", "", "the person was asked to confirm this command, and said no")
_NOBODY = Reason("not_permitted", "", "it needs a person's confirmation, and names no person")
# These shape letters, and cannot hide or move any.
_JOINERS = "\u200c\u200d"


class Confirmation:
    def __init__(self, rules: Mapping[str, ConfirmTerms], scope: Scope) -> None:
        self.rules, self._tier = rules, Tier("confirm", rules, scope)

    def consult(self, record: Record, variables: Variables, verdict: Verdict) -> Judging:
        """What becomes of a verdict that would let the command pass."""
        asking = self._tier.matches(variables)
        if objections := faults(asking) or ([_NOBODY] if asking and variables["person"] is None else []):
            return replace(verdict, reasons=objections)
        if not (asking or record.arrival.replay_of):
            return verdict
        key = RowKey(DECISIONS, record.envelope.tenant, (record.review_key,))
        asked: list[Question] = cast(Mapping[str, Any], (yield [key]).get(key, {})).get("confirmations", [])
        # A no is carried out by a replay, which must not pass because the policy has since relaxed.
        if any(each["approved"] is False and each["origin"] == record.arrival.replay_of for each in asked):
            return replace(verdict, reasons=[_DECLINED])
        return self._ask(record, variables, verdict, asking, asked) if asking else verdict

    def _ask(
        self,
        record: Record,
        variables: Variables,
        verdict: Verdict,
        asking: Sequence[Reason],
        asked: Sequence[Question],
    ) -> Verdict:
        words = "\n".join(_worded(self._tier.messages[each.code], variables) for each in asking)
        lasts = min(self.rules[each.code].expires for each in asking)
        command = (verdict.findings or {}).get("command")
        bound = digest_json([command, record.tool, variables["person"], words, lasts.total_seconds()])
        own = (each for each in asked if each["command_digest"] == bound)
        latest, number = max(own, key=lambda each: each["round"], default=None), 1
        if latest and latest["approved"] is False:
            return replace(verdict, reasons=[_DECLINED])
        if latest:
            stands = _stands(latest, lasts, variables["now"])
            if stands and (decided_at := latest["decided_at"]):
                cited = {"request": latest["request"], "at": format_time(decided_at)}
                return replace(verdict, used=verdict.used | {"confirmation": cited})
            number = latest["round"] + (not stands)
        request = {
            "id": digest_json([record.review_key, bound, number])[:16],
            "round": number,
            "confirm": {"message": words, "digest": bound, "seconds": lasts.total_seconds()},
        }
        return Verdict(verdict.used | {"request": request}, asking, "review", verdict.findings)


def _stands(question: Question, lasts: timedelta, now: datetime) -> bool:
    return not question["is_spent"] and now < (question["expires_at"] or question["requested_at"] + lasts)


def _worded(message: Message, variables: Variables) -> str:
    """Nobody may be asked to confirm words that have a gap, or that were cut."""
    if len(words := message.render(variables, _on_one_line).strip()) > MAX_WORDS:
        raise Unbuildable(f"confirm: the message has more than {MAX_WORDS} characters")
    return words


def _on_one_line(value: Any) -> str:
    """A model's text can then neither start a line of its own, nor turn the rest round."""
    if isinstance(value, Failure):
        raise Unbuildable(f"confirm: the message cannot be worked out: {value.message}")
    return "".join(each if each.isprintable() or each in _JOINERS else " " for each in show(value))
