#!/usr/bin/env python3
"""A small maintenance system (CMMS). Like many real ones it ignores idempotency keys.

It also has two of their habits: a new work order takes a moment to show, and now and then a reply is lost.
Prints the environment that fivegate needs, and runs until stopped. Standard library only.
"""

import argparse
import contextlib
import json
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

REQUIRED = ("external_ref", "tenant", "site", "asset", "action")


class Cmms(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int = 0, *, shows_after: float = 0.0, loses_every: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.shows_after, self.loses_every = shows_after, loses_every
        self.orders: list[dict[str, Any]] = []
        self._by_reference: defaultdict[str, list[tuple[float, dict[str, Any]]]] = defaultdict(list)
        self._lock = threading.Lock()

    def create(self, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        with self._lock:
            order = body | {"id": f"WO-{len(self.orders) + 1001}"}
            self.orders.append(order)
            self._by_reference[body["external_ref"]].append((time.monotonic() + self.shows_after, order))
            return len(self.orders), order

    def visible(self, reference: str) -> list[dict[str, Any]]:
        return [
            order for shown_at, order in self._by_reference.get(reference, []) if shown_at <= time.monotonic()
        ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Cmms

    def do_POST(self) -> None:
        body = self.read_body()
        if self.path != "/work-orders":
            return self.reply(404, {"error": "no such path"})
        if not (isinstance(body, dict) and all(isinstance(body.get(name), str) for name in REQUIRED)):
            return self.reply(422, {"error": f"a work order needs {', '.join(REQUIRED)}"})
        number, order = self.server.create(body)
        if self.server.loses_every and number % self.server.loses_every == 0:
            self.close_connection = True
            return None
        return self.reply(201, order)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path != "/work-orders":
            return self.reply(404, {"error": "no such path"})
        references = parse_qs(url.query).get("external_ref")
        return self.reply(200, self.server.visible(references[0]) if references else self.server.orders)

    def read_body(self) -> Any:
        try:
            return json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            return None

    def reply(self, status: int, value: Any) -> None:
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--shows-after", type=float, default=0.3, metavar="SECONDS")
    parser.add_argument("--loses-every", type=int, default=40, metavar="N", help="0: never")
    options = parser.parse_args()
    with Cmms(options.port, shows_after=options.shows_after, loses_every=options.loses_every) as cmms:
        print(f"export CMMS_URL={cmms.url}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            cmms.serve_forever()
