"""Syntax trees from and to the library, which gives and takes them only as protocol buffers."""

from itertools import count
from typing import Any, cast

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory

from fivegate.gates.cel import syntax
from fivegate.gates.cel.syntax import (
    Bind,
    Comprehension,
    Constant,
    Name,
    Node,
    Operation,
    Unsigned,
    operation,
)

# The part of CEL's syntax.proto and checked.proto that we use, for which no package has classes.
# Each field is its number and type, and * repeats it.
_MESSAGES = {
    "Checked": {"expr": "4 Expr"},
    "Parsed": {"expr": "2 Expr"},
    "Expr": {
        "id": "2 int64", "constant": "3 Constant", "name": "4 Name", "select": "5 Select", "call": "6 Call",
        "list": "7 List", "struct": "8 Struct", "loop": "9 Loop",
    },
    "Constant": {
        "NoneType": "1 int32", "bool": "2 bool", "int": "3 int64", "Unsigned": "4 uint64",
        "float": "5 double", "str": "6 string", "bytes": "7 bytes",
    },
    "Name": {"name": "1 string"},
    "Select": {"operand": "1 Expr", "field": "2 string", "test_only": "3 bool"},
    "Call": {"target": "1 Expr", "function": "2 string", "args": "3 Expr *"},
    "List": {"elements": "1 Expr *", "optional_indices": "2 int32 *"},
    "Struct": {"message": "1 string", "entries": "2 Entry *"},
    "Entry": {"id": "1 int64", "field": "2 string", "key": "3 Expr", "value": "4 Expr", "optional": "5 bool"},
    "Loop": {
        "variable": "1 string", "over": "2 Expr", "accumulator": "3 string", "start": "4 Expr",
        "condition": "5 Expr", "step": "6 Expr", "result": "7 Expr",
    },
}  # fmt: skip
_BY_CONSTANT_NAME = {syntax.INDEX: syntax.SELECT, "_[?_]": syntax.OPTIONAL, "_?._": syntax.OPTIONAL}
_TRUE = Constant(True)


def _classes(*names: str) -> list[Any]:
    file, Field = descriptor_pb2.FileDescriptorProto(name="cel.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, declaration in fields.items():
            number, kind, *repeated = declaration.split()
            message.field.add(
                name=field,
                number=int(number),
                label=Field.LABEL_REPEATED if repeated else Field.LABEL_OPTIONAL,
                type=Field.TYPE_MESSAGE if kind in _MESSAGES else Field.Type.Value(f"TYPE_{kind.upper()}"),
                type_name=f".{kind}" if kind in _MESSAGES else None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


_Checked, _Parsed = _classes("Checked", "Parsed")


def decode(serialised: bytes) -> Node:
    return _node(_Checked.FromString(any_pb2.Any.FromString(serialised).value).expr)


def encode(tree: Node) -> bytes:
    """The tree must hold no comprehension."""
    parsed = _Parsed(expr=_expr(tree, count(1))).SerializeToString()
    packed = any_pb2.Any(type_url="type.googleapis.com/cel.expr.ParsedExpr", value=parsed)
    return cast(bytes, packed.SerializeToString())


def _node(expr: Any) -> Node:
    field, it = expr.ListFields()[-1]
    match field.name:
        case "constant":
            ((kind, value),) = it.ListFields()
            value = Unsigned(value) if kind.name == "Unsigned" else value
            return Constant(None if kind.name == "NoneType" else value)
        case "name":
            return Name(it.name)
        case "select":
            return operation(
                syntax.HAS if it.test_only else syntax.SELECT, _node(it.operand), Constant(it.field)
            )
        case "call":
            is_method = it.HasField("target")
            arguments = tuple(map(_node, [it.target, *it.args] if is_method else it.args))
            match arguments:
                case (_, Constant(str())) if it.function in _BY_CONSTANT_NAME:
                    return Operation(_BY_CONSTANT_NAME[it.function], arguments)
            return Operation(it.function, arguments, is_method)
        case "list":
            items = (_entry(each, index in it.optional_indices) for index, each in enumerate(it.elements))
            return operation(syntax.LIST, *items)
        case "struct":
            parts: list[Node] = []
            for entry in it.entries:
                parts += (
                    Constant(entry.field) if it.message else _node(entry.key),
                    _entry(entry.value, entry.optional),
                )
            return operation(syntax.MAP + it.message, *parts)
    return _macro(it)


def _entry(expr: Any, is_optional: bool) -> Node:
    return operation(syntax.IF_PRESENT, _node(expr)) if is_optional else _node(expr)


def _macro(loop: Any) -> Node:
    """Each macro expands to a loop whose step has a form of its own."""
    variable, over = loop.variable, _node(loop.over)
    match _node(loop.step):
        case Operation(syntax.AND | syntax.OR as connective, (_, test)):
            return Comprehension("all" if connective == syntax.AND else "exists", variable, over, test, _TRUE)
        case Operation(syntax.CHOICE, (test, Operation(_, (_, Constant())), _)):
            return Comprehension("exists_one", variable, over, test, _TRUE)
        case Operation(syntax.CHOICE, (test, Operation(_, (_, Operation(_, (value,)))), _)):
            return Comprehension("map", variable, over, test, value)
        case Operation(_, (_, Operation(_, (value,)))):
            return Comprehension("map", variable, over, _TRUE, value)
    return Bind(loop.accumulator, _node(loop.start), _node(loop.result))


def _expr(node: Node, ids: "count[int]") -> dict[str, Any]:
    def of(child: Node) -> dict[str, Any]:
        return _expr(child.arguments[0] if _may_be_left_out(child) else child, ids)  # type: ignore[union-attr]

    body: dict[str, Any]
    match node:
        case Constant(value):
            body = {"constant": {type(value).__name__: 0 if value is None else value}}
        case Name(name):
            body = {"name": {"name": name}}
        case Bind(variable, value, result):
            parts = operation(syntax.LIST), value, Constant(False), Name(variable), result
            loop = dict(zip(("over", "start", "condition", "step", "result"), map(of, parts), strict=True))
            body = {"loop": {"variable": "#unused", "accumulator": variable, **loop}}
        case Operation(syntax.SELECT | syntax.HAS as function, (operand, Constant(field))):
            body = {"select": {"operand": of(operand), "field": field, "test_only": function == syntax.HAS}}
        case Operation(syntax.LIST, items):
            optional = [index for index, item in enumerate(items) if _may_be_left_out(item)]
            body = {"list": {"elements": [*map(of, items)], "optional_indices": optional}}
        case Operation(function, parts_) if function.startswith(syntax.MAP):
            message = function.removeprefix(syntax.MAP)
            entries = [
                {"id": next(ids), "value": of(value), "optional": _may_be_left_out(value)}
                | ({"field": cast(Constant, key).value} if message else {"key": of(key)})
                for key, value in zip(parts_[::2], parts_[1::2], strict=True)
            ]
            body = {"struct": {"message": message, "entries": entries}}
        case Operation(function, arguments, is_method):
            call = {"function": "_?._" if function == syntax.OPTIONAL else function}
            target = {"target": of(arguments[0])} if is_method else {}
            body = {"call": {**call, **target, "args": [*map(of, arguments[is_method:])]}}
    return {"id": next(ids), **body}


def _may_be_left_out(node: Node) -> bool:
    return isinstance(node, Operation) and node.function == syntax.IF_PRESENT
