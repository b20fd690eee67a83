"""A payment provider's refunds, as Stripe's documentation describes them. Standard library only.

It takes forms, keeps each idempotency key's first answer for 24 hours (a 500 too), answers 409 while a key
is in use, leaves some refunds pending, and lists them in pages that cannot be searched by metadata.
"""

import json
import re
import secrets
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

Json = Any
Fields = dict[str, str]

API_KEY = "sk_test_stand_in"
KEY_SECONDS = 24 * 3600


class Answer(NamedTuple):
    status: int
    body: Json
    is_replayed: bool = False


def error(status: int, message: str, kind: str = "invalid_request_error", code: str | None = None) -> Answer:
    return Answer(status, {"error": {"type": kind, "message": message} | ({"code": code} if code else {})})


def habit_of(amount: int) -> str | None:
    """As a provider's test cards do, the last digit of the amount chooses what happens."""
    return {1: "pends", 2: "pends, then fails", 3: "acts, then fails"}.get(amount % 10)


class Payments(ThreadingHTTPServer):
    """`amount_of` gives what was paid with a charge, or None if there is no such charge."""

    request_queue_size = 128

    def __init__(self, amount_of: Callable[[str], int | None], port: int = 0, pends_for: float = 2.0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.amount_of, self.pends_for = amount_of, pends_for
        self.clock, self.habit_of = time.time, habit_of
        # Oldest first, each with the time until which it is pending.
        self._refunds: list[tuple[Json, float]] = []
        # By key: when it was first used, with what, and the answer once there is one.
        self._keys: dict[str, tuple[float, Fields, Answer | None]] = {}
        self._lock = threading.Lock()

    @property
    def refunds(self) -> list[Json]:
        """Newest first."""
        return [self._shown(*each) for each in reversed(self._refunds)]

    def create(self, fields: Fields, key: str | None) -> Answer:
        if complaint := _check(fields, r"charge|amount|metadata\[[^\[\]]{1,40}\]"):
            return complaint
        if "charge" not in fields or not re.fullmatch("[1-9][0-9]{0,7}", fields.get("amount", "")):
            return error(
                400, "A refund needs a charge, and a positive whole amount.", code="parameter_missing"
            )
        key = key or secrets.token_hex()
        with self._lock:
            used_at, first, answer = self._keys.get(key, (-KEY_SECONDS, fields, None))
            if self.clock() < used_at + KEY_SECONDS:
                if answer is None:
                    return error(409, "Another request has this key.", code="idempotency_key_in_use")
                if fields != first:
                    return error(400, "This key was first used with other parameters.", "idempotency_error")
                return answer._replace(is_replayed=True)
            self._keys[key] = (used_at := self.clock(), fields, None)
        answer = self._refund(fields, self.habit_of(int(fields["amount"])))
        self._keys[key] = (used_at, fields, answer)
        return answer

    def page(self, fields: Fields) -> Answer:
        if complaint := _check(fields, "charge|limit|starting_after"):
            return complaint
        if not re.fullmatch("[1-9][0-9]?|100", limit := fields.get("limit", "10")):
            return error(400, "The limit must be from 1 to 100.", code="parameter_invalid_integer")
        found = [each for each in self.refunds if fields.get("charge") in (None, each["charge"])]
        ids = [None, *(each["id"] for each in found)]
        if fields.get("starting_after") not in ids:
            return error(400, "No such refund.", code="resource_missing")
        rest = found[ids.index(fields.get("starting_after")) :]
        page = {"data": rest[: int(limit)], "has_more": len(rest) > int(limit)}
        return Answer(200, {"object": "list", "url": "/v1/refunds", **page})

    def _refund(self, fields: Fields, habit: str | None) -> Answer:
        charge, amount = fields["charge"], int(fields["amount"])
        failure = error(500, "Something went wrong on our end.", "api_error")
        if habit == "fails":
            return failure
        if (paid := self.amount_of(charge)) is None:
            return error(404, f"No such charge: '{charge}'", code="resource_missing")
        with self._lock:
            its_own = (each for each in self.refunds if each["charge"] == charge)
            left = paid - sum(each["amount"] for each in its_own if each["status"] != "failed")
            if amount > left:
                return error(400, f"The refund of {amount} is more than the {left} left on the charge.")
            refund = {
                "id": f"re_{secrets.token_hex(12)}",
                "object": "refund",
                "amount": amount,
                "charge": charge,
                "created": int(self.clock()),
                "currency": "eur",
                "metadata": {name[9:-1]: it for name, it in fields.items() if name.startswith("metadata")},
                "status": "succeeded",
            }
            if habit == "pends, then fails":
                refund |= {"status": "failed", "failure_reason": "expired_or_canceled_card"}
            pends = habit in ("pends", "pends, then fails")
            self._refunds.append((refund, self.clock() + self.pends_for if pends else 0))
        return failure if habit == "acts, then fails" else Answer(200, self._shown(*self._refunds[-1]))

    def _shown(self, refund: Json, pends_until: float) -> Json:
        return (
            refund | {"status": "pending", "failure_reason": None} if self.clock() < pends_until else refund
        )


def _check(fields: Fields, known: str) -> Answer | None:
    unknown = [name for name in fields if not re.fullmatch(known, name)]
    return (
        error(400, f"Received unknown parameter: {unknown[0]}", code="parameter_unknown") if unknown else None
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Payments

    def serve(self) -> None:
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Authorization"] != f"Bearer {API_KEY}":
            answer = error(401, "Invalid API key.")
        elif url.path != "/v1/refunds":
            answer = error(404, "Unrecognized request URL.")
        elif self.command == "GET":
            answer = self.server.page(dict(parse_qsl(url.query)))
        elif self.headers.get_content_type() != "application/x-www-form-urlencoded":
            answer = error(400, "The body must be a form.")
        else:
            answer = self.server.create(dict(parse_qsl(body.decode())), self.headers["Idempotency-Key"])
        data = json.dumps(answer.body).encode()
        self.send_response(answer.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if answer.is_replayed:
            self.send_header("Idempotent-Replayed", "true")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = serve

    def log_message(self, *_: Any) -> None:
        pass
