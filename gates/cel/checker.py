"""Checks an expression's fields and types against the schema and the tables, which CEL cannot see.

An operation is tried in the library on a sample of each kind that its operands can be, and is refused only
if it fails for them all. What is not known, such as the context, passes.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from fivegate.gates.cel import syntax
from fivegate.gates.cel.library import TIME, TIME_FUNCTIONS, Failure, Program
from fivegate.gates.cel.syntax import Bind, Comprehension, Constant, Name, Node, Operation, operation
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, FieldPath, Shape, either, list_of, of_kind
from fivegate.schemas.mistakes import Mistake, distrust, suggestion

_KINDS: dict[type, str] = {
    type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", list: "array",
    dict: "object", datetime: "timestamp", timedelta: "duration",
}  # fmt: skip
_AN_INSTANT = Constant("2027-01-01T00:00:00Z")
_SAMPLES: dict[str, Node] = {
    "boolean": Constant(True),
    "integer": Constant(1),
    "number": Constant(1.0),
    "string": _AN_INSTANT,
    "array": operation(syntax.LIST),
    "object": operation(syntax.MAP),
    "timestamp": operation("timestamp", _AN_INSTANT),
    "duration": operation("duration", Constant("1s")),
}
_FORMATS = {"date-time": _AN_INSTANT.value, "date": "2027-01-01", "time": "09:00:00Z", "duration": "P1D"}
_NOUNS = {
    "boolean": "a boolean", "integer": "an integer", "number": "a number", "string": "text",
    "array": "a list", "object": "an object", "timestamp": "a timestamp", "duration": "a duration",
    "null": "null", "date-time": "a date-time", "date": "a date", "time": "a time of day",
}  # fmt: skip
# Whatever their arguments are.
_RESULTS = {
    "timestamp": of_kind("timestamp"),
    "duration": of_kind("duration"),
    "localDate": of_kind("string", format="date"),
    "localHour": of_kind("number"),
    **dict.fromkeys(("size", "int", "minorUnits"), of_kind("integer")),
    "double": of_kind("number"),
    "string": of_kind("string"),
    **dict.fromkeys((syntax.IN, *syntax.EQUALITIES, *syntax.ORDERINGS), of_kind("boolean")),
}
# These read their text, so a constant that they cannot read fails on every record.
_READERS = {"timestamp", "duration", "matches", *TIME_FUNCTIONS}
_FOR_A_DATE = 'compare a date with localDate(time, zone), or make it a time: timestamp(date + "T00:00:00Z")'


class _Value(NamedTuple):
    shape: Shape = ANYTHING
    # The variable and the fields that lead to it, if any do.
    path: FieldPath = ()
    constant: Constant | None = None
    # What a list that is written out holds.
    listed: tuple["_Value", ...] = ()
    # For an optional, the shape is that of its content.
    is_optional: bool = False

    @property
    def name(self) -> str:
        written = repr(self.constant.value) if self.constant else "a value"
        return ".".join(self.path).replace("." + EACH, EACH).removeprefix(syntax.LET) or written

    @property
    def kinds(self) -> frozenset[str]:
        """All that it can be besides null, or nothing if that is not known."""
        return frozenset() if self.is_optional else (self.shape.kinds or frozenset()) - {"null"}

    @property
    def format(self) -> str | None:
        return self.shape.format if self.kinds == {"string"} and self.shape.format in _FORMATS else None

    @property
    def is_instant(self) -> bool:
        return self.kinds == {"timestamp"} or self.format == "date-time"

    @property
    def described(self) -> str:
        kinds = self.kinds - {"integer"} if "number" in self.kinds else self.kinds
        nouns = " or ".join(sorted(_NOUNS[kind] for kind in kinds))
        if self.format:
            nouns = "an ISO duration" if self.format == "duration" else _NOUNS[self.format]
        return f"{self.name} ({nouns})"

    @property
    def item(self) -> "_Value":
        """Of a list, or a value of an object."""
        shape = self.shape.items or ANYTHING
        if (self.shape.kinds or frozenset()) - {"null"} == {"object"}:
            values = [*self.shape.fields.values(), *filter(None, [self.shape.others])]
            shape = either(values) if values else ANYTHING
        return _Value(shape, self.path and (*self.path, EACH))


class Usage:
    """What one expression reads, and the shape of what it gives."""

    def __init__(self, tree: Node, variables: Mapping[str, Shape]) -> None:
        self.paths: list[FieldPath] = []
        # Those of them from which only one item is taken.
        self.indexed: list[FieldPath] = []
        result = self._walk(tree, {name: _Value(shape, (name,)) for name, shape in variables.items()})
        if result.is_optional:
            distrust("gives an optional, which is no value; end it with orValue() or hasValue()")
        self._result, self.shape, self.path = result, result.shape, result.path

    def require_condition(self) -> None:
        _require(self._result, "must be true or false", "boolean")

    def _walk(self, node: Node, scope: Mapping[str, _Value]) -> _Value:
        match node:
            case Constant(value):
                kind = _KINDS.get(type(value))
                is_time = isinstance(value, str) and TIME.match(value)
                return _Value(
                    of_kind(kind, format="date-time" if is_time else None) if kind else ANYTHING,
                    constant=node,
                )
            case Name(name):
                return self._note(scope.get(name, _Value()))
            case Bind(variable, value, body):
                return self._walk(body, {**scope, variable: self._walk(value, scope)})
            case Comprehension():
                return self._loop(node, scope)
            case Operation(function, (operand, Constant(str(field)))) if function in syntax.SELECTIONS:
                return self._select(function, self._walk(operand, scope), field)
            case Operation():
                return self._operation(node, [self._walk(each, scope) for each in node.arguments])

    def _select(self, function: str, operand: _Value, field: str) -> _Value:
        shape = _field(operand, field)
        # A longer path replaces the one that it grew from.
        if self.paths and self.paths[-1] == operand.path:
            self.paths.pop()
        is_optional = operand.is_optional or function in (syntax.OPTIONAL, syntax.OPTIONAL_GIVEN)
        if function == syntax.OPTIONAL_GIVEN:
            shape = shape.without_null()
        value = self._note(_Value(shape, operand.path and (*operand.path, field), is_optional=is_optional))
        return _Value(of_kind("boolean")) if function in (syntax.HAS, syntax.GIVEN) else value

    def _operation(self, node: Operation, arguments: list[_Value]) -> _Value:
        match node.function, arguments:
            case "dyn", _:
                return _Value()
            case syntax.LIST, _:
                items = either(each.shape for each in arguments) if arguments else ANYTHING
                return _Value(list_of(items), listed=tuple(arguments))
            case syntax.MAP, _ if all(key.constant and key.kinds == {"string"} for key in arguments[::2]):
                pairs = zip(arguments[::2], arguments[1::2], strict=True)
                fields = {str(key.constant and key.constant.value): value.shape for key, value in pairs}
                return _Value(Shape(fields, ANYTHING, kinds=frozenset({"object"})))
            case syntax.INDEX | "_[?_]", [operand, _]:
                _require(operand, "cannot be indexed", "array", "object")
                self.indexed.append(operand.path)
                return operand.item._replace(is_optional=operand.is_optional or node.function != syntax.INDEX)
            case syntax.AND | syntax.OR | syntax.NOT, _:
                for each in arguments:
                    _require(each, "must be true or false", "boolean")
                return _Value(of_kind("boolean"))
            case syntax.CHOICE, [test, *branches]:
                _require(test, "must be true or false", "boolean")
                is_optional = any(each.is_optional for each in branches)
                return _Value(either(each.shape for each in branches), is_optional=is_optional)
            case "orValue", [optional, default]:
                if optional.path and "null" in (optional.shape.kinds or ()) and default.kinds:
                    distrust(
                        f"{optional.name} can be null, which orValue() would pass on here; "
                        f"write has({optional.name}) && {optional.name} != null ? {optional.name} : …"
                    )
                return _Value(either([optional.shape, default.shape]))
            case "sum", [numbers]:
                _require(numbers.item, "cannot be added up", "integer", "number")
            case syntax.IN, [wanted, collection]:
                for item in collection.listed:
                    _check_equality(wanted, item)
                if collection.kinds == {"array"} and not collection.listed:
                    _check_equality(wanted, collection.item)
            case function, [left, right] if function in syntax.EQUALITIES:
                _check_equality(left, right)
            case function, [left, right] if function in syntax.ORDERINGS:
                _check_ordering(left, right)
        return _Value(_tried(node, arguments))

    def _loop(self, loop: Comprehension, scope: Mapping[str, _Value]) -> _Value:
        over = self._walk(loop.over, scope)
        _require(over, "has no items to go through", "array", "object")
        # A loop over an object goes through its keys.
        each = over.item._replace(shape=ANYTHING) if over.kinds == {"object"} else over.item
        inner = {**scope, loop.variable: each}
        _require(self._walk(loop.test, inner), "must be true or false", "boolean")
        if loop.macro != "map":
            return _Value(of_kind("boolean"))
        value = self._walk(loop.value, inner)
        # What filter() keeps are still the list's own items.
        path = over.path if loop.value == Name(loop.variable) else ()
        return _Value(list_of(ANYTHING if value.is_optional else value.shape), path)

    def _note(self, value: _Value) -> _Value:
        if value.path:
            self.paths.append(value.path)
        return value


def _field(operand: _Value, name: str) -> Shape:
    try:
        return operand.shape.child(name, of=operand.name)
    except Mistake as mistake:
        # A table can lose a column, and then even a published contract must not go on.
        if len(operand.path) == 1:
            raise
        distrust(mistake.message)
        return ANYTHING


def _require(value: _Value, complaint: str, *kinds: str) -> None:
    if value.kinds and value.kinds.isdisjoint(kinds):
        distrust(f"{value.described} {complaint}")


def _check_equality(left: _Value, right: _Value) -> None:
    for field, other in ((left, right), (right, left)):
        choices, text = field.shape.choices, other.constant and other.constant.value
        if field.path and choices and isinstance(text, str) and text not in choices:
            distrust(f"{field.name} is never '{text}'{suggestion(text, choices)}")
        if field.is_optional and other.kinds:
            distrust(f"{field.name} is an optional, which never equals {other.name}; add orValue()")
        if field.is_instant and other.format == "date":
            distrust(f"{field.described} never equals {other.described}; {_FOR_A_DATE}")
    alike = {"integer": "number", "timestamp": "string"}
    ours, theirs = ({alike.get(kind, kind) for kind in each.kinds} for each in (left, right))
    if ours and theirs and ours.isdisjoint(theirs):
        distrust(f"{left.described} never equals {right.described}{_remedy([left, right])}")


def _check_ordering(left: _Value, right: _Value) -> None:
    for field, other in ((left, right), (right, left)):
        if field.format in ("time", "duration"):
            distrust(f"{field.described} would be compared as text; use a date-time, or a number")
        is_other_text = other.constant and other.kinds == {"string"} and not other.is_instant
        if field.is_instant and (other.format == "date" or is_other_text):
            distrust(f"{field.described} cannot be compared with {other.described}; {_FOR_A_DATE}")


def _tried(node: Operation, arguments: list[_Value]) -> Shape:
    known = _RESULTS.get(node.function)
    if node.function.startswith((syntax.MAP, syntax.IF_PRESENT)) or not all(each.kinds for each in arguments):
        return known or ANYTHING
    results = [
        _result(repr(samples), Operation(node.function, samples, node.is_method))
        for samples in product(*map(_samples, arguments))
    ]
    if all(isinstance(each, Failure) and "No matching overload" in each.message for each in results):
        operands = " and ".join(each.described for each in arguments)
        distrust(f"{node.function.strip('_@')} does not work on {operands}{_remedy(arguments)}")
    # Other errors may be the sample's own.
    is_typical = all(each.constant for each in arguments[1:]) and any(
        each.constant or each.is_instant or each.format or node.function == "matches"
        for each in arguments[:1]
    )
    if node.function in _READERS and is_typical and all(isinstance(each, Failure) for each in results):
        distrust(
            f"{node.function}() fails on {arguments[-1].described}: {results[0].message}{_remedy(arguments)}"
        )
    kinds = {_KINDS.get(type(each)) for each in results if "No matching" not in getattr(each, "message", "")}
    if known or not kinds or None in kinds or node.function in ("sum", "first", "last"):
        return known or ANYTHING
    return either(list_of(ANYTHING) if kind == "array" else of_kind(kind) for kind in kinds if kind)


def _samples(value: _Value) -> list[Node]:
    if value.constant or value.format:
        return [value.constant or Constant(_FORMATS[value.format or ""])]
    return [_SAMPLES[kind] for kind in sorted(value.kinds)]


@cache
def _result(_spelling: str, call: Operation) -> Any:
    """The spelling is part of the key, since to Python 1, 1.0 and true are equal."""
    return Program(call)({})


def _remedy(operands: list[_Value]) -> str:
    kinds = frozenset().union(*(each.kinds for each in operands))
    if any(each.format == "date" for each in operands):
        return f"; {_FOR_A_DATE}"
    if "string" in kinds and kinds & {"integer", "number"}:
        return "; convert one with int(), double(), minorUnits() or string()"
    return ""
