"""A stand-in for a Schema Registry: the part of its REST API that serializers use."""

import json
import threading
from contextlib import AbstractContextManager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class SchemaRegistry(AbstractContextManager):
    def __init__(self):
        self.schemas, self.subjects, self.requests = [], {}, 0
        # A status to give every request, or "hang up".
        self.fault = None
        # Paths that are answered with 403.
        self.denied = set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry, self._lock = self, threading.Lock()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, schema, type="AVRO"):
        """Returns the frame of records with this schema."""
        return b"\0" + self._id({"schema": json.dumps(schema), "schemaType": type}).to_bytes(4)

    def answer(self, path, body):
        self.requests += 1
        if self.fault:
            return self.fault, {"error_code": self.fault, "message": "fault"}
        if urlsplit(path).path in self.denied:
            return 403, {"error_code": 40301, "message": "User is denied operation"}
        match [unquote(part) for part in urlsplit(path).path.split("/")[1:]]:
            case ["schemas", "ids", id] if 0 < int(id) <= len(self.schemas):
                schema = self.schemas[int(id) - 1]
                # The real one leaves out the default type.
                return 200, {name: value for name, value in schema.items() if value != "AVRO"}
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions"] if body:
                self.subjects.setdefault(subject, set()).add(self._id(body))
                return 200, {"id": self._id(body)}
            case ["subjects", subject] if body and self._id(body) in self.subjects.get(subject, ()):
                return 200, {"id": self._id(body), "subject": subject, "version": 1, "schema": body["schema"]}
            case ["subjects"]:
                return 200, [*self.subjects]
            case ["subjects", _]:
                return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _id(self, body):
        schema = {"schema": body["schema"], "schemaType": body.get("schemaType", "AVRO")}
        with self._lock:
            if schema not in self.schemas:
                self.schemas.append(schema)
            return self.schemas.index(schema) + 1


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.registry.answer(self.path, json.loads(given) if given else None)
        if status != "hang up":
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
