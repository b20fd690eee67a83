"""What tests see of `shop_server.py`."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from support import free_port
from support.waits import eventually

SERVER = Path(__file__).with_name("shop_server.py")
ASK = {"tool": "find_refunds", "arguments": {"key": "{action_key}"}, "at": "/result", "key": "/key"}
ORDERS = {
    "mcp": {"system": "shop", "tool": "get_order", "arguments": {"id": "{id}"}, "absent": "No such order"},
    "key": "id",
    "columns": {"id": "string", "status": "string"},
}


class McpShop:
    def __init__(self, folder):
        self.folder, self.command = folder, [sys.executable, str(SERVER), str(folder)]

    @contextmanager
    def serving(self):
        """At `url`. It is slow to start, and so one process can serve many clients."""
        port = free_port()
        self.url = f"http://127.0.0.1:{port}/mcp"
        with subprocess.Popen([*self.command, str(port)]) as process:
            try:
                eventually(lambda: _listens(port))
                yield self
            finally:
                process.kill()

    def effects(self, **wanted):
        path = self.folder / "effects"
        every = map(json.loads, path.read_bytes().splitlines()) if path.exists() else ()
        return [each for each in every if wanted.items() <= each.items()]

    @contextmanager
    def failing(self, fault):
        (self.folder / "fault").write_text(fault)
        try:
            yield
        finally:
            (self.folder / "fault").unlink()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
