"""Checks the field names in a compiled CEL expression, which CEL itself leaves until it runs.

The library gives its syntax tree only as a serialised `cel.expr.CheckedExpr`. The numbers below
are field numbers from CEL's `checked.proto` and `syntax.proto`.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.shape import ANYTHING, EACH, FieldPath, Shape

_Message: TypeAlias = defaultdict[int, list[bytes]]

_CONSTANT, _IDENTIFIER, _SELECT, _CALL, _LIST, _MAP, _COMPREHENSION = range(3, 10)
_STRING_CONSTANT = 6


class _Value(NamedTuple):
    shape: Shape = ANYTHING
    # The variable and the fields that lead to it, if any do.
    path: FieldPath = ()
    constant: str | None = None


class Reading:
    """What one expression reads."""

    def __init__(self, serialised: bytes, variables: Mapping[str, Shape]) -> None:
        self.paths: list[FieldPath] = []
        self.builds_lists = False
        checked = _decode(_decode(serialised)[2][0])
        self._walk(checked[4][0], {name: _Value(shape, (name,)) for name, shape in variables.items()})

    def _walk(self, data: bytes, scope: Mapping[str, _Value]) -> _Value:
        kind, (body,) = next((kind, body) for kind, body in _decode(data).items() if kind >= _CONSTANT)
        node = _decode(body)
        if kind == _CONSTANT:
            return _Value(constant=_text(node, _STRING_CONSTANT) if _STRING_CONSTANT in node else None)
        if kind == _IDENTIFIER:
            return self._note(scope.get(_text(node, 1), _Value()))
        if kind == _SELECT:
            return self._select(self._walk(node[1][0], scope), _text(node, 2))
        if kind == _CALL:
            return self._call(_text(node, 2), [self._walk(each, scope) for each in (*node[1], *node[3])])
        if kind == _COMPREHENSION:
            return self._comprehension(node, scope)
        entries = [_decode(entry) for entry in node[2]] if kind == _MAP else []
        for child in (
            node[1] if kind == _LIST else [part for entry in entries for part in (*entry[3], *entry[4])]
        ):
            self._walk(child, scope)
        return _Value()

    def _select(self, operand: _Value, name: str) -> _Value:
        shape = operand.shape.child(name, of=".".join(operand.path).replace("." + EACH, EACH))
        return self._note(_Value(shape, (*operand.path, name) if operand.path else ()))

    def _call(self, function: str, arguments: list[_Value]) -> _Value:
        if function in ("_[_]", "_[?_]", "_?._"):
            operand, index = arguments
            if index.constant is not None:
                return self._select(operand, index.constant)
            return _Value(operand.shape.items or ANYTHING, operand.path and (*operand.path, EACH))
        if function in ("_==_", "_!=_"):
            for field, other in (arguments, arguments[::-1]):
                choices = field.shape.choices
                if choices and other.constant is not None and other.constant not in choices:
                    name = ".".join(field.path)
                    raise Mistake(f"{name} is never '{other.constant}'{suggestion(other.constant, choices)}")
        return _Value()

    def _comprehension(self, node: _Message, scope: Mapping[str, _Value]) -> _Value:
        variable, accumulator = _text(node, 1), _text(node, 3)
        over, start = self._walk(node[2][0], scope), self._walk(node[4][0], scope)
        item = _Value(over.shape.items or ANYTHING, over.path and (*over.path, EACH))
        inner = {**scope, accumulator: start._replace(constant=None), variable: item}
        self._walk(node[5][0], inner)
        self._walk(node[6][0], inner)
        if accumulator.startswith(("@", "__")) and _LIST in _decode(node[4][0]):
            self.builds_lists = True
        return self._walk(node[7][0], inner)

    def _note(self, value: _Value) -> _Value:
        if value.path:
            # A longer path replaces the one that it grew from.
            if self.paths and self.paths[-1] == value.path[:-1]:
                self.paths.pop()
            self.paths.append(value.path)
        return value


def _text(message: _Message, number: int) -> str:
    return b"".join(message[number]).decode()


def _decode(data: bytes) -> _Message:
    """The length-delimited fields of a protocol buffer, by number."""
    fields: _Message = defaultdict(list)
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        match tag & 7:
            case 0:
                _, position = _varint(data, position)
            case 2:
                length, position = _varint(data, position)
                fields[tag >> 3].append(data[position : position + length])
                position += length
            case fixed:
                position += 8 if fixed == 1 else 4
    return fields


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position
