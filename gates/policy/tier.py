"""One rank of a policy's rules: those that deny, review, confirm or allow."""

from collections.abc import Mapping
from typing import Any

from fivegate.gates.cel.expressions import Message, Scope, evaluator
from fivegate.gates.cel.library import Variables
from fivegate.gates.common.lookups import describe_non_boolean
from fivegate.schemas.contracts.policy import PolicyRuleTerms
from fivegate.schemas.mistakes import at
from fivegate.schemas.records.outcome import Reason

_BY_DEFAULT = Reason("not_permitted", "", "no rule of the policy allows this")


class Tier:
    def __init__(self, name: str, rules: Mapping[str, PolicyRuleTerms], scope: Scope) -> None:
        conditions, self.messages = [], {}
        for code, rule in rules.items():
            with at(name, code, "when"):
                conditions.append(scope.condition(rule.when))
            with at(name, code, "message"):
                self.messages[code] = Message(scope, rule.message or f"the {name} rule {code} applies")
        self._answers = evaluator(conditions)

    def objections(self, variables: Variables) -> list[Reason]:
        """For rules that allow: one must apply, and none may fail."""
        answers = self._answers(variables)
        for applies in answers:
            if type(applies) is not bool:
                return faults(self._reasons(answers, variables))
        return [] if True in answers else [_BY_DEFAULT]

    def matches(self, variables: Variables) -> list[Reason]:
        """The rules that apply, and a `rule_error` for each that cannot say."""
        answers = self._answers(variables)
        for applies in answers:
            if applies is not False:
                return self._reasons(answers, variables)
        return []

    def _reasons(self, answers: list[Any], variables: Variables) -> list[Reason]:
        return [
            Reason(code, "", message.render(variables))
            if applies is True
            else Reason("rule_error", "", f"{code}: {describe_non_boolean(applies)}")
            for (code, message), applies in zip(self.messages.items(), answers, strict=True)
            if applies is not False
        ]


def faults(reasons: list[Reason]) -> list[Reason]:
    return [reason for reason in reasons if reason.code == "rule_error"]
