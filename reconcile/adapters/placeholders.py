"""Names for the parts of a call, such as `action_key` and `command.cost.currency`."""

from fivegate.reconcile.adapters.interface import Call
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.values import Json

NAMES = ("action_key", "idempotency_key", "contract", "tenant", "intent", "command")


class Unfit(Exception):
    """The command lacks a value, or has one that cannot stand in its place."""


class Placeholder:
    def __init__(self, name: str) -> None:
        self.root, *self._steps = name.split(".")
        if self.root not in NAMES:
            raise Mistake(f"has no value called '{self.root}'{suggestion(self.root, NAMES)}")
        if self._steps and (self.root != "command" or not all(self._steps)):
            raise Mistake(f"has no value called '{name}'; a field is named as in command.cost.currency")

    def of(self, call: Call) -> Json:
        """A field of null is null, so that an optional object can be taken apart."""
        value = getattr(call, self.root)
        for step in self._steps:
            if value is None:
                break
            if not isinstance(value, dict) or step not in value:
                raise Unfit
            value = value[step]
        return value
