"""CEL expressions: compiled and checked once, then evaluated for each record."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from cel_expr_python import cel

from fivegate.gates.cel import protos
from fivegate.gates.cel.checker import Usage
from fivegate.gates.cel.library import Failure, Program, Variables, environment
from fivegate.gates.cel.loops import takes_effort, with_loops
from fivegate.gates.cel.shortcut import Evaluator, shortcut
from fivegate.gates.cel.syntax import Node, with_null_as_absent, with_unique_names
from fivegate.schemas.json_schema.shape import FieldPath, Shape
from fivegate.schemas.mistakes import Mistake, suggestion

_COMPLAINT = re.compile(r"<input>:\d+:\d+: (.*)")
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_MIXED_NUMBERS = re.compile(r"\((int, double|double, int)\)")
_PLACEHOLDER = re.compile(r"(\{\{|\}\})|\{([^{}]+)\}")


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    tree: Node
    reads: list[FieldPath]
    # Of what it gives.
    shape: Shape


class Scope:
    """The variables that an expression may name, and their fields.

    An expression that runs for each item of one of `lists` may not read that list.
    """

    def __init__(self, variables: Mapping[str, Shape], lists: Sequence[FieldPath] = ()) -> None:
        self.variables, self._lists = variables, lists
        # All that has been compiled here, or in a scope that includes more, reads.
        self.reads: list[FieldPath] = []
        self._environment = environment(variables)

    def including(self, more: Mapping[str, Shape]) -> "Scope":
        wider = Scope({**self.variables, **more}, self._lists)
        wider.reads = self.reads
        return wider

    def compile(self, source: str, *, stored: bool = False) -> Expression:
        """The digest of a `stored` value is kept, so there a null is passed on as it always was."""
        return self._compile(source, stored=stored, is_condition=False)

    def condition(self, source: str) -> Expression:
        return self._compile(source, stored=False, is_condition=True)

    def _compile(self, source: str, *, stored: bool, is_condition: bool) -> Expression:
        try:
            program = self._environment.compile(source)
        except RuntimeError as error:
            raise Mistake(self._complaint(str(error))) from None
        if is_condition and program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise Mistake("must be true or false")
        tree = with_unique_names(protos.decode(program.serialize()), {})
        tree = tree if stored else with_null_as_absent(tree)
        usage = Usage(tree, self.variables)
        if is_condition:
            usage.require_condition()
        for whole in self._lists:
            if any(path[: len(whole)] == whole[: len(path)] for path in usage.paths):
                raise Mistake(
                    f"reads all of {'.'.join(whole)} for each of its items;"
                    " use the item here, or check the whole list in the contract's own rules"
                )
        self.reads += usage.paths
        return Expression(source, tree, usage.paths, usage.shape)

    def _complaint(self, error: str) -> str:
        if unknown := _UNDECLARED.search(error):
            return f"'{unknown[1]}' is not known here{suggestion(unknown[1], self.variables)}"
        complaint = found[1] if (found := _COMPLAINT.search(error)) else error
        return complaint + ("; write 2.0 for 2, or use double()" if _MIXED_NUMBERS.search(complaint) else "")


def evaluator(expressions: Collection[Expression]) -> Evaluator:
    """Gives the value of each expression, or its `Failure`."""
    trees = [each.tree for each in expressions]
    return shortcut(
        [None if takes_effort(tree) else tree for tree in trees],
        [with_loops(tree) if takes_effort(tree) else Program(tree) for tree in trees],
    )


class Message:
    """Text with expressions in braces. What they give is only ever text."""

    def __init__(self, scope: Scope, template: str) -> None:
        self._template = template
        self._sources = list(dict.fromkeys(source for _, source in _PLACEHOLDER.findall(template) if source))
        self._values = evaluator([scope.compile(source) for source in self._sources])

    def render(self, variables: Variables) -> str:
        values = dict(zip(self._sources, self._values(variables), strict=True))
        return _PLACEHOLDER.sub(
            lambda match: match[1][0] if match[1] else show(values[match[2]]), self._template
        )


def show(value: Any) -> str:
    if isinstance(value, Failure):
        return "?"
    if isinstance(value, str):
        return value
    options = orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS | orjson.OPT_SORT_KEYS
    return orjson.dumps(value, default=str, option=options).decode().strip('"')
