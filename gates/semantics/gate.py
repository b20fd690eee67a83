"""Gate 2: is what the model says coherent, and true of the world that the tables describe?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from fivegate.gates.cel.expressions import Scope
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import Unbuildable
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.lookups import Lookups, row_digest
from fivegate.gates.common.trail import listing
from fivegate.gates.common.variables import View
from fivegate.gates.semantics import chain, supplied
from fivegate.gates.semantics.allow_lists import AllowLists
from fivegate.gates.semantics.checks import Checks, Subject
from fivegate.gates.semantics.command import Command
from fivegate.gates.semantics.lists import Each
from fivegate.gates.semantics.plan import Planner
from fivegate.gates.verdict import Judging, Verdict
from fivegate.schemas.contracts.contract import ClaimTerms, ContractTerms
from fivegate.schemas.json_schema.shape import Shape
from fivegate.schemas.mistakes import Place, at
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.record import Draft, Record, pack_rows
from fivegate.schemas.records.rows import BrokenRow, RowKey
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
        with at("lookups"):
            self._lookups = Lookups(terms.lookups, Scope(view.shapes), tables)
        self._lists = []
        for name, each in terms.each.items():
            with at("each", name):
                self._lists.append(Each(name, each, claims, view.shapes, self._lookups.shapes, tables))
        yields = {"each": Shape({each.name: each.shape for each in self._lists})} if self._lists else {}
        self.scope = Scope({**view.shapes, **self._lookups.shapes, **yields})
        subject = Subject(("payload", "value"), (), claims)
        self._checks = Checks(subject, self._lookups, terms.rules, self.scope)
        self._allow_lists = AllowLists(terms, claims) if terms.urls or terms.paths else None
        with at("effect"):
            with at("command"):
                self.command = Command(terms.effect.command, self.scope)
            self._planner = Planner(terms, Scope({**self.scope.variables, "command": self.command.shape}))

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
        asked = self._lookups.ask(variables)
        needs = [key for key in asked if isinstance(key, RowKey)]
        lists = {}
        for each in self._lists:
            lists[each] = each.ask(variables)
            needs += [key for item in lists[each] for key in item.asked if isinstance(key, RowKey)]
        rows = yield needs
        failures = self._checks.look_up(asked, rows, variables)
        reasons, failed = [*failures.values()], [*failures]
        if lists:
            yields = {}
            for each, items in lists.items():
                yields[each.name], against = each.judge(items, rows, variables, failures)
                reasons += against
            variables["each"] = yields
            if reasons:
                failed.append("each")
        reasons += self._checks.broken_rules(variables, failed)
        judged = {key: None if isinstance(row := rows.get(key), BrokenRow) else row for key in needs}
        digests = [row_digest(key, row) for key, row in judged.items()]
        used = listing("rows", digests)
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
