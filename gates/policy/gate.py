"""Gate 4: may this person have this command carried out?"""

from collections.abc import Mapping, Set
from typing import Any

from fivegate.gates.cel.expressions import Message, Scope, evaluator
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import canonical
from fivegate.gates.common import statements
from fivegate.gates.common.lookups import Answers, Lookups, describe_non_boolean
from fivegate.gates.common.variables import TRUSTED
from fivegate.gates.policy.approval import Approval
from fivegate.gates.verdict import Findings, Judging, Verdict, rejected
from fivegate.schemas.contracts.policy import PolicyRuleTerms, PolicyTerms
from fivegate.schemas.json_schema.shape import ANYTHING, Shape
from fivegate.schemas.mistakes import at, validated
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.record import Draft, Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import JsonObject, digest_json

_NO_DRAFT = Draft(fault="the record has not passed the semantics gate")
_BY_DEFAULT = Reason("not_permitted", "", "no rule of the policy allows this")


class Policy:
    """One revision of a policy. Given a `command` shape, it is also checked against that command."""

    def __init__(self, document: JsonObject, tables: Mapping[str, TableSettings], command: Shape = ANYTHING):
        terms = validated(PolicyTerms, document)
        self.document, self.name, self.revision = document, terms.name, terms.revision
        self.tables = frozenset(lookup.table for lookup in terms.lookups.values())
        shapes = {**TRUSTED, "command": command}
        with at("lookups"):
            self._lookups = Lookups(terms.lookups, Scope(shapes), tables)
        scope = Scope(shapes | self._lookups.shapes)
        self._deny = _Tier("deny", terms.deny, scope)
        self._review = _Tier("review", terms.review, scope)
        self._allow = _Tier("allow", terms.allow, scope)
        with at("approval"):
            self.approval = Approval(terms.approval, shapes, tables)
        self._used = {"policy": self.name, "revision": self.revision, "policy_digest": digest_json(document)}

    def judge(self, record: Record, variables: Variables, contracts_tables: Set[str]) -> Judging:
        """`variables` are the trusted ones, to which the command is added."""
        draft = record.draft or _NO_DRAFT
        if draft.fault is not None:
            return rejected("rule_error", draft.fault)
        variables["command"] = draft.command
        findings: Findings = {
            "command": canonical(draft.command),
            "plan": draft.plan,
            "draft": None,
            "rows_packed": b"",
        }
        judged = {} if self.tables.isdisjoint(contracts_tables) else record.rows
        # Only somebody who could decide on a command may supply a value in it.
        if record.arrival.replay_of and (author := statements.author(record)):
            authority = yield from self.approval.authority(author, variables)
            if authority.reasons:
                return authority
        asked = self._lookups.ask(variables)
        rows: Answers = yield [key for key in asked if isinstance(key, RowKey) and key not in judged]
        if judged:
            # A row that an earlier gate judged is the row here too, even if the table has moved on.
            rows = {key: judged.get(key, rows.get(key)) for key in asked if isinstance(key, RowKey)}
        digests: list[JsonObject] = []
        failures = self._lookups.answer(asked, rows, variables, digests)
        used = {**self._used, "rows": digests}

        if denials := list(failures.values()) or self._deny.matches(variables):
            return Verdict(used, denials, None, findings)
        doubts = self._review.matches(variables)
        if doubts and _faults(doubts):
            return Verdict(used, doubts, None, findings)
        if doubts:
            verdict = Verdict(used, doubts, "review", findings)
        else:
            verdict = Verdict(used, self._allow.objections(variables), None, findings)
        # A denial is carried out by a replay, which must not pass because the policy has since relaxed.
        if doubts or record.arrival.replay_of:
            return (yield from self.approval.consult(record, variables, verdict))
        return verdict


class _Tier:
    def __init__(self, name: str, rules: Mapping[str, PolicyRuleTerms], scope: Scope) -> None:
        conditions, self._messages = [], {}
        for code, rule in rules.items():
            with at(name, code, "when"):
                conditions.append(scope.condition(rule.when))
            with at(name, code, "message"):
                self._messages[code] = Message(scope, rule.message or f"the {name} rule {code} applies")
        self._answers = evaluator(conditions)

    def objections(self, variables: Variables) -> list[Reason]:
        """For rules that allow: one must apply, and none may fail."""
        answers = self._answers(variables)
        for applies in answers:
            if type(applies) is not bool:
                return _faults(self._reasons(answers, variables))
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
            for (code, message), applies in zip(self._messages.items(), answers, strict=True)
            if applies is not False
        ]


def _faults(reasons: list[Reason]) -> list[Reason]:
    return [reason for reason in reasons if reason.code == "rule_error"]
