"""Reviewers' decisions: who may make one, and what it is good for."""

from collections.abc import Mapping
from typing import Any, cast

from msgspec.structs import replace

from fivegate.gates.cel.expressions import Message, Scope, evaluator
from fivegate.gates.cel.library import Variables
from fivegate.gates.common import statements
from fivegate.gates.common.lookups import describe_non_boolean
from fivegate.gates.common.steps import Steps
from fivegate.gates.common.trail import listing
from fivegate.gates.common.work import Work, digests
from fivegate.gates.verdict import Judging, Verdict, rejected
from fivegate.schemas.contracts.policy import ApprovalTerms
from fivegate.schemas.json_schema.shape import Shape, of_kind
from fivegate.schemas.mistakes import at
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.own_tables import DECISIONS, Decision
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import JsonObject, digest_json, format_time

_NOBODY = ApprovalTerms(when="false", message="the policy has no 'approval', so nobody may decide")


class Approval:
    def __init__(
        self, terms: ApprovalTerms | None, shapes: Mapping[str, Shape], tables: Mapping[str, TableSettings]
    ) -> None:
        terms = terms or _NOBODY
        self.expires = terms.expires
        shapes = {**shapes, "reviewer": of_kind("string")}
        self._steps = Steps(Scope(shapes), tables).define(terms)
        scope = self._steps.scope
        with at("when"):
            self._when = evaluator([scope.condition(terms.when)])
        with at("message"):
            self._message = Message(scope, terms.message or "the policy does not let {reviewer} decide this")

    def authority(self, reviewer: str, variables: Variables, author: str | None = None) -> Judging:
        """Whether `reviewer` may decide on the command in `variables`. `author` supplied a value in it."""
        if reviewer == author:
            return rejected("not_permitted", f"{reviewer} supplied a value, so somebody else must approve")
        if reviewer in (variables["actor"], variables["person"]):
            return rejected("not_permitted", "nobody may decide their own request")
        variables = variables | {"reviewer": reviewer}
        yield from self._steps.run(work := Work(variables))
        if work.failures:
            return Verdict({}, work.failures)
        (allowed,) = self._when(variables)
        if allowed is True:
            return Verdict(listing("rows", digests(work.judged())))
        if allowed is False:
            return rejected("not_permitted", self._message.render(variables))
        return rejected("rule_error", f"approval: {describe_non_boolean(allowed)}")

    def consult(self, record: Record, variables: Variables, verdict: Verdict) -> Judging:
        """What becomes of the rules' verdict, given the decisions on file."""
        key = RowKey(DECISIONS, record.envelope.tenant, (record.review_key,))
        rows = yield [key]
        decisions: list[Decision] = cast(Mapping[str, Any], rows.get(key, {})).get("decisions", [])
        command_digest = digest_json((verdict.findings or {}).get("command"))
        in_review = verdict.outcome == "review"
        relevant = [each for each in decisions if in_review and each["command_digest"] == command_digest]
        for decision in decisions:
            if not decision["approved"] and (
                decision in relevant or decision["origin"] == record.arrival.replay_of
            ):
                reason = Reason(
                    "review_denied", "", f"{decision['reviewer']} denied it: {decision['reason']}"
                )
                return Verdict(
                    verdict.used | {"decision": _cited(decision)}, [reason], None, verdict.findings
                )
        if not in_review:
            return verdict

        latest = max(relevant, key=lambda each: each["round"], default=None)
        round = latest["round"] + 1 if latest else 1
        request = {"id": digest_json([record.review_key, command_digest, round])[:16], "round": round}
        again = replace(verdict, used=verdict.used | {"request": request})
        if latest is None or not _answers(latest, variables, verdict):
            return again
        # A reviewer who has since lost the right to approve has approved nothing.
        authority = yield from self.authority(latest["reviewer"], variables, statements.author(record))
        used = verdict.used | {"decision": _cited(latest) | authority.used}
        return again if authority.reasons else Verdict(used, (), None, verdict.findings)


def _answers(approval: Decision, variables: Variables, verdict: Verdict) -> bool:
    return (
        variables["now"] < approval["expires_at"]
        and (approval["actor"], approval["person"]) == (variables["actor"], variables["person"])
        and {reason.code for reason in verdict.reasons} <= set(approval["codes"])
    )


def _cited(decision: Decision) -> JsonObject:
    return {
        "request": decision["request"],
        "approved": decision["approved"],
        "reviewer": decision["reviewer"],
        "at": format_time(decision["decided_at"]),
    }
