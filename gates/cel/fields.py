"""Checks the field names in a CEL expression, which CEL itself leaves until it runs."""

from collections.abc import Mapping
from typing import NamedTuple

from fivegate.gates.cel.effort import Repetition
from fivegate.gates.cel.syntax import Comprehension, Constant, FunctionCall, List, Name, Node, Other, Select
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, FieldPath, Shape
from fivegate.schemas.mistakes import Mistake, suggestion

# Functions that insert one of their arguments many times, and which.
_INSERTED = {"join": 1, "replace": 2}


class _Value(NamedTuple):
    shape: Shape = ANYTHING
    # The variable and the fields that lead to it, if any do.
    path: FieldPath = ()
    text: str | None = None

    @property
    def name(self) -> str:
        return ".".join(self.path).replace("." + EACH, EACH)

    @property
    def item(self) -> "_Value":
        return _Value(self.shape.items or ANYTHING, self.path and (*self.path, EACH))


class Usage:
    """What one expression reads."""

    def __init__(self, tree: Node, variables: Mapping[str, Shape]) -> None:
        self.paths: list[FieldPath] = []
        self.builds_lists = False
        self.repetitions: list[Repetition] = []
        self._walk(tree, {name: _Value(shape, (name,)) for name, shape in variables.items()})

    def _walk(self, node: Node, scope: Mapping[str, _Value]) -> _Value:
        match node:
            case Constant(str(text)):
                return _Value(text=text)
            case Name(name):
                return self._note(scope.get(name, _Value()))
            case Select(operand, field):
                return self._select(self._walk(operand, scope), field)
            case FunctionCall(function, arguments):
                walked = [self._reads(each, scope) for each in arguments]
                if (index := _INSERTED.get(function, len(walked))) < len(walked):
                    self._repeat(walked[0][1], walked[index][1])
                return self._call(function, [value for value, _ in walked])
            case Comprehension():
                return self._loop(node, scope)
            case List(children) | Other(children):
                for child in children:
                    self._walk(child, scope)
        return _Value()

    def _select(self, operand: _Value, field: str) -> _Value:
        shape = operand.shape.child(field, of=operand.name)
        # A longer path replaces the one that it grew from.
        if self.paths and self.paths[-1] == operand.path:
            self.paths.pop()
        return self._note(_Value(shape, operand.path and (*operand.path, field)))

    def _call(self, function: str, arguments: list[_Value]) -> _Value:
        if function in ("_[_]", "_[?_]", "_?._"):
            operand, index = arguments
            return operand.item if index.text is None else self._select(operand, index.text)
        if function in ("_==_", "_!=_"):
            for field, other in (arguments, arguments[::-1]):
                choices = field.shape.choices
                if choices and other.text is not None and other.text not in choices:
                    raise Mistake(f"{field.name} is never '{other.text}'{suggestion(other.text, choices)}")
        return _Value()

    def _loop(self, loop: Comprehension, scope: Mapping[str, _Value]) -> _Value:
        (over, source), start = self._reads(loop.over, scope), self._walk(loop.start, scope)
        inner = {**scope, loop.accumulator: start._replace(text=None), loop.variable: over.item}
        self._walk(loop.condition, inner)
        _, reads = self._reads(loop.step, inner)
        item = over.item.path
        self._repeat(source, [path for path in reads if not item or path[: len(item)] != item])
        if loop.start == List([]):
            self.builds_lists = True
        return self._walk(loop.result, inner)

    def _reads(self, node: Node, scope: Mapping[str, _Value]) -> tuple[_Value, list[FieldPath]]:
        before = len(self.paths)
        return self._walk(node, scope), self.paths[before:]

    def _repeat(self, over: list[FieldPath], reads: list[FieldPath]) -> None:
        if over and reads:
            self.repetitions.append(Repetition(over, reads))

    def _note(self, value: _Value) -> _Value:
        if value.path:
            self.paths.append(value.path)
        return value
