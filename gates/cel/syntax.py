"""The syntax tree of a compiled CEL expression.

The library gives it only as a serialised `cel.expr.CheckedExpr`. The numbers below are field
numbers from CEL's `checked.proto` and `syntax.proto`.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypeAlias

_Message: TypeAlias = defaultdict[int, list[Any]]


@dataclass(frozen=True)
class Constant:
    value: str | int | float | bool | None


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Select:
    operand: "Node"
    field: str
    # As in has(a.b).
    tests_presence: bool


@dataclass(frozen=True)
class FunctionCall:
    function: str
    arguments: list["Node"]


@dataclass(frozen=True)
class List:
    items: list["Node"]


@dataclass(frozen=True)
class Comprehension:
    """What macros such as all() and map() expand to."""

    variable: str
    over: "Node"
    accumulator: str
    start: "Node"
    condition: "Node"
    step: "Node"
    result: "Node"


@dataclass(frozen=True)
class Other:
    children: list["Node"]


Node: TypeAlias = Constant | Name | Select | FunctionCall | List | Comprehension | Other


def parse(serialised: bytes) -> Node:
    checked = _decode(_decode(serialised)[2][0])
    return _node(checked[4][0])


def _node(data: bytes) -> Node:
    kind, (body,) = next((kind, body) for kind, body in _decode(data).items() if kind > 2)
    fields = _decode(body)

    def text(number: int) -> str:
        return b"".join(fields[number]).decode()

    def nodes(*numbers: int) -> list[Node]:
        return [_node(each) for number in numbers for each in fields[number]]

    match kind:
        case 3:
            return _constant(fields)
        case 4:
            return Name(text(1))
        case 5:
            return Select(nodes(1)[0], text(2), any(fields[3]))
        case 6:
            return FunctionCall(text(2), nodes(1, 3))
        case 7:
            return Other(nodes(1)) if fields[2] else List(nodes(1))
        case 8:
            return Other(
                [_node(part) for entry in map(_decode, fields[2]) for part in (*entry[3], *entry[4])]
            )
    over, start, condition, step, result = nodes(2, 4, 5, 6, 7)
    return Comprehension(text(1), over, text(3), start, condition, step, result)


def _constant(fields: _Message) -> Node:
    match next(iter(fields.items())):
        case 1, _:
            return Constant(None)
        case 2, [truth]:
            return Constant(bool(truth))
        case 3, [unsigned]:
            return Constant(unsigned - 2**64 if unsigned >= 2**63 else unsigned)
        case 5, [double]:
            return Constant(struct.unpack("<d", double)[0])
        case 6, [text]:
            return Constant(text.decode())
    return Other([])


def _decode(data: bytes) -> _Message:
    """A protocol buffer's fields, by number: integers for varints, and bytes for the rest."""
    fields: _Message = defaultdict(list)
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == 0:
            value, position = _varint(data, position)
            fields[number].append(value)
            continue
        length, position = (
            _varint(data, position) if wire_type == 2 else (8 if wire_type == 1 else 4, position)
        )
        fields[number].append(data[position : position + length])
        position += length
    return fields


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position
