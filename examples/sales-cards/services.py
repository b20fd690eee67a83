"""A stand-in CRM on a free loopback port. It prints the environment that fivegate.yaml needs.

GET   /tenants/T/actions/A         the action, with its version and its card
PATCH /tenants/T/actions/A         somebody edits the action, so its version moves on
PUT   /tenants/T/actions/A/card    attaches a card, only if If-Match is the action's version
GET   /tenants/T/attachments/KEY   the attachment that was made under an action key

Every action exists, at version 1. One whose id ends in "-edited" is at version 2 already.
"""

import json
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Crm(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.token, self.lock = secrets.token_hex(16), threading.Lock()
        self.actions: dict[tuple[str, str], dict] = {}
        self.attachments: dict[tuple[str, str], dict] = {}

    @property
    def environment(self) -> dict[str, str]:
        return {"CRM_URL": f"http://127.0.0.1:{self.server_port}", "CRM_TOKEN": self.token}

    def action(self, tenant: str, id: str) -> dict:
        version = 2 if id.endswith("-edited") else 1
        return self.actions.setdefault((tenant, id), {"id": id, "version": version, "card": None})

    def answer(self, method: str, path: list[str], version: str | None, body: object) -> tuple[int, dict]:
        match method, path, body:
            case "GET", ["tenants", tenant, "actions", id], _:
                return 200, self.action(tenant, id)
            case "PATCH", ["tenants", tenant, "actions", id], _:
                self.action(tenant, id)["version"] += 1
                return 200, self.action(tenant, id)
            case "PUT", ["tenants", tenant, "actions", id, "card"], {"action_key": str(key)}:
                # A repeat must not be told that its own first attempt has moved the version on.
                if (tenant, key) in self.attachments:
                    return 200, self.attachments[tenant, key]
                action = self.action(tenant, id)
                if version != f'"{action["version"]}"':
                    return 412, {"error": "the action has moved on"}
                card = self.attachments[tenant, key] = body | {"id": f"ATT-{len(self.attachments) + 1}"}
                action.update(card=card, version=action["version"] + 1)
                return 201, card
            case "PUT", ["tenants", _, "actions", _, "card"], _:
                return 400, {"error": "a card is a JSON object with an action_key"}
            case "GET", ["tenants", tenant, "attachments", key], _ if (tenant, key) in self.attachments:
                return 200, self.attachments[tenant, key]
        return 404, {"error": "not found"}


class Handler(BaseHTTPRequestHandler):
    server: Crm

    def serve(self) -> None:
        body = None
        with suppress(ValueError):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        path = [unquote(part) for part in self.path.split("/")[1:]]
        with self.server.lock:
            status, reply = 401, {"error": "wrong token"}
            if self.headers.get("Authorization") == f"Bearer {self.server.token}":
                status, reply = self.server.answer(self.command, path, self.headers.get("If-Match"), body)
            data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PATCH = do_PUT = serve

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with Crm() as crm, suppress(KeyboardInterrupt):
        print("export", *(f"{name}={value}" for name, value in crm.environment.items()), flush=True)
        crm.serve_forever()
