"""CEL expressions: compiled and checked once, then evaluated for each record."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeAlias

import orjson
from cel_expr_python import cel

from fivegate.gates.cel.effort import REREADS_TOO_MUCH, Repetition
from fivegate.gates.cel.fields import Usage
from fivegate.gates.cel.functions import EXTENSIONS, FUNCTIONS
from fivegate.gates.cel.shortcut import Evaluator, shortcut, translate
from fivegate.gates.cel.syntax import parse
from fivegate.schemas.json_schema.shape import EACH, FieldPath, Shape, find
from fivegate.schemas.mistakes import Mistake, suggestion

Variables: TypeAlias = dict[str, Any]
# The fields that are read of a value, and of each of those in turn. None stands for the whole value.
_Parts: TypeAlias = "dict[str, _Parts] | None"

# The library copies the result at every step of map() and filter(): 9,000 items take over a gigabyte.
MAX_MAPPED_ITEMS = 2000

_ERROR = cel.Type.ERROR
_COMPLAINT = re.compile(r"<input>:\d+:\d+: (.*)")
_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_PLACEHOLDER = re.compile(r"(\{\{|\}\})|\{([^{}]+)\}")


@dataclass(frozen=True, slots=True)
class Failure:
    """An expression had no value for this record."""

    message: str
    missing_field: bool = False


class Scope:
    """The variables that an expression may name, and their fields.

    An expression that runs for each item of one of `lists` may not read that list.
    """

    def __init__(self, variables: Mapping[str, Shape], lists: Sequence[FieldPath] = ()) -> None:
        self.variables, self._lists = variables, lists
        # All that has been compiled here, or in a scope that includes more, reads.
        self.reads: list[FieldPath] = []
        types = {name: cel.Type.TIMESTAMP if name == "now" else cel.Type.DYN for name in variables}
        self.environment = cel.NewEnv(variables=types, functions=FUNCTIONS, extensions=EXTENSIONS)

    def including(self, more: Mapping[str, Shape]) -> "Scope":
        wider = Scope({**self.variables, **more}, self._lists)
        wider.reads = self.reads
        return wider

    def compile(self, source: str) -> "Expression":
        try:
            program = self.environment.compile(source)
        except RuntimeError as error:
            raise Mistake(self._complaint(str(error))) from None
        tree = parse(program.serialize())
        usage = Usage(tree, self.variables)
        for whole in self._lists:
            if any(path[: len(whole)] == whole[: len(path)] for path in usage.paths):
                raise Mistake(
                    f"reads all of {'.'.join(whole)} for each of its items;"
                    " use the item here, or check the whole list in the contract's own rules"
                )
        self.reads += usage.paths
        return Expression(
            source,
            program,
            translate(tree, self.variables),
            usage.paths,
            _parts(usage.paths),
            usage.builds_lists,
            usage.repetitions,
        )

    def condition(self, source: str) -> "Expression":
        expression = self.compile(source)
        if expression.program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise Mistake("must be true or false")
        return expression

    def _complaint(self, error: str) -> str:
        if unknown := _UNDECLARED.search(error):
            return f"'{unknown[1]}' is not known here{suggestion(unknown[1], self.variables)}"
        found = _COMPLAINT.search(error)
        return found[1] if found else _STATUS.sub("", error)


@dataclass(frozen=True, slots=True)
class Expression:
    source: str
    program: cel.Expression
    python: str
    reads: list[FieldPath]
    parts: _Parts
    builds_lists: bool
    repetitions: list[Repetition]

    def in_library(self, variables: Variables) -> Any:
        if self.builds_lists and any(_has_long_list(variables, path) for path in self.reads):
            return Failure(f"map() and filter() take lists of at most {MAX_MAPPED_ITEMS} items")
        if self.repetitions and any(each.is_excessive(variables) for each in self.repetitions):
            return Failure(REREADS_TOO_MUCH)
        try:
            # The library converts the whole of each variable, at every call.
            result = self.program.eval(data=_only(self.parts, variables))
            value = result.plain_value()
        except RuntimeError as error:
            return Failure(_STATUS.sub("", str(error)))
        except SystemError:
            # How the library fails on a result that Python has no type for.
            return Failure("the result is not a plain value; end an optional with orValue()")
        if isinstance(value, str) and result.type() == _ERROR:
            return Failure(_STATUS.sub("", value), missing_field=value.startswith("NOT_FOUND"))
        return value


def evaluator(expressions: Collection[Expression]) -> Evaluator:
    """Gives the value of each expression, or its `Failure`."""
    return shortcut([each.python for each in expressions], [each.in_library for each in expressions])


class Message:
    """Text with expressions in braces. What they give is only ever text."""

    def __init__(self, scope: Scope, template: str) -> None:
        self._template = template
        self._sources = list(dict.fromkeys(source for _, source in _PLACEHOLDER.findall(template) if source))
        self._values = evaluator([scope.compile(source) for source in self._sources])

    def render(self, variables: Variables) -> str:
        values = dict(zip(self._sources, self._values(variables), strict=True))
        return _PLACEHOLDER.sub(
            lambda match: match[1][0] if match[1] else show(values[match[2]]), self._template
        )


def _parts(paths: list[FieldPath]) -> _Parts:
    paths = [tuple(takewhile(lambda name: name != EACH, path)) for path in paths]
    if () in paths:
        return None
    return {first: _parts([path[1:] for path in paths if path[0] == first]) for first, *_ in paths}


def _only(parts: _Parts, value: Any) -> Any:
    if parts is None or type(value) is not dict:
        return value
    return {name: _only(inner, value[name]) for name, inner in parts.items() if name in value}


def _has_long_list(variables: Variables, path: FieldPath) -> bool:
    return any(
        isinstance(value, list) and len(value) > MAX_MAPPED_ITEMS
        for length in range(1, len(path) + 1)
        for _, value in find(variables, path[:length])
    )


def show(value: Any) -> str:
    if isinstance(value, Failure):
        return "?"
    if isinstance(value, str):
        return value
    options = orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS | orjson.OPT_SORT_KEYS
    return orjson.dumps(value, default=str, option=options).decode().strip('"')
