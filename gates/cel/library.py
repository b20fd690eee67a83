"""Evaluates a tree with no loops in the CEL library, which is the authority on what each operation means.

JSON has no times and one kind of number, so some operators are first spelt out to take data as it comes:
an integer beside a fraction is a fraction, and text that spells a time is that instant.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any, TypeAlias

from cel_expr_python import cel
from google.protobuf import duration_pb2, timestamp_pb2

from fivegate.gates.cel import protos, syntax
from fivegate.gates.cel.functions import EXTENSIONS, FUNCTIONS
from fivegate.gates.cel.syntax import Constant, Name, Node, Operation, path_of, rebuilt
from fivegate.schemas.json_schema.shape import FieldPath

Variables: TypeAlias = dict[str, Any]
# The fields that are read of a value, and of each of those in turn. None stands for the whole value.
_Parts: TypeAlias = "dict[str, _Parts] | None"

TIME = re.compile(
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?([Zz]|[+-][0-9:]{5})$"
)
TIME_FUNCTIONS = frozenset(
    "localDate localHour getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours "  # noqa: SIM905
    "getMilliseconds getMinutes getMonth getSeconds".split()
)

_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_UNSET = re.compile(r'No value with name "(#[^"]*)"')
# Templates, in which A and B stand for the operands.
_IS_TIME = f'(type(_0) == string ? _0.matches("{TIME.pattern}") : type(_0) == google.protobuf.Timestamp)'
_X_IS_TIME, _Y_IS_TIME = _IS_TIME.replace("_0", "_x"), _IS_TIME.replace("_0", "_y")
_BOTH = "cel.bind(_x, A, cel.bind(_y, B, %s))"
_COMPARED = f"{_X_IS_TIME} && {_Y_IS_TIME} ? timestamp(_x) OP timestamp(_y) : _x OP _y"
_MIXED = (
    "type(_x) == int && type(_y) == double ? dyn(double(_x) OP _y) : "
    "type(_x) == double && type(_y) == int ? dyn(_x OP double(_y)) : "
)
_LATER = (
    "type(_x) == string && type(_y) == google.protobuf.Duration ? dyn(timestamp(_x) OP _y) : "
    "type(_y) == string && type(_x) == google.protobuf.Duration ? dyn(_x OP timestamp(_y)) : "
)
_BETWEEN = f"{_X_IS_TIME} && {_Y_IS_TIME} ? dyn(timestamp(_x) - timestamp(_y)) : "
_TEMPLATES = {
    **dict.fromkeys((*syntax.EQUALITIES, *syntax.ORDERINGS), _BOTH % _COMPARED),
    "_+_": _BOTH % f"{_MIXED}{_LATER}_x + _y",
    "_-_": _BOTH % f"{_MIXED}{_LATER.partition(' : ')[0]} : {_BETWEEN}_x - _y",
    "_*_": _BOTH % f"{_MIXED}_x * _y",
    "_/_": _BOTH % f"{_MIXED}_x / _y",
    syntax.IN: _BOTH % f"{_X_IS_TIME} && type(_y) == list ? timestamp(_x) in instants(_y) : _x in _y",
    syntax.GIVEN: "cel.bind(_x, A, _x != null && has(_x.B) && _x.B != null)",
    syntax.OPTIONAL_GIVEN: "cel.bind(_x, A, _x == null ? optional.none() : "
    "cel.bind(_y, _x.?B, _y.orValue(null) == null ? optional.none() : _y))",
}
_AS_TIME = "cel.bind(_x, A, type(_x) == string ? dyn(timestamp(_x)) : _x)"


@dataclass(frozen=True, slots=True)
class Failure:
    """An expression had no value for this record."""

    message: str
    missing_field: bool = False


def environment(names: Mapping[str, object], *more: cel.FunctionDecl) -> cel.Env:
    types = {name: cel.Type.TIMESTAMP if name == "now" else cel.Type.DYN for name in names}
    return cel.NewEnv(variables=types, functions=[*FUNCTIONS, *more], extensions=EXTENSIONS)


def reads_of(node: Node) -> list[FieldPath]:
    if path := path_of(node):
        return [path]
    return [path for each in node.arguments for path in reads_of(each)] if isinstance(node, Operation) else []


def failure_of(name: str) -> str:
    """A local variable that has no value is left unset, and why is kept under this name."""
    return f"{name} failed"


@dataclass(frozen=True)
class Program:
    tree: Node

    def __call__(self, variables: Variables) -> Any:
        """The value, or a `Failure`."""
        try:
            # The library converts the whole of each variable, at every call.
            data = _only(self._parts, variables)
            for name in self._locals & data.keys():
                data[name] = _portable(data[name])
            result = self._compiled.eval(data=data)
            value = result.plain_value()
        except RuntimeError as error:
            return Failure(_STATUS.sub("", str(error)))
        except SystemError:
            # How the library fails on a result that Python has no type for.
            return Failure("the result is not a plain value; end an optional with orValue()")
        if isinstance(value, str) and result.type() == cel.Type.ERROR:
            if (unset := _UNSET.search(value)) and failure_of(unset[1]) in variables:
                return variables[failure_of(unset[1])]
            return Failure(_STATUS.sub("", value), missing_field=value.startswith("NOT_FOUND"))
        return value

    @cached_property
    def _compiled(self) -> cel.Expression:
        return _runtime().deserialize(protos.encode(_spelt_out(self.tree)))

    @cached_property
    def _parts(self) -> _Parts:
        return _parts(reads_of(self.tree))

    @cached_property
    def _locals(self) -> set[str]:
        return {name for name in self._parts or () if name.startswith("#")}


def may_be_time(node: Node) -> bool:
    return not isinstance(node, Constant) or (isinstance(node.value, str) and bool(TIME.match(node.value)))


def _spelt_out(node: Node) -> Node:
    node = rebuilt(node, _spelt_out)
    if not isinstance(node, Operation):
        return node
    function, arguments = node.function, node.arguments
    if function in TIME_FUNCTIONS:
        return replace(node, arguments=(_filled(_template(_AS_TIME), arguments), *arguments[1:]))
    is_comparison = function in (*syntax.EQUALITIES, *syntax.ORDERINGS, syntax.IN)
    if function not in _TEMPLATES or (is_comparison and not all(map(may_be_time, arguments))):
        return node
    return _filled(_template(_TEMPLATES[function].replace("OP", function.strip("_"))), arguments)


@cache
def _template(source: str) -> Node:
    return protos.decode(_runtime().compile(source).serialize())


def _filled(node: Node, operands: tuple[Node, ...]) -> Node:
    if node in (Name("A"), Name("B"), Constant("B")):
        return operands[node != Name("A")]
    return rebuilt(node, lambda child: _filled(child, operands))


@cache
def _runtime() -> cel.Env:
    instants = cel.Overload("instants", cel.Type.LIST, [cel.Type.LIST], impl=_instants)
    return environment(dict.fromkeys(("now", "A", "B")), cel.FunctionDecl("instants", [instants]))


def _instants(items: list[Any]) -> Any:
    times = (datetime.fromisoformat(each.upper()) for each in items if type(each) is str and TIME.match(each))
    return _portable([*times, *(each for each in items if isinstance(each, datetime))])


def _portable(value: Any) -> Any:
    """Where no type is declared, the library takes times only as protocol buffers."""
    match value:
        case datetime():
            (time := timestamp_pb2.Timestamp()).FromDatetime(value)
            return time
        case timedelta():
            (duration := duration_pb2.Duration()).FromTimedelta(value)
            return duration
        case list():
            return [*map(_portable, value)]
        case dict():
            return {key: _portable(item) for key, item in value.items()}
    return value


def _parts(paths: list[FieldPath]) -> _Parts:
    if () in paths:
        return None
    return {first: _parts([path[1:] for path in paths if path[0] == first]) for first, *_ in paths}


def _only(parts: _Parts, value: Any) -> Any:
    if parts is None or type(value) is not dict:
        return value
    return {name: _only(inner, value[name]) for name, inner in parts.items() if name in value}
