"""Checks the field names in a CEL expression, which CEL itself leaves until it runs."""

from collections.abc import Mapping
from typing import NamedTuple

from fivegate.gates.cel_syntax import Call, Constant, List, Loop, Name, Node, Other, Select
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.shape import ANYTHING, EACH, FieldPath, Shape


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


class Reading:
    """What one expression reads."""

    def __init__(self, tree: Node, variables: Mapping[str, Shape]) -> None:
        self.paths: list[FieldPath] = []
        self.builds_lists = False
        self._walk(tree, {name: _Value(shape, (name,)) for name, shape in variables.items()})

    def _walk(self, node: Node, scope: Mapping[str, _Value]) -> _Value:
        match node:
            case Constant(str(text)):
                return _Value(text=text)
            case Name(name):
                return self._note(scope.get(name, _Value()))
            case Select(operand, field):
                return self._select(self._walk(operand, scope), field)
            case Call(function, arguments):
                return self._call(function, [self._walk(each, scope) for each in arguments])
            case Loop():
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

    def _loop(self, loop: Loop, scope: Mapping[str, _Value]) -> _Value:
        over, start = self._walk(loop.over, scope), self._walk(loop.start, scope)
        inner = {**scope, loop.accumulator: start._replace(text=None), loop.variable: over.item}
        self._walk(loop.condition, inner)
        self._walk(loop.step, inner)
        if loop.start == List([]):
            self.builds_lists = True
        return self._walk(loop.result, inner)

    def _note(self, value: _Value) -> _Value:
        if value.path:
            self.paths.append(value.path)
        return value
