"""The `http` adapter: a system of record with a JSON API."""

from collections.abc import Sequence
from typing import Self

import orjson

from fivegate.reconcile.adapters.http import templates as templates
from fivegate.reconcile.adapters.http.options import HttpAskingOptions, HttpOptions, Question
from fivegate.reconcile.adapters.http_client import HttpClient, turned_away
from fivegate.reconcile.adapters.http_transport import Reply
from fivegate.reconcile.adapters.interface import (
    Answer,
    Call,
    Done,
    Held,
    NotSent,
    Refused,
    Surroundings,
    Unknown,
)
from fivegate.reconcile.adapters.placeholders import Unfit
from fivegate.reconcile.adapters.receipts import ABSENT, ReceiptOptions, find
from fivegate.schemas.mistakes import Mistake, at, validated
from fivegate.schemas.values import Json, JsonObject, pointer

_MEANINGS = {
    **dict.fromkeys((200, 201, 204), "done"),
    **dict.fromkeys((400, 422), "refused"),
    **dict.fromkeys((401, 403, 404, 405, 429), "wait"),
    412: "superseded",
}


class HttpAdapter:
    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        given = validated(HttpOptions, options)
        idempotency = given.idempotency
        self.honours_key_for = idempotency.honoured_for if idempotency else None
        self.can_be_asked = given.ask is not None
        keyed = {idempotency.header: "{idempotency_key}"} if idempotency and idempotency.header else {}
        self._request = _Request(given.method, given.url, given.headers | keyed, given.body, given.add)
        self._receipt = given.receipt
        # A 202 promises nothing, so only asking can confirm it.
        self._meanings = _MEANINGS | ({202: "done"} if self.can_be_asked else {})
        if "{command" in given.url.partition("?")[0]:
            # The path names a thing that may be gone, and waiting for it would slow every other command.
            self._meanings |= {404: "refused", 410: "refused"}
        self._meanings |= {status: meaning for meaning, statuses in given.statuses for status in statuses}
        self._client = HttpClient(given, surroundings)
        with at("ask"):
            self._asker = _asker_of(given, given.ask, self._client) if given.ask else None

    def send(self, call: Call) -> Answer:
        try:
            reply = self._request.make(call, self._client)
        except Unfit:
            return Refused("invalid_command")
        if not isinstance(reply, Reply):
            return reply
        match self._meanings.get(reply.status):
            case "done":
                receipt = self._receipt.read(reply.json())
                return Done(receipt) if receipt.id or self.can_be_asked else Unknown("bad_reply")
            case "refused":
                return Refused()
            case "superseded":
                return Refused("superseded")
            case "wait" if reply.status in (404, 405):
                return NotSent("misconfigured")
            case "wait":
                return turned_away(reply) or NotSent("throttled", reply.retry_after)
        return _unknown(reply)

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        return self._asker.ask(call) if self._asker else Unknown("misconfigured")

    def close(self) -> None:
        self._client.close()


class HttpAsker:
    """`stored_at` is where the action key was sent, which a reply may or may not show."""

    def __init__(self, question: Question, client: HttpClient, stored_at: str | None = None) -> None:
        self._question, self._client, self._stored_at = question, client, stored_at
        self._receipt = question.receipt or ReceiptOptions()
        self._request = _Request(question.method, question.url, question.headers, question.body, {})
        asked = str([question.url, question.headers, question.body])
        if question.key is None and not templates.PLACEHOLDER.search(asked):
            raise Mistake("must say which command it asks about, as with {action_key}", "url")

    @classmethod
    def alone(cls, options: JsonObject, surroundings: Surroundings) -> Self:
        given = validated(HttpAskingOptions, options)
        return cls(given, HttpClient(given, surroundings))

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        try:
            reply = self._request.make(call, self._client)
        except Unfit:
            return Unknown("invalid_command")
        if not isinstance(reply, Reply):
            return Unknown(reply.cause)
        if reply.status in (204, 404):
            return []
        if reply.status != 200:
            return _unknown(reply)
        found = find(reply.json(), self._question.items)
        items = [found] if isinstance(found, dict) else found
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            return Unknown("bad_reply")
        held = [Held(self._receipt.read(item), item) for item in items if self._belongs(item, call)]
        return held if all(each.receipt.id for each in held) else Unknown("bad_reply")

    def close(self) -> None:
        self._client.close()

    def _belongs(self, item: Json, call: Call) -> bool:
        """Many APIs ignore a filter that they do not know, and list everything."""
        if self._question.key is not None:
            return bool(find(item, self._question.key) == call.action_key)
        return self._stored_at is None or find(item, self._stored_at) in (call.action_key, ABSENT)


class _Request:
    def __init__(self, method: str, url: str, headers: dict[str, str], body: Json, add: JsonObject) -> None:
        self._method = method
        with at("url"):
            self._url = templates.url_template(url)
        with at("headers"):
            typed = {} if body is None else {"content-type": "application/json"}
            self._headers = templates.headers_template(typed | headers)
        with at("body"):
            self._body = None if body is None else templates.json_template(body)
        with at("add"):
            self._add = templates.json_template(add)

    def make(self, call: Call, client: HttpClient) -> Reply | NotSent | Unknown:
        """Raises `Unfit`, and only before anything is sent."""
        headers = ({"traceparent": call.traceparent} if call.traceparent else {}) | self._headers(call)
        return client.request(self._method, self._url(call), headers, self._content(call))

    def _content(self, call: Call) -> bytes | None:
        if self._body is None:
            return None
        body, added = self._body(call), self._add(call)
        if not added:
            return orjson.dumps(body)
        if not isinstance(body, dict) or any(body.get(name, value) != value for name, value in added.items()):
            raise Unfit
        return orjson.dumps(body | added)


def _asker_of(given: HttpOptions, question: Question, client: HttpClient) -> HttpAsker:
    # A constant header, such as an API key, is for the whole system. If-Match is for the change alone.
    headers = {
        name: value
        for name, value in given.headers.items()
        if not templates.PLACEHOLDER.search(value) and not name.lower().startswith(("if-", "content-"))
    }
    inherited = {"headers": headers | question.headers, "receipt": question.receipt or given.receipt}
    fields = (given.body if isinstance(given.body, dict) else {}) | given.add
    stored_at = next((pointer([name]) for name, value in fields.items() if value == "{action_key}"), None)
    return HttpAsker(question.model_copy(update=inherited), client, stored_at)


def _unknown(reply: Reply) -> Unknown:
    if refusal := turned_away(reply):
        return Unknown(refusal.cause)
    return Unknown("server_error" if reply.status >= 500 else "bad_reply")
