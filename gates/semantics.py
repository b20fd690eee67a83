"""Gate 2: is what the model says coherent, and true of the world that the tables describe?"""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from importlib.metadata import entry_points
from itertools import takewhile
from typing import Any, NamedTuple

from fivegate.gates.claims import Claim, Claims
from fivegate.gates.expressions import Expression, Failure, Message, Scope, Variables, evaluate
from fivegate.gates.lookups import Asked, Lookups, describe_non_boolean
from fivegate.gates.variables import View
from fivegate.gates.verdict import Inquiry, Verdict
from fivegate.schemas.contract import ContractTerms, RuleTerms
from fivegate.schemas.mistakes import Mistake, at, suggestion
from fivegate.schemas.outcome import Reason
from fivegate.schemas.record import Record
from fivegate.schemas.shape import EACH, FieldPath, parse_path
from fivegate.schemas.tables import BrokenRow, RowKey, Rows, TableSettings
from fivegate.schemas.values import JsonObject, parse_time, pointer

RULE_ENTRY_POINTS = "fivegate.rules"

_ABSTENTIONS = {
    "absent": "the model found nothing for this required field",
    "ambiguous": "the model found this ambiguous",
    "conflicting": "the model found that the sources conflict",
}


class _Rule(NamedTuple):
    code: str
    # True if the rule holds or does not apply. Where it is False, a Python function may still clear it.
    holds: Expression
    function: Callable[[Variables], object] | None
    message: Message
    path: str
    lookups: frozenset[str]


class Semantics:
    def __init__(self, terms: ContractTerms, claims: Claims, view: View, tables: Mapping[str, TableSettings]):
        self._claims, self._view = claims, view
        with at("lookups"):
            self._lookups = Lookups(terms.lookups, Scope(view.shapes), tables)
        self.scope = Scope({**view.shapes, **self._lookups.shapes})
        self._lookup_paths = {name: self._blamed(reads) for name, reads in self._lookups.reads.items()}
        self._rules = []
        for code, rule in terms.rules.items():
            with at("rules", code):
                self._rules.append(self._compile(code, rule))
        self._conditions = [rule.holds for rule in self._rules]

    def ask(self, record: Record, now: datetime) -> Inquiry | Verdict:
        doubts = [doubt for claim in self._claims.of(record.payload) if (doubt := _doubt(claim))]
        if doubts:
            doubts.sort(key=lambda doubt: doubt.code != "claim_inconsistent")
            return Verdict({}, doubts, None if doubts[0].code == "claim_inconsistent" else "abstained")
        variables = self._view.of(record, now)
        asked = self._lookups.ask(variables)
        needs = [key for key in asked if isinstance(key, RowKey)]
        return Inquiry(needs, partial(self._judge, variables, asked, needs))

    def recall(self, record: Record, now: datetime) -> Variables:
        """What the rules saw of a record that has passed, with the very rows that they judged."""
        variables = as_judged = self._view.of(record, now)
        if self._lookups.reads_clock:
            then = next(entry["at"] for entry in reversed(record.trail) if entry["gate"] == "semantics")
            as_judged = variables | {"now": parse_time(then)}
        self._lookups.answer(self._lookups.ask(as_judged), record.rows, variables)
        return variables

    def _judge(self, variables: Variables, asked: list[Asked], needs: list[RowKey], rows: Rows) -> Verdict:
        digests: list[JsonObject] = []
        failures = self._lookups.answer(asked, rows, variables, digests)
        reasons = [replace(reason, path=self._lookup_paths[name]) for name, reason in failures.items()]
        for rule, holds in zip(self._rules, evaluate(self._conditions, variables), strict=True):
            # A rule about a row that is missing would only repeat that.
            if holds is True or not rule.lookups.isdisjoint(failures):
                continue
            if holds is False and rule.function:
                holds = _call(rule.function, variables)
            if holds is False:
                reasons.append(Reason(rule.code, rule.path, rule.message.render(variables)))
            elif holds is not True:
                reasons.append(Reason("rule_error", rule.path, f"{rule.code}: {describe_non_boolean(holds)}"))
        judged = {key: row for key in needs if not isinstance(row := rows.get(key), BrokenRow)}
        return Verdict({"rows": digests}, reasons, None, {"rows": judged})

    def _compile(self, code: str, rule: RuleTerms) -> _Rule:
        with at("when"):
            when = self.scope.condition(rule.when or "true")
        with at("require"):
            require = self.scope.condition(rule.require or "false")
        with at("python"):
            function = _installed_function(rule.python) if rule.python else None
        with at("message"):
            quoted = " ".join((rule.require or code).split()).replace("{", "{{").replace("}", "}}")
            message = Message(self.scope, rule.message or f"this must hold: {quoted}")
        reads = [*require.reads, *when.reads]
        if rule.field is not None:
            with at("field"):
                field = parse_path(rule.field)
                self._view.shapes["payload"].at(field)
            reads.insert(0, ("payload", *field))
        holds = self.scope.compile(f"({when.source}\n) ? dyn({require.source}\n) : true")
        lookups = self._lookups.shapes.keys() if function else {path[0] for path in reads}
        return _Rule(code, holds, function, message, self._blamed(reads), frozenset(lookups))

    def _blamed(self, reads: Iterable[FieldPath]) -> str:
        """The first field of the payload that an expression reads, itself or through a lookup."""
        for variable, *fields in reads:
            if variable in ("payload", "value"):
                return pointer(takewhile(lambda name: name != EACH, self._claims.enclosing(tuple(fields))))
            if path := self._blamed(self._lookups.reads.get(variable, ())):
                return path
        return ""


def _doubt(claim: Claim) -> Reason | None:
    body = claim.body
    if body is None:
        body = {"status": "absent"}
    elif not isinstance(body, dict):
        return _inconsistent(claim, "is not a claim")
    status, has_value = body.get("status"), body.get("value") is not None
    if status == "supported":
        return None if has_value else _inconsistent(claim, "is called supported, but has no value")
    if not isinstance(status, str) or status not in _ABSTENTIONS:
        return _inconsistent(claim, "has no known status")
    if has_value:
        return _inconsistent(claim, f"is called {status}, but has a value")
    if status == "absent" and claim.terms.optional:
        return None
    detail = f" ({body['reason_code']})" if isinstance(body.get("reason_code"), str) else ""
    return Reason(f"claim_{status}", pointer(claim.place), _ABSTENTIONS[status] + detail)


def _inconsistent(claim: Claim, complaint: str) -> Reason:
    return Reason("claim_inconsistent", pointer(claim.place), f"{claim.place[-1]} {complaint}")


def _installed_function(name: str) -> Callable[[Variables], object]:
    """Only by entry point, so that publishing a contract can never run code that was not installed for it."""
    installed = entry_points(group=RULE_ENTRY_POINTS)
    if name not in installed.names:
        raise Mistake(f"no entry point '{name}' in {RULE_ENTRY_POINTS}{suggestion(name, installed.names)}")
    try:
        function: Callable[[Variables], object] = installed[name].load()
    except Exception as error:
        raise Mistake(f"the entry point '{name}' does not load: {error!r}") from None
    return function


def _call(function: Callable[[Variables], object], variables: Variables) -> Any:
    try:
        # A copy, so that no rule can change the payload or a table's row.
        return function(copy.deepcopy(variables))
    except Exception as error:
        return Failure(f"the function raised {type(error).__name__}")
