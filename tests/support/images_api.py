"""A local server that speaks the OpenAI Images API, as its reference describes it."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from email import message_from_bytes
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.images import picture

KEY = "dummy-key"
USAGE = {
    "input_tokens": 250,
    "input_tokens_details": {"text_tokens": 50, "image_tokens": 200},
    "output_tokens": 1000,
    "total_tokens": 1250,
}
_PARAMETERS = {"model", "prompt", "size", "quality", "output_format", "n"}


def error(status, code=None, param=None):
    return status, {"error": {"message": "their words", "type": "error", "param": param, "code": code}}


class ImagesApi(ThreadingHTTPServer):
    """`script` may stand in for the API: from a request's fields to a reply, or to None to hang up."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.script = [], None
        self.options = {"url": f"http://127.0.0.1:{self.server_port}/v1", "token": KEY}

    def draw(self, fields):
        if unknown := fields.keys() - _PARAMETERS - {"image"}:
            return error(400, "unknown_parameter", unknown.pop())
        width, height = map(int, fields["size"].split("x"))
        fixed = fields["size"] in ("1024x1024", "1536x1024", "1024x1536")
        free = fields["model"] == "gpt-image-2.6-flare" and width % 16 == height % 16 == 0
        if not (fixed or free):
            return error(400, "invalid_value", "size")
        data = picture((width, height), compress_level=1)
        return 200, {"created": 1, "data": [{"b64_json": b64encode(data).decode()}], "usage": USAGE}

    def handle_error(self, *_):
        """A client that has given up is no fault."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, kind = self.rfile.read(int(self.headers["content-length"])), self.headers["content-type"]
        if self.headers["authorization"] != f"Bearer {KEY}":
            return self._reply(*error(401, "invalid_api_key"))
        if self.path not in ("/v1/images/generations", "/v1/images/edits"):
            return self._reply(*error(404))
        fields = _form(kind, body) if self.path.endswith("edits") else json.loads(body)
        self.server.requests.append((self.path, fields))
        reply = (self.server.script or self.server.draw)(fields)
        return reply and self._reply(*reply)

    def _reply(self, status, document):
        data = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _form(kind, body):
    fields = {}
    for part in message_from_bytes(f"content-type: {kind}\r\n\r\n".encode() + body, policy=HTTP).iter_parts():
        name, data = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        fields[name] = (part.get_content_type(), data) if part.get_filename() else data.decode()
    return fields


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
