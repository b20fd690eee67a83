"""Names for the parts of a call, such as `action_key` and `command.cost.currency`."""

from fivegate.reconcile.adapters.interface import Call
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.values import Json
from fivegate.store.remote.templates import Unfit

# A lookup by one of these finds this command's own effect. One by its fields could find anyone's.
KEYS = ("action_key", "idempotency_key", "intent")
NAMES = (*KEYS, "contract", "tenant", "command")


class Placeholder:
    def __init__(self, name: str) -> None:
        self.root, *self._steps = name.split(".")
        if self.root not in NAMES:
            raise Mistake(f"has no value called '{self.root}'{suggestion(self.root, NAMES)}")
        if self._steps and (self.root != "command" or not all(self._steps)):
            raise Mistake(f"has no value called '{name}'; a field is named as in command.cost.currency")

    def __call__(self, call: Call) -> Json:
        """A field of null is null, so that an optional object can be taken apart."""
        value = getattr(call, self.root)
        for step in self._steps:
            if value is None:
                break
            if not isinstance(value, dict) or step not in value:
                raise Unfit
            value = value[step]
        return value
