"""The syntax tree of an expression, with CEL's macros as nodes of their own."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, TypeAlias

# The functions that take a field, by its name as a constant: a.b or a["b"], has(a.b), and a.?b.
SELECT, HAS, OPTIONAL = ".", "has", "?."
# The last two again, where a null counts as absent.
GIVEN, OPTIONAL_GIVEN = "given", "?.given"
SELECTIONS = (SELECT, HAS, OPTIONAL, GIVEN, OPTIONAL_GIVEN)
# Literals. A map's arguments are its keys and values in turn, and [?a] marks an entry that may be left out.
LIST, MAP, IF_PRESENT = "[]", "{}", "?"

AND, OR, NOT, CHOICE, IN, INDEX = "_&&_", "_||_", "!_", "_?_:_", "@in", "_[_]"
EQUALITIES = ("_==_", "_!=_")
ORDERINGS = ("_<_", "_<=_", "_>_", "_>=_")

LET = "#let "

_serial = count()


class Unsigned(int):
    pass


@dataclass(frozen=True)
class Constant:
    value: str | bytes | int | float | bool | None


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Operation:
    """A function, an operator or a literal. A method's receiver is its first argument."""

    function: str
    arguments: tuple["Node", ...]
    is_method: bool = False


@dataclass(frozen=True)
class Comprehension:
    """`map` stands for filter() too: it gives the `value` of each item that passes the `test`."""

    macro: Literal["all", "exists", "exists_one", "map"]
    variable: str
    over: "Node"
    test: "Node"
    value: "Node"


@dataclass(frozen=True)
class Bind:
    variable: str
    value: "Node"
    body: "Node"


Node: TypeAlias = Constant | Name | Operation | Comprehension | Bind


def operation(function: str, *arguments: Node) -> Operation:
    return Operation(function, arguments)


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """The same node, with each of its children changed."""
    match node:
        case Operation():
            return replace(node, arguments=tuple(map(change, node.arguments)))
        case Comprehension():
            return replace(node, over=change(node.over), test=change(node.test), value=change(node.value))
        case Bind():
            return replace(node, value=change(node.value), body=change(node.body))
    return node


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Operation():
            return node.arguments
        case Comprehension():
            return node.over, node.test, node.value
        case Bind():
            return node.value, node.body
    return ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def path_of(node: Node) -> tuple[str, ...]:
    """The variable and the fields that a node names, or nothing if it does more than that."""
    match node:
        case Name(name):
            return (name,)
        case Operation(function, (operand, Constant(str(field)))) if function in SELECTIONS:
            return (*start, field) if (start := path_of(operand)) else ()
    return ()


def local_name(name: str = "") -> str:
    """A name that no expression can spell, and no other has."""
    return f"#{next(_serial)} {name}"


def let_name(name: str) -> str:
    """A named expression is a local variable too, which is bound once for all that use it."""
    return LET + name


def with_unique_names(node: Node, names: Mapping[str, Node]) -> Node:
    """No local variable then hides another. A value that Python cannot hold stands in place of its name."""
    match node:
        case Name(name):
            return names.get(name, node)
        case Comprehension(macro, variable, over, test, value):
            local = local_name(variable)
            inner = {**names, variable: Name(local)}
            parts = with_unique_names(test, inner), with_unique_names(value, inner)
            return Comprehension(macro, local, with_unique_names(over, names), *parts)
        case Bind(variable, value, body):
            value = with_unique_names(value, names)
            if path_of(value) or any(map(_is_foreign, walk(value))):
                return with_unique_names(body, {**names, variable: value})
            local = local_name(variable)
            return Bind(local, value, with_unique_names(body, {**names, variable: Name(local)}))
    return rebuilt(node, lambda child: with_unique_names(child, names))


def with_null_as_absent(tree: Node) -> Node:
    """A model says null for what it leaves out. Only an expression that tests for null tells them apart."""
    tested = {
        path_of(side)
        for node in walk(tree)
        if isinstance(node, Operation) and node.function in EQUALITIES and Constant(None) in node.arguments
        for side in node.arguments
    } - {()}

    def change(node: Node) -> Node:
        node = rebuilt(node, change)
        if isinstance(node, Operation) and node.function == OPTIONAL:
            return replace(node, function=OPTIONAL_GIVEN)
        if isinstance(node, Operation) and node.function == HAS and path_of(node) not in tested:
            return replace(node, function=GIVEN)
        return node

    return change(tree)


def _is_foreign(node: Node) -> bool:
    if isinstance(node, Operation):
        return node.function in (OPTIONAL, "_[?_]", "uint") or node.function.startswith("optional.")
    return isinstance(node, Constant) and isinstance(node.value, Unsigned)
