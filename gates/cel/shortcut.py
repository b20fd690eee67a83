"""The plain part of CEL, as Python. Most rules compare a few fields, and entering CEL costs ten times that.

A shortcut gives exactly the value that CEL would, or raises. Whatever it is not sure of, errors
included, is then left to the library, which stays the one authority on what an expression means.
"""

import math
from collections.abc import Callable, Collection, Sequence
from types import NoneType
from typing import Any, TypeAlias, cast

from fivegate.gates.cel.functions import add_up
from fivegate.gates.cel.syntax import Comprehension, Constant, FunctionCall, List, Name, Node, Select

Evaluator: TypeAlias = Callable[[dict[str, Any]], list[Any]]

_STEP = """
    try:
        value{number} = {python}
    except Exception:
        value{number} = fallbacks[{number}](v)"""
_ORDERINGS = {"_<_": "<", "_<=_": "<=", "_>_": ">", "_>=_": ">="}
_ARITHMETIC = {"_+_": "+", "_-_": "-", "_*_": "*"}
_CONNECTIVES = {"_&&_": "and", "_||_": "or"}
_EQUALITIES = {"_==_": "==", "_!=_": "!="}
_SCALARS = (str, int, float, bool)


class _Unsure(Exception):
    pass


def translate(tree: Node, variables: Collection[str]) -> str:
    """A Python expression over the dictionary `v`."""
    try:
        python = _python(tree, {name: f"v[{name!r}]" for name in variables})
        compile(python, "<rule>", "eval")
    except (SyntaxError, RecursionError, MemoryError):
        return "unsure()"
    return python


def shortcut(translations: Sequence[str], fallbacks: Sequence[Callable[[dict[str, Any]], Any]]) -> Evaluator:
    """One function for the values of several translations. Where one raises, its fallback answers."""
    steps = "".join(_STEP.format(number=number, python=python) for number, python in enumerate(translations))
    values = ", ".join(f"value{number}" for number in range(len(translations)))
    namespace = {**_HELPERS, "fallbacks": fallbacks}
    # Only this module's own templates become code. A contract's text enters them through repr().
    exec(f"def evaluate(v):{steps}\n    return [{values}]", namespace)
    return cast(Evaluator, namespace["evaluate"])


def _python(node: Node, names: dict[str, str]) -> str:
    match node:
        case Constant(value) if not isinstance(value, float) or math.isfinite(value):
            return f"({value!r})"
        case Name(name) if name in names:
            return names[name]
        case Select(operand, field, False) | FunctionCall("_[_]", [operand, Constant(str(field))]):
            return f"{_python(operand, names)}[{field!r}]"
        case Select(operand, field, True):
            return f"({field!r} in only(dict, {_python(operand, names)}))"
        case FunctionCall(function, arguments):
            return _call(function, arguments, names)
        # The expansion of `over.map(variable, item)`.
        case Comprehension(
            variable, over, total, List([]), Constant(True), FunctionCall("_+_", [Name(same), List([item])])
        ):
            if total == same and node.result == Name(total):
                local = f"item{len(names)}"
                inner = {**names, variable: local, f"#{local}": ""}
                return f"[{_python(item, inner)} for {local} in only(list, {_python(over, names)})]"
    return "unsure()"


def _call(function: str, arguments: list[Node], names: dict[str, str]) -> str:
    parts = [_python(argument, names) for argument in arguments]
    truths = [
        part if _is_boolean(argument) else f"only(bool, {part})"
        for argument, part in zip(arguments, parts, strict=True)
    ]
    match function, arguments:
        case "dyn", [_]:
            return parts[0]
        case "sum", [_]:
            return f"integer(add_up(only(list, {parts[0]})))"
        case "!_", [_]:
            return f"(not {truths[0]})"
        case "_?_:_", [_, _, _]:
            return f"({parts[1]} if {truths[0]} else {parts[2]})"
        case "@in", [_, List(items)] if items and all(map(_is_text_or_null, items)):
            return f"({parts[0]} in ({''.join(_python(item, names) + ',' for item in items)}))"
        case _, [_, _] if function in _CONNECTIVES:
            return f"({truths[0]} {_CONNECTIVES[function]} {truths[1]})"
        case _, [_, _] if function in _EQUALITIES and any(map(_is_text_or_null, arguments)):
            return f"({parts[0]} {_EQUALITIES[function]} {parts[1]})"
        case _, [_, _] if function in _EQUALITIES:
            return f"(equal({parts[0]}, {parts[1]}) {_EQUALITIES[function]} True)"
        case _, [_, _] if function in _ORDERINGS:
            return f"(number({parts[0]}) {_ORDERINGS[function]} number({parts[1]}))"
        case _, [_, _] if function in _ARITHMETIC:
            return f"integer(integer({parts[0]}) {_ARITHMETIC[function]} integer({parts[1]}))"
    return "unsure()"


def _is_text_or_null(node: Node) -> bool:
    return _is_constant(node, str, NoneType)


def _is_constant(node: Node, *kinds: type) -> bool:
    return isinstance(node, Constant) and type(node.value) in kinds


def _is_boolean(node: Node) -> bool:
    tests = {"!_", "@in", *_CONNECTIVES, *_EQUALITIES, *_ORDERINGS}
    return node.function in tests if isinstance(node, FunctionCall) else _is_constant(node, bool)


def _unsure() -> Any:
    raise _Unsure


def _only(kind: type, value: Any) -> Any:
    return value if type(value) is kind else _unsure()


def _equal(left: Any, right: Any) -> Any:
    # In Python, but not in CEL, true equals 1, also deep inside a list.
    return left == right if type(left) is type(right) and type(left) in _SCALARS else _unsure()


def _number(value: Any) -> Any:
    # Past 2^53, CEL rounds an integer to compare it with a double.
    return value if (type(value) is int and -(2**53) < value < 2**53) or type(value) is float else _unsure()


def _integer(value: Any) -> Any:
    return value if type(value) is int and -(2**53) < value < 2**53 else _unsure()


_HELPERS: dict[str, Any] = {
    "__builtins__": {"Exception": Exception, "bool": bool, "dict": dict, "list": list},
    "add_up": add_up,
    "equal": _equal,
    "integer": _integer,
    "number": _number,
    "only": _only,
    "unsure": _unsure,
}
