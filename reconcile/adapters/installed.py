"""Finds an adapter by its name. Ours are installed just as anyone's are."""

from importlib.metadata import entry_points
from pathlib import Path

from fivegate.reconcile.adapters.interface import Adapter, Surroundings
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import JsonObject
from fivegate.store import files

ENTRY_POINTS = "fivegate.adapters"


def open_adapter(name: str, options: JsonObject, surroundings: Surroundings) -> Adapter:
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise Mistake(f"no adapter '{name}' is installed{suggestion(name, installed.names)}", "adapter")
    kind: type[Adapter] = installed[name].load()
    return kind(options, surroundings)


def open_system(name: str, root: Path, settings: Settings, servers: str) -> Adapter:
    """The adapter of a system that the settings declare."""
    declared = settings.systems[name]
    surroundings = Surroundings(root.absolute(), settings, servers, declared.timeout, declared.concurrency)
    with files.system_options(root, settings, name) as options:
        return open_adapter(declared.adapter, options, surroundings)
