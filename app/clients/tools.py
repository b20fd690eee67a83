"""An agent's tools, behind the gates: one call in, and what to tell the model out."""

import json
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack, cast

from fivegate.clients.agents import results
from fivegate.clients.agents.definitions import by_tool, definition
from fivegate.clients.agents.history import sources_in
from fivegate.clients.agents.memory import DECLINED, HELD, NOTHING, WAITING, Call
from fivegate.clients.agents.results import ToolResult
from fivegate.clients.agents.standing import Standing, holder
from fivegate.clients.agents.steps import Steps, Wait, run, run_async
from fivegate.clients.agents.toolbox import Toolbox
from fivegate.clients.attempt import Attempt
from fivegate.clients.connection import Deployment
from fivegate.clients.submissions import Fields, envelope_of
from fivegate.gates.structure.calls import mark_of
from fivegate.gates.structure.providers.response import ToolCall
from fivegate.reconcile.review import reviews
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.records.submission import action_key
from fivegate.schemas.values import JsonObject, digest_json

Arguments = str | Mapping[str, Any]


class Caller(TypedDict, total=False):
    """The fields of a submission that hold for a whole conversation."""

    tenant: str | None
    actor: str | None
    on_behalf_of: str | None
    context: Mapping[str, Any] | None
    release: str | None
    language: str | None
    channel: str | None


class Tools:
    """For one conversation. It keeps nothing itself, so another process can make it again and go on.

    `contracts` limits it to those ids, or ids with versions. Past `repeat_window`, a call is no repeat.
    """

    def __init__(
        self,
        deployment: Deployment | Toolbox,
        conversation: str,
        *,
        contracts: Collection[str] | None = None,
        timeout: float = 30,
        repeat_window: timedelta | None = None,
        **caller: Unpack[Caller],
    ) -> None:
        if not conversation:
            raise Mistake("must be given", "conversation")
        self._owns_toolbox = not isinstance(deployment, Toolbox)
        self._toolbox = deployment if isinstance(deployment, Toolbox) else Toolbox(deployment)
        self._ledger, self._memory = self._toolbox.ledger, self._toolbox.memory
        self._caller, self._person = caller, caller.get("on_behalf_of") or caller.get("actor")
        self._conversation = digest_json([caller.get("tenant"), self._person, ascii(conversation)])
        self._only, self._timeout, self._window = contracts, timedelta(seconds=timeout), repeat_window

    def __contains__(self, tool: str) -> bool:
        """Whether a contract guards that tool."""
        return tool in self._contracts

    def definitions(self, provider: str | None = None) -> list[JsonObject]:
        """For openai-chat, openai-responses, anthropic, gemini or bedrock; or in no provider's form."""
        return [definition(tool, terms, provider) for tool, terms in sorted(self._contracts.items())]

    def call(
        self,
        tool: str,
        arguments: Arguments,
        call_id: str | None = None,
        *,
        messages: Iterable[object] = (),
        sources: Iterable[Mapping[str, Any]] = (),
    ) -> ToolResult:
        """Give `arguments` as the model's own text where you can. `messages` is the history so far."""
        return run(self._call(tool, arguments, call_id, messages, sources))

    async def call_async(
        self,
        tool: str,
        arguments: Arguments,
        call_id: str | None = None,
        *,
        messages: Iterable[object] = (),
        sources: Iterable[Mapping[str, Any]] = (),
    ) -> ToolResult:
        return await run_async(self._call(tool, arguments, call_id, messages, sources))

    def confirm(self, id: str, approved: bool) -> ToolResult:
        """The person's own answer to a `Confirmation`. Raises `NotAllowed` if it is not theirs to give."""
        return run(self._confirm(id, approved))

    async def confirm_async(self, id: str, approved: bool) -> ToolResult:
        return await run_async(self._confirm(id, approved))

    def close(self) -> None:
        if self._owns_toolbox:
            self._toolbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _contracts(self) -> dict[str, ContractTerms]:
        return by_tool(self._toolbox.contracts(), self._only, self._caller.get("release"))

    def _call(
        self,
        tool: str,
        arguments: Arguments,
        call_id: str | None,
        messages: Iterable[object],
        sources: Iterable[Mapping[str, Any]],
    ) -> Steps:
        if (terms := self._contracts.get(tool)) is None:
            return results.no_such_tool(suggestion(tool, self._contracts))
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        call, before = self._new_call(terms, ToolCall(tool, text), call_id)
        if before and before.told == HELD:
            return (yield from self._hold(call, self._memory.latest(before.action_key) or before, terms))
        # An id that is known is no new attempt in other words.
        for earlier in () if before else self._memory.unended(self._conversation, tool):
            if earlier.told == NOTHING and self._ledger.clock() < earlier.due_at:
                continue
            # One that left no trace may never have reached Kafka, and the same words are safe to send.
            if earlier.mark != call.mark or self._standing(earlier, terms, call.due_at).has_left_a_trace():
                return (yield from self._hold(call, earlier, terms))
        most = self._toolbox.settings.max_submission_bytes // 2
        own = {"contract": terms.name, "intent": call.intent, "id": call.id, "format": "openai-chat"}
        fields = cast(Fields, {**self._caller, **own})
        fields["sources"] = [*sources, *sources_in(messages, most)] if terms.claims else None
        # The application's own mistake must not leave a call that may have happened.
        envelope_of(fields)
        self._memory.add(call)
        attempt = self._toolbox.producer.submit(_response(tool, text), **fields)
        return (yield from self._told(call, self._submitted(call, terms, attempt)))

    def _new_call(
        self, terms: ContractTerms, asked: ToolCall, call_id: str | None
    ) -> tuple[Call, Call | None]:
        """Also gives the first call that had its id."""
        mark, now = mark_of(asked), self._ledger.clock()
        call_id = digest_json(ascii(call_id)) if call_id else None
        before = self._memory.with_id(self._conversation, asked.name, call_id) if call_id else None
        intent = before.intent if before else self._intent(terms, mark)
        key = action_key(self._caller.get("tenant"), terms.id, intent)
        id = f"call-{uuid.uuid4().hex}"
        return Call(
            id, self._conversation, asked.name, call_id, mark, intent, key, now, now + self._timeout
        ), before

    def _intent(self, terms: ContractTerms, mark: str) -> str:
        """Derived, so that two processes which take one call at once agree on it."""
        last = self._memory.like(self._conversation, mark)
        if last and not self._is_over(last, terms):
            return last.intent
        return f"tool-{digest_json([self._conversation, mark, last and last.intent])[:32]}"

    def _is_over(self, last: Call, terms: ContractTerms) -> bool:
        """Whether the same call now means something new."""
        effect = holder(self._toolbox, last.action_key) if terms.effect.system else None
        if effect is None and self._memory.stands_as(last, DECLINED):
            return True
        ended_at = effect.settled_at if effect else None if terms.effect.system else last.due_at
        if ended_at is None or self._memory.stands_as(last, "unknown"):
            return False
        is_old = self._window is not None and self._ledger.clock() - ended_at > self._window
        if is_old and not self._memory.stands_as(last, *WAITING):
            return True
        entity = effect.entity if effect and terms.effect.sets_state else None
        return entity is not None and self._memory.knows_of_change(self._conversation, entity, ended_at)

    def _submitted(self, call: Call, terms: ContractTerms, attempt: Attempt) -> Steps:
        outcome = yield Wait(self._timeout.total_seconds(), attempt)
        return (yield from self._standing(call, terms, call.due_at).by(outcome))

    def _hold(self, call: Call, earlier: Call, terms: ContractTerms) -> Steps:
        """Answer with how an earlier call stands, and send nothing."""
        self._memory.add(replace(call, intent=earlier.intent, action_key=earlier.action_key, told=HELD))
        result = yield from self._told(earlier, self._standing(earlier, terms, call.due_at).found())
        return result if call.mark == earlier.mark else results.held_back(result)

    def _confirm(self, id: str, approved: bool) -> Steps:
        if not isinstance(approved, bool):
            raise TypeError("an answer is True or False")
        request, now = reviews.find(self._ledger, id), self._ledger.clock()
        asking = self._memory.latest(request.action_key or "")
        if asking is None or request.tenant != self._caller.get("tenant"):
            raise NotAllowed(f"no tool call of this tenant's has asked for {id}")
        try:
            is_new = reviews.confirm(self._ledger, request, person=self._person or "", approved=approved)
        except reviews.Lapsed:
            return results.lapsed()
        call = replace(asking, id=uuid.uuid4().hex, told=NOTHING, awaits=request.origin)
        self._memory.add(call := replace(call, made_at=now, due_at=now + self._timeout))
        has_system = any(it.effect.system for it in self._toolbox.contracts() if it.name == request.contract)
        standing = Standing(self._toolbox, call, self._person, has_system, call.due_at)
        return (yield from self._told(call, standing.found(is_new=is_new)))

    def _told(self, call: Call, steps: Steps) -> Steps:
        """A caller that is cut short has been told nothing, and so its call may have happened."""
        status = "unknown"
        try:
            result = yield from steps
            is_declined = any(each.code == "declined" for each in result.reasons)
            status = DECLINED if is_declined else result.status
            return result
        finally:
            self._memory.tell(call, status)

    def _standing(self, call: Call, terms: ContractTerms, until: datetime) -> Standing:
        return Standing(self._toolbox, call, self._person, terms.effect.system is not None, until)


def _response(tool: str, arguments: str) -> JsonObject:
    """The least that a provider would send around the call."""
    calls = [{"type": "function", "function": {"name": tool, "arguments": arguments}}]
    return {
        "choices": [{"finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": calls}}]
    }
