"""The roles that `fivegate run` knows, and what the reconciler needs before it starts.

The ledger's modules are imported where they are used: they are slow to load, and many projects need none.
"""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.local.locks import FileLock

RECONCILE, CONSOLE, API = "reconcile", "console", "api"
ROLES = (*GATES, RECONCILE, CONSOLE, API)


def default_roles(settings: Settings, definitions: files.Definitions) -> list[str]:
    """A project with no effects and no reviews needs no database, unless it asks for the console."""
    has_reviews = any(it.document.get("review") or it.document.get("confirm") for it in definitions.policies)
    has_database = bool(settings.systems or has_reviews or "console" in settings.model_fields_set)
    return [*GATES, *[RECONCILE, CONSOLE] * has_database, *[API] * ("api" in settings.model_fields_set)]


def unattended(root: Path, roles: Iterable[str]) -> list[str]:
    """Those for which no worker in this folder holds a slot."""

    def is_held(path: Path) -> bool:
        with closing(FileLock(path)) as lock:
            return not lock.is_free()

    slots = root / files.state_path() / "workers"
    return [role for role in roles if not any(map(is_held, slots.glob(f"{role}-*/lock")))]


def check_systems(root: Path, settings: Settings) -> None:
    from fivegate.reconcile.systems import Connected

    for name in settings.systems:
        Connected(name, root, settings, settings.kafka.servers or "").close()


def migrate(root: Path, settings: Settings) -> bool:
    from fivegate.store.database.connection import Database

    if settings.database is None:
        files.state_folder(root)
    with closing(Database(files.database_url(settings), root)) as database:
        changed = database.migrate()
        database.require_usable()
    return changed
