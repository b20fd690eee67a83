#!/usr/bin/env python3
"""A stand-in for an ERP, on a free loopback port. Its first line is the environment that fivegate.yaml needs.

Like many real ones, it wants an OAuth token, stores text in capitals, adds fields of its own,
and would post the same invoice twice if it were sent twice.
"""

import json
import secrets
import shlex
import threading
import time
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

TOKEN_SECONDS = 300


class Erp(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.secret = secrets.token_hex(16)
        self.expiries: dict[str, float] = {}
        self.invoices: list[dict[str, Any]] = []
        self.lock = threading.Lock()

    def post(self, invoice: dict[str, Any]) -> dict[str, Any]:
        stored = in_capitals(invoice) | {"external_ref": invoice["external_ref"], "status": "POSTED"}
        for position, line in enumerate(stored["lines"], 1):
            line["position"] = position
        with self.lock:
            stored["id"] = f"AP-{len(self.invoices) + 1:06}"
            self.invoices.append(stored)
        return stored


def in_capitals(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: in_capitals(part) for name, part in value.items()}
    if isinstance(value, list):
        return [in_capitals(part) for part in value]
    return value.upper() if isinstance(value, str) else value


class Handler(BaseHTTPRequestHandler):
    server: Erp
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/token":
            self.grant(parse_qs(body.decode()))
        elif self.admits():
            try:
                invoice = self.server.post(json.loads(body))
            except (ValueError, KeyError, TypeError):
                self.reply(422, {"error": "not an invoice"})
            else:
                self.reply(201, {"id": invoice["id"]})

    def do_GET(self) -> None:
        if self.admits():
            wanted = parse_qs(urlsplit(self.path).query).get("external_ref")
            items = [each for each in self.server.invoices if not wanted or each["external_ref"] in wanted]
            self.reply(200, {"items": items})

    def grant(self, form: dict[str, list[str]]) -> None:
        client = b64encode(f"fivegate:{self.server.secret}".encode())
        if not secrets.compare_digest(self.headers.get("Authorization", "").encode(), b"Basic " + client):
            self.reply(401, {"error": "invalid_client"})
        elif form.get("grant_type") != ["client_credentials"]:
            self.reply(400, {"error": "unsupported_grant_type"})
        else:
            token = secrets.token_hex(16)
            self.server.expiries[f"Bearer {token}"] = time.monotonic() + TOKEN_SECONDS
            self.reply(200, {"access_token": token, "token_type": "Bearer", "expires_in": TOKEN_SECONDS})

    def admits(self) -> bool:
        if self.server.expiries.get(self.headers.get("Authorization", ""), 0) < time.monotonic():
            self.reply(401, {"error": "invalid_token"})
        elif urlsplit(self.path).path != "/invoices":
            self.reply(404, {"error": "no such path"})
        else:
            return True
        return False

    def reply(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def main() -> None:
    with Erp() as erp, suppress(KeyboardInterrupt):
        environment = {"ERP_URL": f"http://127.0.0.1:{erp.server_port}", "ERP_SECRET": erp.secret}
        print("export", *(f"{name}={shlex.quote(value)}" for name, value in environment.items()), flush=True)
        erp.serve_forever()


if __name__ == "__main__":
    main()
