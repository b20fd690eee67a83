"""Gate 2: is what the model says coherent, and true of the world that the tables describe?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from fivegate.gates.cel.expressions import Scope
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import Unbuildable
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.steps import Steps
from fivegate.gates.common.trail import listing
from fivegate.gates.common.variables import View
from fivegate.gates.common.work import digests
from fivegate.gates.semantics import chain, supplied
from fivegate.gates.semantics.allow_lists import AllowLists
from fivegate.gates.semantics.checks import Checks, Subject
from fivegate.gates.semantics.command import Command
from fivegate.gates.semantics.lists import Each, RecordWork
from fivegate.gates.semantics.plan import Planner
from fivegate.gates.verdict import Judging, Verdict
from fivegate.schemas.contracts.contract import ClaimTerms, ContractTerms
from fivegate.schemas.mistakes import Place, at
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.record import Draft, Record, pack_rows
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Json, pointer

_ABSTENTIONS = {
    "absent": Reason("claim_absent", "", "the model found nothing for this required field"),
    "ambiguous": Reason("claim_ambiguous", "", "the model found this ambiguous"),
    "conflicting": Reason("claim_conflicting", "", "the model found that the sources conflict"),
}


class Semantics:
    """`violations_of` is the schema's check, for a payload that a reviewer completes."""

    def __init__(
        self,
        terms: ContractTerms,
        claims: Claims,
        view: View,
        tables: Mapping[str, TableSettings],
        violations_of: Callable[[Json], Sequence[Reason]],
    ) -> None:
        self._claims, self._view, self._follows = claims, view, terms.follows
        self._violations_of = violations_of
        self._steps = Steps(Scope(view.shapes), tables)
        lists: dict[str, Each] = {}

        def define(name: str) -> None:
            lists[name] = Each(name, terms.each[name], claims, self._steps)

        self.scope = self._steps.define(terms, {name: partial(define, name) for name in terms.each}).scope
        self.lists = {name: lists[name] for name in terms.each}
        self._checks = Checks(Subject(("payload", "value"), (), claims), self._steps, terms.rules)
        for each in self.lists.values():
            each.blamed = self._checks.blamed(each.source.reads)
        self._allow_lists = AllowLists(terms, claims) if terms.urls or terms.paths else None
        with at("effect"):
            with at("command"):
                self.command = Command(terms.effect.command, self.scope)
            self._planner = Planner(terms, self.scope.including({"command": self.command.shape}))

    def judge(self, record: Record, now: datetime) -> Judging:
        # The label only says that a statement is worth looking for. The row is what counts.
        judging = self._judge_replay(record, now) if record.arrival.replay_of else self._judge(record, now)
        return chain.judge(record, self._follows, judging) if self._follows else judging

    def _judge_replay(self, record: Record, now: datetime) -> Judging:
        judge = partial(self._judge, now=now)
        verdict = yield from judge(record)
        if verdict.outcome != "abstained":
            return verdict
        return (yield from supplied.consult(record, verdict, self._claims, self._violations_of, judge))

    def _judge(self, record: Record, now: datetime) -> Judging:
        variables = self._view.of(record, now)
        claims = self._claims.of(variables["payload"])
        doubts = [doubt for place, terms, body in claims if (doubt := _doubt(place, terms, body))]
        if doubts:
            doubts.sort(key=lambda doubt: doubt.code != "claim_inconsistent")
            return Verdict({}, doubts, None if doubts[0].code == "claim_inconsistent" else "abstained")
        if self._allow_lists and (breaches := list(self._allow_lists.breaches(variables["value"]))):
            return Verdict({}, breaches)
        work = RecordWork(variables, items={}, against={})
        if self.lists:
            variables["each"] = {}
        yield from self._steps.run(work)
        reasons = self._checks.failed_lookups(work) if work.failed else []
        for name in self.lists:
            reasons += work.against[name]
        reasons += self._checks.broken_rules(variables, work.failed)
        judged = work.judged()
        used = listing("rows", digests(judged))
        if reasons:
            return Verdict(used, reasons)
        return Verdict(used, (), None, {"rows_packed": pack_rows(judged), "draft": self._draft(variables)})

    def _draft(self, variables: Variables) -> Draft:
        try:
            variables["command"] = self.command.build(variables)
            return Draft(variables["command"], self._planner.plan(variables))
        except Unbuildable as error:
            return Draft(fault=str(error))


def _doubt(place: Place, terms: ClaimTerms, body: Json) -> Reason | None:
    if body is None:
        body = {"status": "absent"}
    elif not isinstance(body, dict):
        return _inconsistent(place, "is not a claim")
    status, has_value = body.get("status"), body.get("value") is not None
    if status == "supported":
        return None if has_value else _inconsistent(place, "is called supported, but has no value")
    if not isinstance(status, str) or status not in _ABSTENTIONS:
        return _inconsistent(place, "has no known status")
    if has_value:
        return _inconsistent(place, f"is called {status}, but has a value")
    if status == "absent" and terms.optional:
        return None
    detail = f" ({body['reason_code']})" if isinstance(body.get("reason_code"), str) else ""
    reason = _ABSTENTIONS[status]
    return replace(reason, path=pointer(place), message=reason.message + detail)


def _inconsistent(place: Place, complaint: str) -> Reason:
    return Reason("claim_inconsistent", pointer(place), f"{place[-1]} {complaint}")
