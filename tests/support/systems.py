"""Calls, and a web server that answers as a test tells it to."""

import json
import threading
from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

from fivegate.reconcile.adapters import Call, Surroundings
from fivegate.schemas.settings.project import Settings


def call(command):
    key = uuid4().hex
    return Call(key, f"{key}-1", "ticket@1.0.0", "north", "ticket-1", command)


def surroundings(root=Path(), seconds=5, servers=""):
    return Surroundings(root, Settings(), servers, timedelta(seconds=seconds), 8)


def answers(server, *arguments, **headers):
    server.answer = lambda exchange: exchange.reply(*arguments, **headers)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, self.body))
        with suppress(OSError):
            self.server.answer(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    """Set `answer` to a function of an `Exchange`. `seen` holds each method, path, headers and body."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.seen, self.hung_up = [], threading.Event()
        self.answer = lambda exchange: exchange.reply(201, {"id": "WO-1"})
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.hung_up.set()

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
