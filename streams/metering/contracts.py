"""Labels for the contract that a submission names. Only what is published becomes a label."""

import threading
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.values import Json
from fivegate.streams.admin.registry import Registry

UNKNOWN = "(unknown)"
_DEFAULT_RISK = ContractTerms.model_fields["risk"].default


class Named(NamedTuple):
    id: str = UNKNOWN
    version: str = UNKNOWN
    risk: str = UNKNOWN
    document: Json = None


class Contracts:
    """Safe across threads, since it has `registry` to itself."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._lock = registry, threading.Lock()
        self._published: dict[str | None, Named] = {None: Named()}
        self._ids: dict[str, Named] = {}
        self._entries_seen = 0

    def name(self, names: Collection[str | None]) -> dict[str | None, Named]:
        with self._lock:
            if any(name not in self._published for name in names):
                self._catch_up()
            return {
                name: self._published.get(name) or self._ids.get((name or "").partition("@")[0], Named())
                for name in names
            }

    def _catch_up(self) -> None:
        with suppress(FivegateError):
            self._registry.catch_up()
        entries = self._registry.entries
        if len(entries) == self._entries_seen:
            return
        self._entries_seen = len(entries)
        for entry, document in entries.items():
            kind, _, name = entry.partition("/")
            if kind == "contract" and isinstance(document, dict):
                id, _, version = name.partition("@")
                self._published[name] = Named(id, version, str(document.get("risk", _DEFAULT_RISK)), document)
                self._ids[id] = Named(id)
