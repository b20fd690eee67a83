"""CEL expressions: compiled and checked once, then evaluated for each record."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from typing import Any

import orjson
from cel_expr_python import cel

from fivegate.gates.cel import protos
from fivegate.gates.cel.checker import Usage
from fivegate.gates.cel.library import Failure, Program, Variables, environment
from fivegate.gates.cel.loops import takes_effort, with_loops
from fivegate.gates.cel.shortcut import Evaluator, shortcut
from fivegate.gates.cel.syntax import (
    LET,
    Constant,
    Name,
    Node,
    children,
    let_name,
    path_of,
    with_null_as_absent,
    with_unique_names,
)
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
    # Itself, or through named expressions.
    reads: list[FieldPath]
    # Of what it gives.
    shape: Shape
    # Where that comes from, if it is a field or some of a list's items.
    path: FieldPath

    @property
    def needs(self) -> frozenset[str]:
        return frozenset(map(name_of, self.reads))


def name_of(path: FieldPath) -> str:
    """The variable that a path starts at. What each list yields counts as one of its own, as `each.line`."""
    return ".".join(path[:2]) if path[0] == "each" else path[0]


class NotYetDefined(Exception):
    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Scope:
    """The variables that an expression may name, and their fields."""

    variables: Mapping[str, Shape]
    # An expression that runs for each item of one of these may not read all of that list.
    lists: Sequence[FieldPath] = ()
    # The variables that are named expressions.
    lets: Mapping[str, Expression] = field(default_factory=dict)
    # Those whose shape is not known yet. To use one raises `NotYetDefined`.
    later: Set[str] = frozenset()
    # What is read when all that was compiled here, or in a scope that includes more, is evaluated.
    reads: list[FieldPath] = field(default_factory=list)

    def including(self, more: Mapping[str, Shape]) -> "Scope":
        lets = {name: let for name, let in self.lets.items() if name not in more}
        return replace(self, variables={**self.variables, **more}, lets=lets, later=self.later - more.keys())

    def naming(self, name: str, expression: Expression) -> "Scope":
        return replace(self.including({name: expression.shape}), lets={**self.lets, name: expression})

    def followed(self, path: FieldPath) -> list[FieldPath]:
        """What is read for this path, which may start at a named expression."""
        if (let := self._let_of(path)) is None:
            return [path]
        return [*let.reads, (*let.path, *path[1:])] if let.path and path[1:] else let.reads

    def compile(self, source: str, *, stored: bool = False) -> Expression:
        """The digest of a `stored` value is kept, so there a null is passed on as it always was."""
        return self._compile(source, stored=stored, is_condition=False)

    def condition(self, source: str) -> Expression:
        return self._compile(source, stored=False, is_condition=True)

    def _compile(self, source: str, *, stored: bool, is_condition: bool) -> Expression:
        try:
            kind, serialized = _checked(frozenset(self.variables), source)
        except RuntimeError as error:
            raise Mistake(self._complaint(str(error))) from None
        if is_condition and kind not in (cel.Type.BOOL, cel.Type.DYN):
            raise Mistake("must be true or false")
        # A name for a field or a constant is only another way to write that.
        bound = {
            name: let.tree if path_of(let.tree) or isinstance(let.tree, Constant) else Name(let_name(name))
            for name, let in self.lets.items()
        }
        tree = with_unique_names(protos.decode(serialized), bound)
        tree = tree if stored else with_null_as_absent(tree)
        self._require_defined(tree)
        usage = Usage(
            tree, {**self.variables, **{let_name(name): it.shape for name, it in self.lets.items()}}
        )
        if is_condition:
            usage.require_condition()
        for path, whole in product(Counter(usage.paths) - Counter(usage.indexed), self.lists):
            if path == whole[: len(path)]:
                raise Mistake(
                    f"reads all of {'.'.join(whole)} for each of its items; use the item here, "
                    "or work out what is needed of the whole list in the contract's own 'let'"
                )
        self.reads.extend(usage.paths)
        reads = [*dict.fromkeys(read for path in usage.paths for read in self.followed(path))]
        let = self._let_of(usage.path)
        path = let.path and (*let.path, *usage.path[1:]) if let else usage.path
        return Expression(source, tree, reads, usage.shape, path)

    def _let_of(self, path: FieldPath) -> Expression | None:
        return self.lets[path[0].removeprefix(LET)] if path and path[0].startswith(LET) else None

    def _require_defined(self, node: Node) -> None:
        if not (path := path_of(node)):
            for child in children(node) if self.later else ():
                self._require_defined(child)
            return
        for name in sorted(self.later):
            if name == name_of(path) or (path == ("each",) and name.startswith("each.")):
                raise NotYetDefined(name)

    def _complaint(self, error: str) -> str:
        if unknown := _UNDECLARED.search(error):
            return f"'{unknown[1]}' is not known here{suggestion(unknown[1], self.variables)}"
        complaint = found[1] if (found := _COMPLAINT.search(error)) else error
        return complaint + ("; write 2.0 for 2, or use double()" if _MIXED_NUMBERS.search(complaint) else "")


@lru_cache(maxsize=64)
def _environment(names: frozenset[str]) -> cel.Env:
    return environment(dict.fromkeys(names))


@lru_cache(maxsize=1024)
def _checked(names: frozenset[str], source: str) -> tuple[cel.Type, bytes]:
    """Its type and its tree. A contract's versions share most of their expressions."""
    program = _environment(names).compile(source)
    return program.return_type(), program.serialize()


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

    def render(self, variables: Variables, spell: Callable[[Any], str] | None = None) -> str:
        values, spell = dict(zip(self._sources, self._values(variables), strict=True)), spell or show
        return _PLACEHOLDER.sub(
            lambda match: match[1][0] if match[1] else spell(values[match[2]]), self._template
        )


def show(value: Any) -> str:
    if isinstance(value, Failure):
        return "?"
    if isinstance(value, str):
        return value
    options = orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS | orjson.OPT_SORT_KEYS
    return orjson.dumps(value, default=str, option=options).decode().strip('"')
