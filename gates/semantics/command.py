"""The canonical command: what would be done, built from checked values alone."""

from collections.abc import Mapping

from fivegate.gates.cel.expressions import Scope, evaluator
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import as_json, as_stored
from fivegate.schemas.json_schema.shape import object_of
from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.values import Json


class Command:
    """With no fields, it is the variable `default`."""

    def __init__(
        self,
        fields: Mapping[str, str] | None,
        scope: Scope,
        *,
        default: str = "payload",
        called: str = "command field",
    ) -> None:
        expressions = {}
        for name, source in (fields or {}).items():
            with at(name):
                expressions[name] = scope.compile(source, stored=True)
                if ("now",) in expressions[name].reads:
                    raise Mistake("cannot use 'now', or a retry would never be the same command")
        self.reads = {name: each.reads for name, each in expressions.items()}
        self._labels = {name: f"{called} {name}" for name in expressions}
        self._values, self._default = evaluator(expressions.values()), default
        self.shape = (
            object_of({name: as_stored(it.shape) for name, it in expressions.items()})
            if fields
            else scope.variables[default]
        )

    def build(self, variables: Variables) -> Json:
        """Numbers keep the types that rules know them by."""
        if not self._labels:
            return variables[self._default]
        values = self._values(variables)
        return {
            name: value if value is None or type(value) is str else as_json(self._labels[name], value)
            for name, value in zip(self._labels, values, strict=True)
        }
