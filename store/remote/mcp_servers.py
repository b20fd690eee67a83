"""A project's MCP servers, each opened when first needed, so that only its users need its secrets."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fivegate.store.remote.mcp import McpServer


class McpServers:
    def __init__(self, open_one: "Callable[[str], McpServer]") -> None:
        self._open_one, self._lock = open_one, threading.Lock()
        self._opened: dict[str, McpServer] = {}

    def __call__(self, system: str) -> "McpServer":
        with self._lock:
            if system not in self._opened:
                self._opened[system] = self._open_one(system)
            return self._opened[system]

    def close(self) -> None:
        while self._opened:
            self._opened.popitem()[1].close()
