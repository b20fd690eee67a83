"""Lookups and rules about one thing: the whole payload, or an item of a list."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from importlib.metadata import entry_points
from itertools import takewhile
from typing import Any, NamedTuple

from fivegate.gates.cel.expressions import Expression, Message, Scope, evaluator
from fivegate.gates.cel.library import Failure, Variables
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.lookups import Answers, Asked, Lookups, describe_non_boolean
from fivegate.schemas.contracts.contract import RuleTerms
from fivegate.schemas.json_schema.shape import EACH, FieldPath, parse_path
from fivegate.schemas.mistakes import Mistake, at, suggestion
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.values import pointer

RULE_ENTRY_POINTS = "fivegate.rules"


class Subject(NamedTuple):
    """What is checked: the variables that hold it, and its path in the payload."""

    variables: tuple[str, ...]
    path: FieldPath
    claims: Claims

    def pointer_to(self, fields: Iterable[str]) -> str:
        """From the subject to a field, or to the claim or list that the field is in."""
        within = self.claims.enclosing((*self.path, *fields))[len(self.path) :]
        return pointer(takewhile(lambda name: name != EACH, within))


class _Rule(NamedTuple):
    code: str
    # True if the rule holds or does not apply. Where it is False, a Python function may still clear it.
    holds: Expression
    function: Callable[[Variables], object] | None
    message: Message
    path: str
    variables: frozenset[str]


class Checks:
    """The paths of their reasons start at the subject."""

    def __init__(self, subject: Subject, lookups: Lookups, rules: Mapping[str, RuleTerms], scope: Scope):
        self._subject, self._lookups, self._scope = subject, lookups, scope
        self._lookup_paths = {name: self._blamed(reads) for name, reads in lookups.reads.items()}
        self._rules = []
        for code, rule in rules.items():
            with at("rules", code):
                self._rules.append(self._compile(code, rule))
        self._answers = evaluator([rule.holds for rule in self._rules])

    def look_up(self, asked: list[Asked], rows: Answers, variables: Variables) -> dict[str, Reason]:
        """Add each row to `variables`. Returns the lookups that failed, and why."""
        failures = self._lookups.answer(asked, rows, variables)
        for name, reason in failures.items():
            failures[name] = replace(reason, path=self._lookup_paths[name])
        return failures

    def broken_rules(self, variables: Variables, failed: Collection[str]) -> list[Reason]:
        """A rule that reads a `failed` variable, such as a missing row, would only repeat that failure."""
        answers = self._answers(variables)
        for holds in answers:
            if holds is not True:
                return self._reasons(answers, variables, failed)
        return []

    def _reasons(self, answers: list[Any], variables: Variables, failed: Collection[str]) -> list[Reason]:
        reasons = []
        for rule, holds in zip(self._rules, answers, strict=True):
            if holds is True or not rule.variables.isdisjoint(failed):
                continue
            if holds is False and rule.function:
                holds = _call(rule.function, variables)
            if holds is False:
                reasons.append(Reason(rule.code, rule.path, rule.message.render(variables)))
            elif holds is not True:
                reasons.append(Reason("rule_error", rule.path, f"{rule.code}: {describe_non_boolean(holds)}"))
        return reasons

    def _compile(self, code: str, rule: RuleTerms) -> _Rule:
        scope = self._scope
        with at("when"):
            when = scope.condition(rule.when or "true")
        with at("require"):
            require = scope.condition(rule.require or "false")
        with at("python"):
            function = _installed_function(rule.python) if rule.python else None
        with at("message"):
            quoted = " ".join((rule.require or code).split()).replace("{", "{{").replace("}", "}}")
            message = Message(scope, rule.message or f"this must hold: {quoted}")
        reads = [*require.reads, *when.reads]
        if rule.field is not None:
            with at("field"):
                field, variable = parse_path(rule.field), self._subject.variables[0]
                scope.variables[variable].at(field)
            reads.insert(0, (variable, *field))
        holds = scope.compile(f"({when.source}\n) ? dyn({require.source}\n) : true")
        variables = scope.variables.keys() if function else {path[0] for path in reads}
        return _Rule(code, holds, function, message, self._blamed(reads), frozenset(variables))

    def _blamed(self, reads: Iterable[FieldPath]) -> str:
        """The first field of the subject that an expression reads, itself or through a lookup."""
        for variable, *fields in reads:
            if variable in self._subject.variables:
                return self._subject.pointer_to(fields)
            if path := self._blamed(self._lookups.reads.get(variable, ())):
                return path
        return ""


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
