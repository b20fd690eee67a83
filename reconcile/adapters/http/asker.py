"""Asks an HTTP API what it holds under a command's key."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import orjson

from fivegate.reconcile.adapters.http import bodies
from fivegate.reconcile.adapters.http.options import HttpAskingOptions, Question
from fivegate.reconcile.adapters.http.pages import Incomplete, next_page
from fivegate.reconcile.adapters.interface import Call, Held, Refused, Surroundings, Unknown
from fivegate.reconcile.adapters.placeholders import KEYS, Placeholder
from fivegate.reconcile.adapters.receipts import ReceiptOptions
from fivegate.schemas.mistakes import Mistake, validated
from fivegate.schemas.values import ABSENT, Json, JsonObject, find
from fivegate.store.remote.client import Client
from fivegate.store.remote.request import RequestTemplate
from fivegate.store.remote.templates import Unfit
from fivegate.store.remote.transport import Failure

_MAX_PAGES = 100


class _Unanswered(Exception):
    def __init__(self, answer: Unknown) -> None:
        self.answer = answer


class HttpAsker:
    """`stored_at` is where a key was sent, which a reply may or may not show."""

    def __init__(
        self,
        question: Question,
        client: Client,
        stored_at: Sequence[str] = (),
        why_refused: Callable[[Json], str | None] = lambda _: None,
        body_of: Callable[[Call], Json] = lambda call: call.command,
    ) -> None:
        self._question, self._client, self._why_refused = question, client, why_refused
        self._body_of = body_of
        self._places = stored_at if question.key is None else [question.key]
        self._receipt = question.receipt or ReceiptOptions()
        self._request = RequestTemplate(
            Placeholder, question.method, question.url, question.headers, question.body
        )
        # An empty answer may lead to another call, so it must be all that the system has to say.
        self._is_proof = question.conclusive_after is not None
        # A 404 can also mean that we may not look.
        self._absent = (
            ([204] if self._is_proof else [204, 404]) if question.absent is None else question.absent
        )
        if question.key is None and not keys_in(question):
            raise Mistake(
                "must say which command it asks about, as with {action_key}; or else set 'key' to where "
                "an item holds that. Equal fields could be somebody else's record",
                "url",
            )

    @classmethod
    def alone(cls, options: JsonObject, surroundings: Surroundings) -> Self:
        given = validated(HttpAskingOptions, options)
        return cls(given, Client(given, surroundings.root, surroundings.timeout))

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        items: list[JsonObject] = []
        is_whole = True
        try:
            for page in self._pages(call):
                items += page
        except Unfit:
            return Unknown("invalid_command")
        except _Unanswered as unanswered:
            return unanswered.answer
        except Incomplete:
            is_whole = False
        ours, others = self._divide(items, call)
        held = self._read(ours, call)
        if isinstance(held, Unknown) or any(each.refusal is None for each in held):
            return held
        theirs = orjson.dumps(others).decode() if self._is_proof else ""
        if call.action_key in theirs or call.idempotency_key in theirs:
            # Our key is there, in another place than the settings say.
            return Unknown("misconfigured")
        # A list of other people's records may have been cut short without a word.
        if not is_whole or (self._is_proof and others and self._question.pages is None):
            return Unknown("incomplete")
        return held

    def close(self) -> None:
        self._client.close()

    def _pages(self, call: Call) -> Iterator[list[JsonObject]]:
        method, url, headers, body = self._request.fill(call)
        headers = ({"traceparent": call.traceparent} if call.traceparent else {}) | headers
        deadline, count = self._client.deadline(), 0
        for number in range(_MAX_PAGES):
            reply = self._client.request(method, url, headers, body, deadline)
            if isinstance(reply, Failure):
                raise _Unanswered(Unknown(reply.cause, reply.retry_after))
            if reply.status in self._absent and not number:
                return
            if reply.status != 200:
                raise _Unanswered(Unknown("incomplete") if reply.status == 404 else bodies.unusable(reply))
            found = find(document := reply.json(), self._question.items)
            items = [found] if isinstance(found, dict) else found
            if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                raise _Unanswered(Unknown("bad_reply"))
            yield items
            if isinstance(found, dict):
                # One record, and no list. A later change may have put another key in place of ours.
                if self._is_proof and self._question.pages:
                    raise Incomplete
                return
            count += len(items)
            last_id = self._receipt.read(items[-1]).id if items else None
            if (following := next_page(self._question.pages, url, reply, document, last_id, count)) is None:
                return
            url = following
        raise Incomplete

    def _divide(self, items: list[JsonObject], call: Call) -> tuple[list[JsonObject], list[JsonObject]]:
        """Ours, and the others. Many APIs ignore a filter that they do not know, and list everything."""
        shown = [[it for place in self._places if (it := find(item, place)) is not ABSENT] for item in items]
        if self._question.key is None and not any(shown):
            # The reply never shows the key, so the lookup's own word is all there is.
            return items, []
        ours: list[JsonObject] = []
        others: list[JsonObject] = []
        for item, keys in zip(items, shown, strict=True):
            (ours if call.action_key in keys or call.idempotency_key in keys else others).append(item)
        return ours, others

    def _read(self, items: list[JsonObject], call: Call) -> list[Held] | Unknown:
        held: list[Held] = []
        undecided = []
        for item in items:
            receipt = self._receipt.read(item)
            if receipt.id is None:
                return Unknown("bad_reply")
            # Pages overlap when a list grows while it is read.
            if self._question.pages and any(each.receipt.id == receipt.id for each in held):
                continue
            meaning = bodies.meaning_of(item, self._question.status, lambda: self._body_of(call))
            if meaning == "pending" or meaning == "unlisted_status":
                undecided.append(Unknown(meaning, receipt=receipt))
            refusal = Refused(message=self._why_refused(item)) if meaning == "refused" else None
            held.append(Held(receipt, item, meaning == "done", refusal))
        # Two are one too many, however they stand.
        is_alone = sum(each.refusal is None for each in held) == 1
        return undecided[0] if undecided and is_alone else held


def keys_in(question: Question) -> list[str]:
    """The names of the keys that a lookup sends."""
    asked = str([question.url, question.headers, question.body])
    return [name for name in KEYS if f"{{{name}}}" in asked]
