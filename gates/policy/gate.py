"""Gate 4: may this person have this command carried out?"""

from collections.abc import Mapping, Set

from fivegate.gates.cel.expressions import Scope
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import canonical
from fivegate.gates.common import statements
from fivegate.gates.common.steps import Steps
from fivegate.gates.common.trail import listing
from fivegate.gates.common.variables import TRUSTED
from fivegate.gates.common.work import Work, digests
from fivegate.gates.policy.approval import Approval
from fivegate.gates.policy.confirmation import Confirmation
from fivegate.gates.policy.tier import Tier, faults
from fivegate.gates.verdict import Findings, Judging, Verdict, rejected
from fivegate.schemas.contracts.policy import PolicyTerms
from fivegate.schemas.json_schema.shape import ANYTHING, Shape
from fivegate.schemas.mistakes import at, validated
from fivegate.schemas.records.record import Draft, Record
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import JsonObject, digest_json

_NO_DRAFT = Draft(fault="the record has not passed the semantics gate")


class Policy:
    """One revision of a policy. Given a `command` shape, it is also checked against that command."""

    def __init__(self, document: JsonObject, tables: Mapping[str, TableSettings], command: Shape = ANYTHING):
        terms = validated(PolicyTerms, document)
        self.document, self.name, self.revision = document, terms.name, terms.revision
        self.tables = frozenset(lookup.table for lookup in terms.lookups.values())
        shapes = {**TRUSTED, "command": command}
        self._steps = Steps(Scope(shapes), tables).define(terms)
        scope = self._steps.scope
        self._deny = Tier("deny", terms.deny, scope)
        self._review = Tier("review", terms.review, scope)
        self._confirmation = Confirmation(terms.confirm, scope)
        self._allow = Tier("allow", terms.allow, scope)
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
        # A row that an earlier gate judged is the row here too, even if the table has moved on.
        yield from self._steps.run(work := Work(variables), judged)
        used = {**self._used, **listing("rows", digests(work.judged()))}

        if denials := work.failures or self._deny.matches(variables):
            return Verdict(used, denials, None, findings)
        doubts = self._review.matches(variables)
        if doubts and faults(doubts):
            return Verdict(used, doubts, None, findings)
        if doubts:
            verdict = Verdict(used, doubts, "review", findings)
        else:
            verdict = Verdict(used, self._allow.objections(variables), None, findings)
        # A denial is carried out by a replay, which must not pass because the policy has since relaxed.
        if doubts or record.arrival.replay_of:
            verdict = yield from self.approval.consult(record, variables, verdict)
        if not verdict.reasons and (self._confirmation.rules or record.arrival.replay_of):
            verdict = yield from self._confirmation.consult(record, variables, verdict)
        return verdict
