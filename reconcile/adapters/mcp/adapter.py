"""Calls a tool with the checked command. The protocol has no key, and an error can follow an effect."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import orjson

from fivegate.gates.structure import strict_json
from fivegate.gates.structure.validator import Validator
from fivegate.reconcile.adapters.http import bodies
from fivegate.reconcile.adapters.interface import (
    Answer,
    Call,
    Done,
    Held,
    NotSent,
    Receipt,
    Refused,
    Surroundings,
    Unknown,
)
from fivegate.reconcile.adapters.mcp.options import McpOptions, Question
from fivegate.reconcile.adapters.placeholders import Placeholder
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import at, validated
from fivegate.schemas.values import ABSENT, Json, JsonObject, find, pointer
from fivegate.store.remote.mcp import McpServer
from fivegate.store.remote.mcp_options import META, Result
from fivegate.store.remote.templates import Unfit, json_template
from fivegate.store.remote.transport import Failure

_RESULT_BYTES = 256 * 1024
_BOUNDS = strict_json.Bounds(depth=64)
_CUT = "\n[The rest of this result could not be kept.]"


class McpAdapter:
    receipt_bytes = _RESULT_BYTES + 16_384

    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        self._given = given = validated(McpOptions, options)
        self.honours_key_for = given.idempotency.honoured_for if given.idempotency else None
        self.can_be_asked = given.ask is not None
        self.conclusive_after = given.ask.conclusive_after if given.ask else None
        with at("add"):
            self._added = json_template(given.add, Placeholder)
        with at("ask", "arguments"):
            self._asking = json_template(given.ask.arguments if given.ask else {}, Placeholder)
        self._server = McpServer(given, surroundings.root, surroundings.timeout)

    def send(self, call: Call) -> Answer:
        tool, deadline = self._given.tool or call.tool, self._server.deadline()
        if tool is None or not isinstance(call.command, dict):
            return Refused("invalid_command", "it is no tool's arguments; set the system's 'tool'")
        try:
            arguments = call.command | self._added(call)
        except Unfit:
            return Refused("invalid_command")
        # What goes wrong before the call is proof of no effect, and what goes wrong in it never is.
        if isinstance(tools := self._server.tools(deadline), Failure):
            return NotSent(tools.cause)
        if tool not in tools:
            return NotSent("misconfigured")
        if misfit := _misfit(tools[tool]["inputSchema"], arguments):
            return Refused("invalid_command", misfit)
        result = self._server.write(tool, arguments, _meta(call), deadline)
        if isinstance(result, Failure):
            return Unknown(result.cause) if result.may_have_arrived else NotSent(result.cause)
        return self._failed(result) if result.is_error else Done(self._receipt(result, call))

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        if (question := self._given.ask) is None:
            return Unknown("misconfigured")
        try:
            result = self._server.read(question.tool, self._asking(call), _meta(call))
        except Unfit:
            return Unknown("invalid_command")
        if isinstance(result, Failure):
            return Unknown(result.cause)
        if result.is_error:
            return [] if result.is_error_like(question.absent) else Unknown("bad_reply")
        found = find(_document(result), question.at)
        items = [] if found is None else [found] if isinstance(found, dict) else found
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            return Unknown("bad_reply")
        ours = [item for item in items if self._is_ours(question, item, call)]
        if items and not ours and question.conclusive_after:
            # The tool has ignored our key, and its list may have been cut short.
            return Unknown("incomplete")
        return self._held(question, ours, call)

    def close(self) -> None:
        self._server.close()

    def _failed(self, result: Result) -> Answer:
        text = "\n".join(result.texts)
        for secret in self._server.secrets():
            text = text.replace(secret, "…")
        if result.is_error_like(self._given.refused):
            return Refused(message=text)
        # A receipt says that the system has the command, and its absence could then never be concluded.
        words = None if self.can_be_asked else Receipt(None, {"error": _printable(text[:2000])})
        return Unknown("server_error", receipt=words)

    def _receipt(self, result: Result, call: Call) -> Receipt:
        receipt = self._given.receipt.read(_document(result))
        id = receipt.id if receipt.id and receipt.id.isprintable() else None
        # Many tools give no id, and a lookup is what could supply one.
        id = id or (None if self.can_be_asked else call.idempotency_key)
        return replace(receipt, id=id, details={**receipt.details, "result": _kept(result)})

    def _is_ours(self, question: Question, item: JsonObject, call: Call) -> bool:
        """An SDK's server drops an argument that it does not know, and may then list everything."""
        sent = [name for name, it in self._given.add.items() if it in ("{action_key}", "{idempotency_key}")]
        places = [pointer([name]) for name in sent] if question.key is None else [question.key]
        shown = [key for place in places if (key := find(item, place)) is not ABSENT]
        if question.key is None and not shown:
            return True
        return call.action_key in shown or call.idempotency_key in shown

    def _held(self, question: Question, items: list[JsonObject], call: Call) -> list[Held] | Unknown:
        held = []
        for item in items:
            receipt = (question.receipt or self._given.receipt).read(item)
            meaning = bodies.meaning_of(item, question.status, call.command)
            if receipt.id is None:
                return Unknown("bad_reply")
            if len(items) == 1 and (meaning == "pending" or meaning == "unlisted_status"):
                return Unknown(meaning, receipt=receipt)
            held.append(Held(receipt, item, meaning == "done", Refused() if meaning == "refused" else None))
        return held


def _meta(call: Call) -> JsonObject:
    ours = {"action-key": call.action_key, "idempotency-key": call.idempotency_key, "tenant": call.tenant}
    meta = {META + name: value for name, value in ours.items()} | {"traceparent": call.traceparent}
    return {name: value for name, value in meta.items() if value}


def _misfit(schema: Json, arguments: JsonObject) -> str | None:
    validator = _validator(orjson.dumps(schema))
    problems = validator.violations(arguments) if validator else []
    return f"the tool does not take {problems[0].path or 'it'}: {problems[0].message}" if problems else None


@lru_cache(256)
def _validator(schema: bytes) -> Validator | None:
    """With a schema that does not load, the server alone can judge."""
    try:
        return Validator(orjson.loads(schema))
    except SetupError:
        return None


def _document(result: Result) -> Json:
    try:
        return strict_json.checked(result.document(), _BOUNDS)
    except strict_json.Flaw:
        return ABSENT


def _kept(result: Result) -> JsonObject:
    """The effect has been made, so a result that cannot be stored loses parts, and never its receipt."""
    for each in (result, replace(result, structured=None)):
        with suppress(TypeError):
            if len(orjson.dumps([[[each.to_json()]]], option=orjson.OPT_STRICT_INTEGER)) <= _RESULT_BYTES:
                return each.to_json()
    text = _printable("\n".join(result.texts)[: _RESULT_BYTES // 6 - 100])
    return Result([{"type": "text", "text": text + _CUT}]).to_json()


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
