"""Runs an expression's loops, and counts their effort.

The library stops at 10,000 turns and builds a list in quadratic time. So a tree is cut into pieces with no
loop in them. Each loop or binding is worked out first, and stands in its piece as a local variable.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from fivegate.gates.cel import effort
from fivegate.gates.cel.library import Failure, Program, Variables, failure_of, reads_of
from fivegate.gates.cel.shortcut import shortcut
from fivegate.gates.cel.syntax import (
    AND,
    CHOICE,
    OR,
    Bind,
    Comprehension,
    Name,
    Node,
    Operation,
    local_name,
    path_of,
    rebuilt,
    walk,
)
from fivegate.schemas.json_schema.shape import FieldPath

_Evaluate: TypeAlias = Callable[[Variables], Any]

# Functions that insert one of their arguments many times, and which.
_INSERTED = {"join": 1, "replace": 2}
# For each later argument, the value of the first that leaves it unread.
_UNREAD_IF = {AND: (False,), OR: (True,), CHOICE: (False, True)}
_UNREAD = Failure("was not worked out")
_SPENT = "#spent"
_NOT_A_TEST = Failure("a loop's test is neither true nor false")


class _Exhausted(Exception):
    pass


def takes_effort(tree: Node) -> bool:
    return any(isinstance(node, Comprehension | Bind) or _inserts(node) for node in walk(tree))


def with_loops(tree: Node) -> _Evaluate:
    """Gives the tree's value, or a `Failure`."""
    piece = _Piece(tree, is_outermost=True)
    return lambda variables: piece(variables | {_SPENT: 0})


class _Piece:
    def __init__(self, tree: Node, *, is_outermost: bool = False) -> None:
        self._is_outermost = is_outermost
        self._locals: list[tuple[str, _Evaluate]] = []
        self._inner_reads: list[FieldPath] = []
        self.tree = self._cut(tree)
        self._value = shortcut([self.tree], [Program(self.tree)])

    @property
    def reads(self) -> set[FieldPath]:
        """What each evaluation reads that it has not itself worked out."""
        own = dict(self._locals)
        return {path for path in (*reads_of(self.tree), *self._inner_reads) if path[0] not in own}

    def __call__(self, variables: Variables) -> Any:
        for name, evaluate in self._locals:
            try:
                value = evaluate(variables)
            except _Exhausted:
                if not self._is_outermost:
                    raise
                value = Failure(effort.TOO_MUCH_EFFORT)
            # As in CEL, a failure counts only where its value is needed.
            variables.pop(name, None)
            variables[failure_of(name) if isinstance(value, Failure) else name] = value
        return self._value(variables)[0]

    def _cut(self, node: Node) -> Node:
        if isinstance(node, Bind):
            self._local(self._cut(node.value), node.variable)
            return self._cut(node.body)
        if isinstance(node, Comprehension):
            over = self._cut(node.over)
            # Going through a list is counted in turns. Only making one can read more.
            if not path_of(over):
                self._inner_reads += reads_of(over)
            self._locals.append((name := local_name(), _Loop(node, _Piece(over))))
            return Name(name)
        if isinstance(node, Operation) and node.function in _UNREAD_IF and takes_effort(node):
            return self._branching(node)
        node = rebuilt(node, self._cut)
        return self._inserting(node) if isinstance(node, Operation) and _inserts(node) else node

    def _local(self, tree: Node, name: str) -> Name:
        value = shortcut([tree], [Program(tree)])
        self._inner_reads += reads_of(tree)
        self._locals.append((name, lambda variables: value(variables)[0]))
        return Name(name)

    def _branching(self, call: Operation) -> Node:
        """A branch that is not taken costs neither time nor effort."""
        test, branches = self._local(self._cut(call.arguments[0]), local_name()), []
        for branch, answer in zip(call.arguments[1:], _UNREAD_IF[call.function], strict=True):
            first = len(self._locals)
            branches.append(self._cut(branch))
            self._locals[first:] = [(name, _unless(test, answer, it)) for name, it in self._locals[first:]]
        return Operation(call.function, (test, *branches))

    def _inserting(self, call: Operation) -> Node:
        arguments = [self._local(each, local_name()) for each in call.arguments]
        receiver, inserted = arguments[0].name, arguments[_INSERTED[call.function]].name
        run = Program(Operation(call.function, tuple(arguments), call.is_method))

        def evaluate(variables: Variables) -> Any:
            whole, part = variables.get(receiver), variables.get(inserted)
            if isinstance(whole, str | list) and isinstance(part, str):
                _spend(len(whole) * len(part) // effort.BYTES_A_STEP, variables)
            return run(variables)

        self._locals.append((name := local_name(), evaluate))
        return Name(name)


class _Loop:
    def __init__(self, node: Comprehension, over: _Piece) -> None:
        self._macro, self._variable, self._over = node.macro, node.variable, over
        self._test, self._value = _Piece(node.test), _Piece(node.value)
        self._rereads = [path for path in self._test.reads | self._value.reads if path[0] != node.variable]

    def __call__(self, variables: Variables) -> Any:
        items = self._over(variables)
        if not isinstance(items, list | dict):
            return items if isinstance(items, Failure) else Failure("a loop takes a list or a map")
        _spend(effort.steps(len(items), self._rereads, variables), variables)
        tests = self._tests(items, variables)
        if self._macro in ("all", "exists"):
            # One item can decide, even after another has failed.
            decisive = self._macro == "exists"
            result: bool | Failure = not decisive
            for passes in tests:
                if passes is decisive:
                    return decisive
                if isinstance(passes, Failure) and not isinstance(result, Failure):
                    result = passes
            return result
        values = []
        for passes in tests:
            value = self._value(variables) if passes is True else passes
            if isinstance(value, Failure):
                return value
            if passes:
                values.append(value)
        return values if self._macro == "map" else len(values) == 1

    def _tests(self, items: list[Any] | dict[Any, Any], variables: Variables) -> Iterator[Any]:
        for item in items:
            variables[self._variable] = item
            passes = self._test(variables)
            yield passes if isinstance(passes, bool | Failure) else _NOT_A_TEST


def _unless(test: Name, answer: bool, evaluate: _Evaluate) -> _Evaluate:
    return lambda variables: _UNREAD if variables.get(test.name) is answer else evaluate(variables)


def _inserts(node: Node) -> bool:
    return isinstance(node, Operation) and _INSERTED.get(node.function, len(node.arguments)) < len(
        node.arguments
    )


def _spend(steps: int, variables: Variables) -> None:
    variables[_SPENT] += steps
    if variables[_SPENT] > effort.MAX_STEPS:
        raise _Exhausted
