"""Finds an adapter by its name. Ours are installed just as anyone's are."""

from importlib.metadata import entry_points

from fivegate.reconcile.adapters.interface import Adapter, Surroundings
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.values import JsonObject

ENTRY_POINTS = "fivegate.adapters"


def open_adapter(name: str, options: JsonObject, surroundings: Surroundings) -> Adapter:
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise Mistake(f"no adapter '{name}' is installed{suggestion(name, installed.names)}", "adapter")
    kind: type[Adapter] = installed[name].load()
    return kind(options, surroundings)
