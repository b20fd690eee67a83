"""The `http` adapter: a system of record with an HTTP API."""

from collections.abc import Iterator, Sequence

from fivegate.reconcile.adapters.http import bodies
from fivegate.reconcile.adapters.http.asker import HttpAsker, keys_in
from fivegate.reconcile.adapters.http.options import HttpOptions, Question
from fivegate.reconcile.adapters.http_client import answer_to, turned_away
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
from fivegate.reconcile.adapters.placeholders import Placeholder
from fivegate.schemas.mistakes import Mistake, at, validated
from fivegate.schemas.values import Json, JsonObject, pointer
from fivegate.store.remote.client import Client
from fivegate.store.remote.request import RequestTemplate
from fivegate.store.remote.templates import PLACEHOLDER, Unfit
from fivegate.store.remote.transport import Failure, Reply

_MEANINGS = {
    **dict.fromkeys((200, 201, 204), "done"),
    **dict.fromkeys((400, 422), "refused"),
    **dict.fromkeys((401, 403, 404, 405, 429), "wait"),
    412: "superseded",
}
_OUR_KEYS = ("{action_key}", "{idempotency_key}")
# A shorter header's value is no credential, and could be any word of a message.
_SHORTEST_SECRET = 12


class HttpAdapter:
    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        self._given = given = validated(HttpOptions, options)
        self.honours_key_for = given.idempotency.honoured_for if given.idempotency else None
        self.can_be_asked = given.ask is not None
        self.conclusive_after = given.ask.conclusive_after if given.ask else None
        self._request = RequestTemplate(
            Placeholder, given.method, given.url, given.all_headers, given.body, given.add
        )
        # A 202 promises nothing, so only asking or its body's status can confirm it.
        self._meanings = _MEANINGS | ({202: "done"} if self.can_be_asked or given.status else {})
        if "{command" in given.url.partition("?")[0]:
            # The path names a thing that may be gone.
            self._meanings |= {404: "refused", 410: "refused"}
        self._meanings |= {status: meaning for meaning, statuses in given.statuses for status in statuses}
        self._client = Client(given, surroundings.root, surroundings.timeout)
        with at("ask"):
            self._asker = self._asker_of(given.ask) if given.ask else None

    def send(self, call: Call) -> Answer:
        try:
            method, url, headers, body = self._request.fill(call)
        except Unfit:
            return Refused("invalid_command")
        traced = {"traceparent": call.traceparent} if call.traceparent else {}
        reply = self._client.request(method, url, traced | headers, body)
        if isinstance(reply, Failure):
            return answer_to(reply)
        match self._meanings.get(reply.status):
            case "done":
                return self._taken(reply, call)
            case "refused" | "superseded" as meaning:
                if bodies.speaks_of_an_earlier_call(document := reply.json(), self._given.refusal):
                    return Unknown("earlier_call")
                return Refused(
                    "declined" if meaning == "refused" else "superseded", self._why_refused(document)
                )
            case "wait" if reply.status in (404, 405):
                return NotSent("misconfigured")
            case "wait":
                return turned_away(reply) or NotSent("throttled", reply.retry_after)
        return bodies.unusable(reply)

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        return self._asker.ask(call) if self._asker else Unknown("misconfigured")

    def close(self) -> None:
        self._client.close()

    def _taken(self, reply: Reply, call: Call) -> Answer:
        document, status = reply.json(), self._given.status
        receipt = self._given.receipt.read(document)
        meaning = bodies.meaning_of(document, status, lambda: self._body_of(call))
        if meaning == "refused":
            return Refused(message=self._why_refused(document), receipt=receipt)
        # That it is pending is all that a 202 ever says.
        is_expected = (
            reply.status == 202 and self.can_be_asked and not (status or bodies.says_failed(document))
        )
        if (meaning == "pending" or meaning == "unlisted_status") and not is_expected:
            return Unknown(meaning, receipt=receipt)
        return Done(receipt) if receipt.id or self.can_be_asked else Unknown("bad_reply")

    def _body_of(self, call: Call) -> Json:
        try:
            return self._request.document(call)
        except Unfit:
            # The audit asks about intents that never had a command.
            return None

    def _why_refused(self, document: Json) -> str | None:
        words = (word for value in self._given.headers.values() for word in value.split())
        secrets = [*self._client.secrets(), *(word for word in words if len(word) >= _SHORTEST_SECRET)]
        return bodies.why_refused(document, self._given.refusal, secrets)

    def _asker_of(self, question: Question) -> HttpAsker:
        given = self._given
        _require_a_key_that_lasts(given, question)
        # A constant header, such as an API key, is for the whole system. If-Match is for the change alone.
        headers = {
            name: value
            for name, value in given.headers.items()
            if not PLACEHOLDER.search(value) and not name.lower().startswith(("if-", "content-"))
        }
        inherited = {
            "headers": headers | question.headers,
            "receipt": question.receipt or given.receipt,
            "status": question.status or given.status,
        }
        stored_at = [*_places_of_keys(given.body), *_places_of_keys(given.add)]
        return HttpAsker(
            question.model_copy(update=inherited), self._client, stored_at, self._why_refused, self._body_of
        )


def _require_a_key_that_lasts(given: HttpOptions, question: Question) -> None:
    asked_by = [f"{{{name}}}" for name in keys_in(question)]
    # The intent may also be a field of the command.
    needed = asked_by or (_OUR_KEYS if question.key is not None else ())
    if needed and "{intent}" not in needed and not any(key in given.sent for key in needed):
        raise Mistake(f"looks for {needed[0]}, which the command's request never sends; see 'add'")
    if question.conclusive_after is None or given.method == "POST":
        return
    if not any(key in url.partition("?")[0] for key in _OUR_KEYS for url in (given.url, question.url)):
        raise Mistake(
            f"needs a record of the command's own, with {{action_key}} in its path. After a {given.method}, "
            "a later change could overwrite the key, and the command would seem never to have arrived",
            "conclusive_after",
        )


def _places_of_keys(template: Json, *path: str | int) -> Iterator[str]:
    if template in _OUR_KEYS:
        yield pointer(path)
    elif isinstance(template, dict | list):
        for step, part in template.items() if isinstance(template, dict) else enumerate(template):
            yield from _places_of_keys(part, *path, step)
