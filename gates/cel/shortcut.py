"""The plain part of CEL, as Python. Most rules compare a few fields, and entering CEL costs ten times that.

A shortcut gives exactly the value that the library would, or raises. Whatever it is not sure of, errors
included, is then left to the library.
"""

import math
from collections.abc import Callable, Sequence
from types import NoneType
from typing import Any, TypeAlias, cast

from fivegate.gates.cel import syntax
from fivegate.gates.cel.functions import add_up
from fivegate.gates.cel.library import Variables, may_be_time
from fivegate.gates.cel.syntax import Constant, Name, Node, Operation

Evaluator: TypeAlias = Callable[[Variables], list[Any]]

_STEP = """
    try:
        value{number} = {python}
    except Exception:
        value{number} = fallbacks[{number}](v)"""
_FALLBACK = """
    value{number} = fallbacks[{number}](v)"""
_TESTS = {syntax.NOT, syntax.IN, syntax.AND, syntax.OR, *syntax.EQUALITIES, *syntax.ORDERINGS}
_UNSURE = "unsure()"


class _Unsure(Exception):
    pass


def shortcut(trees: Sequence[Node | None], fallbacks: Sequence[Callable[[Variables], Any]]) -> Evaluator:
    """One function for several trees' values. Where it is unsure, or has no tree, a fallback answers."""
    steps = ""
    for number, tree in enumerate(trees):
        python = _UNSURE if tree is None else _translated(tree)
        step = _FALLBACK if python == _UNSURE else _STEP
        steps += step.format(number=number, python=python)
    values = ", ".join(f"value{number}" for number in range(len(trees)))
    namespace = {**_HELPERS, "fallbacks": fallbacks}
    # Only this module's own templates become code. A contract's text enters them through repr().
    exec(f"def evaluate(v):{steps}\n    return [{values}]", namespace)
    return cast(Evaluator, namespace["evaluate"])


def _translated(tree: Node) -> str:
    try:
        python = _python(tree)
        compile(python, "<rule>", "eval")
    except (SyntaxError, RecursionError, MemoryError):
        return _UNSURE
    return python


def _python(node: Node) -> str:
    """An expression over the dictionary `v`."""
    match node:
        case Constant(value) if _is_constant(node, str, int, bool, NoneType) or (
            type(value) is float and math.isfinite(value)
        ):
            return f"({value!r})"
        case Name(name):
            return f"v[{name!r}]"
        case Operation(function, arguments):
            return _operation(function, arguments)
    return _UNSURE


def _operation(function: str, arguments: tuple[Node, ...]) -> str:
    parts, sign = [*map(_python, arguments)], function.strip("_")
    truths = [
        part if _is_boolean(argument) else f"only(bool, {part})"
        for argument, part in zip(arguments, parts, strict=True)
    ]
    match function, arguments:
        case syntax.SELECT, _:
            return f"{parts[0]}[{parts[1]}]"
        case syntax.HAS, _:
            return f"({parts[1]} in only(dict, {parts[0]}))"
        case syntax.GIVEN, _:
            return f"(only(dict, {parts[0]}).get({parts[1]}) is not None)"
        case syntax.INDEX, _:
            return f"item({parts[0]}, {parts[1]})"
        case syntax.LIST, _:
            return f"[{', '.join(parts)}]"
        case "dyn", [_]:
            return parts[0]
        case "sum", [_]:
            return f"number(add_up(only(list, {parts[0]})))"
        case "size", [_]:
            return f"size({parts[0]})"
        case syntax.NOT, _:
            return f"(not {truths[0]})"
        case syntax.CHOICE, _:
            return f"({parts[1]} if {truths[0]} else {parts[2]})"
        case syntax.IN, [_, Operation(syntax.LIST, items)] if items and all(map(_is_word_or_null, items)):
            return f"({parts[0]} in {parts[1]})"
        case syntax.IN, _:
            return f"(word({parts[0]}) in collection({parts[1]}))"
        case syntax.AND | syntax.OR, _:
            return f"({truths[0]} {'and' if function == syntax.AND else 'or'} {truths[1]})"
        case _ if function in syntax.EQUALITIES and any(map(_is_word_or_null, arguments)):
            return f"({parts[0]} {sign} {parts[1]})"
        case _ if function in syntax.EQUALITIES:
            return f"(equal({parts[0]}, {parts[1]}) {sign} True)"
        case _ if function in syntax.ORDERINGS:
            return f"(number({parts[0]}) {sign} number({parts[1]}))"
        case "_+_" | "_-_" | "_*_", _:
            return f"number(number({parts[0]}) {sign} number({parts[1]}))"
    return _UNSURE


def _is_word_or_null(node: Node) -> bool:
    return _is_constant(node, str, NoneType) and not may_be_time(node)


def _is_constant(node: Node, *kinds: type) -> bool:
    return isinstance(node, Constant) and type(node.value) in kinds


def _is_boolean(node: Node) -> bool:
    return node.function in _TESTS if isinstance(node, Operation) else _is_constant(node, bool)


def _unsure() -> Any:
    raise _Unsure


def _only(kind: type, value: Any) -> Any:
    return value if type(value) is kind else _unsure()


def _word(value: Any) -> Any:
    """Text that is no time, since one instant has many spellings."""
    return value if type(value) is str and value[13:14] != ":" else _unsure()


def _equal(left: Any, right: Any) -> Any:
    # In Python, but not in CEL, true equals 1, also deep inside a list.
    if type(left) is not type(right):
        return _unsure()
    return left == right if type(left) in (int, float, bool) else _word(left) == right


def _number(value: Any) -> Any:
    # Past 2^53, CEL rounds an integer to compare it with a double.
    return value if type(value) in (int, float) and -(2**53) < value < 2**53 else _unsure()


def _collection(value: Any) -> Any:
    return value if type(value) in (list, dict) else _unsure()


def _item(whole: Any, index: Any) -> Any:
    kinds = type(whole), type(index)
    return whole[index] if kinds == (dict, str) or (kinds == (list, int) and index >= 0) else _unsure()


def _size(value: Any) -> Any:
    return len(value) if type(value) in (str, list, dict) else _unsure()


_HELPERS: dict[str, Any] = {
    "__builtins__": {"Exception": Exception, "bool": bool, "dict": dict, "list": list},
    "add_up": add_up,
    "collection": _collection,
    "equal": _equal,
    "item": _item,
    "number": _number,
    "only": _only,
    "size": _size,
    "unsure": _unsure,
    "word": _word,
}
