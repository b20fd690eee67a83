"""Where a list is: in the payload, or else in a row, a named expression or what another list yields."""

from fivegate.gates.cel.expressions import Scope, evaluator, name_of
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import Unbuildable, as_json
from fivegate.gates.common.variables import TRUSTED
from fivegate.schemas.json_schema.shape import EACH, FieldPath, Shape, find, parse_path
from fivegate.schemas.mistakes import Mistake, Place
from fivegate.schemas.values import Json

_TEXT = frozenset({"string"})


class Source:
    def __init__(self, written: str, scope: Scope) -> None:
        path = parse_path(written)
        path = path if path[-1] == EACH else (*path, EACH)
        if _starts_in_payload(path, scope):
            path = ("value", *path)
        variable = name_of(path)
        holder = scope.compile(variable)
        self.in_payload = variable == "value"
        # From the variable to the items.
        self.path = path[variable.count(".") + 1 :]
        self.shape = holder.shape.at(self.path) if self.in_payload else _variables(scope).at(path)
        self.needs, self.reads = holder.needs, [] if self.in_payload else holder.reads
        # From a variable that is no named expression, if the items are to be found there as they are.
        self.item_path = holder.path and (*holder.path, *self.path)
        self._holder, self._is_named = evaluator([holder]), variable in scope.lets

    def items(self, variables: Variables, label: str) -> list[tuple[Place, Json]]:
        (holder,) = self._holder(variables)
        if self._is_named:
            holder = as_json(label, holder)
        for _, found in () if self.in_payload else find(holder, self.path[:-1]):
            if not (found is None or isinstance(found, list)):
                raise Unbuildable(f"{label}: 'in' is not a list")
        return list(find(holder, self.path))


def _starts_in_payload(path: FieldPath, scope: Scope) -> bool:
    first, payload = path[0], scope.variables["value"]
    if first not in scope.variables or first == "payload":
        return True
    if first not in payload.fields or not _item(payload, path):
        return False
    if first not in (*TRUSTED, "value", "each"):
        scope.compile(first)
        # Release 0.1.0 took a lookup of the same name, whose only lists were of text.
        if (item := _item(_variables(scope), path)) and (first in scope.lets or item.kinds != _TEXT):
            raise Mistake(f"may be the payload's list or that of '{first}'; give '{first}' another name")
    return True


def _variables(scope: Scope) -> Shape:
    return Shape(dict(scope.variables))


def _item(shape: Shape, path: FieldPath) -> Shape | None:
    try:
        return shape.at(path)
    except Mistake:
        return None
