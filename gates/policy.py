"""Gate 4: may this person have this command carried out?"""

from collections.abc import Mapping
from functools import partial

from fivegate.gates import statements
from fivegate.gates.approval import Approval
from fivegate.gates.expressions import Message, Scope, Variables, evaluate
from fivegate.gates.lookups import Asked, Lookups, describe_non_boolean
from fivegate.gates.variables import TRUSTED
from fivegate.gates.verdict import Findings, Inquiry, Verdict
from fivegate.schemas.mistakes import at, validated
from fivegate.schemas.outcome import Reason
from fivegate.schemas.policy import PolicyRuleTerms, PolicyTerms
from fivegate.schemas.record import Record
from fivegate.schemas.shape import ANYTHING, Shape
from fivegate.schemas.tables import RowKey, Rows, TableSettings
from fivegate.schemas.values import JsonObject, digest_json

_BY_DEFAULT = Reason("not_permitted", "", "no rule of the policy allows this")


class Policy:
    """One revision of a policy. Given a `command` shape, it is also checked against that command."""

    def __init__(self, document: JsonObject, tables: Mapping[str, TableSettings], command: Shape = ANYTHING):
        terms = validated(PolicyTerms, document)
        self.document, self.name, self.revision = document, terms.name, terms.revision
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

    def ask(self, record: Record, variables: Variables, findings: Findings) -> Inquiry | Verdict:
        """`variables` and `findings` both hold the command."""
        asked = self._lookups.ask(variables)
        needs = [key for key in asked if isinstance(key, RowKey) and key not in record.rows]
        inquiry = Inquiry(needs, partial(self._judge, record, variables, findings, asked))
        if record.arrival.replay_of and (author := statements.author(record)):
            return self.approval.vouch(author, variables, inquiry)
        return inquiry

    def _judge(
        self, record: Record, variables: Variables, findings: Findings, asked: list[Asked], fetched: Rows
    ) -> Verdict | Inquiry:
        # A row that an earlier gate judged is the row here too, even if the table has moved on.
        rows = {
            key: record.rows[key] if key in record.rows else fetched.get(key)
            for key in asked
            if isinstance(key, RowKey)
        }
        digests: list[JsonObject] = []
        failures = self._lookups.answer(asked, rows, variables, digests)
        used = {**self._used, "rows": digests}

        if denials := list(failures.values()) or self._deny.matches(variables):
            return Verdict(used, denials, None, findings)
        doubts = self._review.matches(variables)
        if doubts and _faults(doubts):
            return Verdict(used, doubts, None, findings)
        if doubts:
            return self.approval.consult(record, variables, Verdict(used, doubts, "review", findings))
        verdict = Verdict(used, self._allow.objections(variables), None, findings)
        # A denial is carried out by a replay, which must not pass because the policy has since relaxed.
        return self.approval.consult(record, variables, verdict) if record.arrival.replay_of else verdict


class _Tier:
    def __init__(self, name: str, rules: Mapping[str, PolicyRuleTerms], scope: Scope) -> None:
        self._conditions, self._messages = [], {}
        for code, rule in rules.items():
            with at(name, code, "when"):
                self._conditions.append(scope.condition(rule.when))
            with at(name, code, "message"):
                self._messages[code] = Message(scope, rule.message or f"the {name} rule {code} applies")

    def objections(self, variables: Variables) -> list[Reason]:
        """For rules that allow: one must apply, and none may fail."""
        answers = evaluate(self._conditions, variables)
        if {*map(type, answers)} - {bool}:
            return _faults(self.matches(variables))
        return [] if True in answers else [_BY_DEFAULT]

    def matches(self, variables: Variables) -> list[Reason]:
        """The rules that apply, and a `rule_error` for each that cannot say."""
        answers = evaluate(self._conditions, variables)
        return [
            Reason(code, "", message.render(variables))
            if applies is True
            else Reason("rule_error", "", f"{code}: {describe_non_boolean(applies)}")
            for (code, message), applies in zip(self._messages.items(), answers, strict=True)
            if applies is not False
        ]


def _faults(reasons: list[Reason]) -> list[Reason]:
    return [reason for reason in reasons if reason.code == "rule_error"]
