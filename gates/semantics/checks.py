"""Rules about one thing: the whole payload, or an item of a list."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from importlib.metadata import entry_points
from itertools import takewhile
from typing import Any, NamedTuple

from fivegate.gates.cel.expressions import Expression, Message, evaluator, name_of
from fivegate.gates.cel.library import Failure, Variables
from fivegate.gates.cel.syntax import LET
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.lookups import describe_non_boolean
from fivegate.gates.common.steps import Steps
from fivegate.gates.common.work import Work
from fivegate.schemas.contracts.contract import RuleTerms
from fivegate.schemas.json_schema.shape import EACH, FieldPath, parse_path
from fivegate.schemas.mistakes import Mistake, at, suggestion
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.values import Json, pointer

RULE_ENTRY_POINTS = "fivegate.rules"


class Subject(NamedTuple):
    """What is checked: the variables that hold it, and its path in the payload, if that has it."""

    variables: tuple[str, ...]
    path: FieldPath
    claims: Claims

    def pointer_to(self, fields: Iterable[str]) -> str:
        """From the subject to a field, or to the claim or list that the field is in."""
        within = self.claims.enclosing((*self.path, *fields))[len(self.path) :]
        return pointer(up_to_a_list(within))

    def for_python(self, variables: Variables) -> Variables:
        """A copy, so that no rule can change the payload or a row. An item's lacks the long lists."""
        shown = {name.removeprefix(LET): it for name, it in variables.items() if not name.endswith(" failed")}
        if "payload" not in self.variables:
            shown.pop("each", None)
        if self.path:
            shown |= {name: _without(shown[name], up_to_a_list(self.path)) for name in ("value", "payload")}
        return copy.deepcopy(shown)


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

    def __init__(self, subject: Subject, steps: Steps, rules: Mapping[str, RuleTerms]) -> None:
        self._subject, self._keys, self._scope = subject, steps.keys, steps.scope
        self._lookup_paths = {name: self.blamed(reads) for name, reads in steps.keys.items()}
        self._rules = []
        for code, rule in rules.items():
            with at("rules", code):
                self._rules.append(self._compile(code, rule))
        self._answers = evaluator([rule.holds for rule in self._rules])

    def failed_lookups(self, work: Work) -> list[Reason]:
        return [replace(it, path=self._lookup_paths[name]) for name, it in work.failed.items() if it]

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
                holds = _call(rule.function, self._subject.for_python(variables))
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
        variables = scope.variables.keys() if function else map(name_of, reads)
        return _Rule(code, holds, function, message, self.blamed(reads), frozenset(variables))

    def blamed(self, reads: Iterable[FieldPath]) -> str:
        """The first field of the subject that an expression reads, itself or through a lookup."""
        for variable, *fields in reads:
            if variable in self._subject.variables:
                return self._subject.pointer_to(fields)
            if path := self.blamed(self._keys.get(variable, ())):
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
        return function(variables)
    except Exception as error:
        return Failure(f"the function raised {type(error).__name__}")


def up_to_a_list(path: Iterable[str]) -> FieldPath:
    return tuple(takewhile(lambda name: name != EACH, path))


def _without(value: Json, path: FieldPath) -> Json:
    if not path:
        return None
    if not isinstance(value, dict) or path[0] not in value:
        return value
    return {**value, path[0]: _without(value[path[0]], path[1:])}
