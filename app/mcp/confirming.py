"""A confirmation as an elicitation, which the two current versions of the protocol make differently."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from fivegate.clients import Confirmation, ToolResult, Tools
from fivegate.mcp import replies
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.values import JsonObject, digest

_QUESTION = "confirm"
# A second comes if the command has changed meanwhile.
_MOST_QUESTIONS = 3
# To accept is the whole answer.
_FORM = {"type": "object", "properties": {}}
_CANNOT_ASK = "Not done (needs_confirmation): the person must confirm it, and this client cannot ask them."
_UNANSWERED = "Not done (needs_confirmation): the person was asked to confirm it, and gave no answer."


@dataclass(frozen=True)
class Confirming:
    tools: Tools
    context: ServerRequestContext[Any, Any]
    call: types.CallToolRequestParams
    may_answer: bool
    asker: object
    sources: Sequence[JsonObject]

    async def see_through(self) -> types.CallToolResult | types.InputRequiredResult:
        id = (self.call.request_state or "").partition(".")[0]
        answer = (self.call.input_responses or {}).get(_QUESTION)
        # An answer with no state, or with another call's, is to no question. The call then asks its own.
        is_answered = isinstance(answer, types.ElicitResult) and self.call.request_state == self._state(id)
        result = await (self._answered(id, answer) if is_answered and self.may_answer else self._call())
        for _ in range(_MOST_QUESTIONS):
            if result is None or (question := result.confirmation) is None:
                break
            if not (self.may_answer and self._can_ask()):
                return replies.error(_CANNOT_ASK)
            if self.context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return self._ask_in_reply(question)
            result = await self._answered(question.id, await self._ask_now(question))
        return replies.of(result) if result else replies.error(_UNANSWERED)

    async def _answered(self, id: str, answer: object) -> ToolResult | None:
        """The ledger takes an answer once, so one that is replayed does nothing new."""
        if not isinstance(answer, types.ElicitResult) or answer.action == "cancel":
            return None
        try:
            return await self.tools.confirm_async(id, answer.action == "accept")
        except NotAllowed:
            # It was answered otherwise, as in the console. Calling again tells how.
            return await self._call()

    async def _call(self) -> ToolResult:
        return await self.tools.call_async(self.call.name, self.call.arguments or {}, sources=self.sources)

    def _can_ask(self) -> bool:
        capabilities = self.context.session.client_capabilities
        modes = capabilities and capabilities.elicitation
        return isinstance(modes, types.ElicitationCapability) and (
            modes.form is not None or modes.url is None
        )

    def _ask_in_reply(self, question: Confirmation) -> types.InputRequiredResult:
        form = types.ElicitRequestFormParams(message=question.message, requested_schema=_FORM)
        return types.InputRequiredResult(
            input_requests={_QUESTION: types.ElicitRequest(params=form)},
            request_state=self._state(question.id),
        )

    async def _ask_now(self, question: Confirmation) -> types.ElicitResult | None:
        try:
            return await self.context.session.elicit_form(question.message, _FORM, self.context.request_id)
        except MCPError:
            return None

    def _state(self, id: str) -> str:
        """It needs no seal, and so no shared key: a client that could forge it could as well say yes."""
        about = json.dumps([id, self.asker, self.call.name, self.call.arguments or {}], sort_keys=True)
        return f"{id}.{digest(about.encode())[:32]}"
