"""The routes for an agent's tool calls, and for the confirmations that they ask for."""

import asyncio
from codecs import BOM_UTF8
from dataclasses import asdict
from typing import Annotated, Any, TypeVar

import jiter
import orjson
from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import Raw, json
from pydantic import Field

from fivegate.api.backend import Backend, TheBackend, preferred_wait, while_connected
from fivegate.api.callers import Caller
from fivegate.api.document import described
from fivegate.api.guard import TheCaller
from fivegate.clients import ToolResult, Tools
from fivegate.gates.structure import strict_json
from fivegate.reconcile.review import reviews
from fivegate.schemas.mistakes import Mistake, validated
from fivegate.schemas.records.submission import Identifier
from fivegate.schemas.values import Json, JsonObject, Model

# A call whose wait runs out may have happened, so it is given time even if it asks for none.
_WAIT_SECONDS = 30
_BOUNDS = strict_json.Bounds(depth=64)
_M = TypeVar("_M", bound=Model)

routes = APIRouter(prefix="/v1")


class ToolCall(Model):
    tenant: Identifier
    conversation: Identifier
    tool: Identifier
    arguments: Annotated[str | JsonObject, Field(description="Best as the model's own text.")]
    call_id: Identifier | None = None
    actor: Identifier | None = None
    on_behalf_of: Identifier | None = None
    context: JsonObject | None = None
    release: Identifier | None = None
    language: Identifier | None = None
    channel: Identifier | None = None
    contracts: list[str] | None = None
    messages: list[Any] = []
    sources: list[JsonObject] = []


class Answer(Model):
    approved: bool


@routes.post("/tool-calls", openapi_extra=described("ToolCall", "ToolResult", waits=True))
async def call_tool(request: Request, caller: TheCaller, backend: TheBackend) -> Response:
    """Make a tool call, and get what to tell the model."""
    body = (await request.body()).removeprefix(BOM_UTF8)
    fields = caller.vouch_for(body)
    call = _read(ToolCall, fields, **_theirs(body, fields))
    own = {"tool", "arguments", "call_id", "messages", "sources"}
    toolbox = await backend.toolbox()
    tools = Tools(toolbox, timeout=_wait(request), **call.model_dump(exclude=own))
    try:
        calling = tools.call_async(
            call.tool, call.arguments, call.call_id, messages=call.messages, sources=call.sources
        )
        result = await while_connected(request, calling)
    except Mistake as mistake:
        raise HTTPException(400, str(mistake)) from None
    return _reply(result)


@routes.post("/confirmations/{id}", openapi_extra=described("Answer", "ToolResult", 404, 409, waits=True))
async def confirm(id: str, request: Request, caller: TheCaller, backend: TheBackend) -> Response:
    """Give the person's answer, and get the call's result. An agent's own token cannot."""
    if not caller.confirms:
        raise HTTPException(403, "this needs the person's own token, or a client with 'confirms: true'")
    try:
        answer = _read(Answer, strict_json.parse((await request.body()).removeprefix(BOM_UTF8)))
    except strict_json.Flaw as flaw:
        raise HTTPException(400, f"the body: {flaw.message}") from None
    tenant, person = await _asked_of(backend, id, caller)
    tools = Tools(await backend.toolbox(), id, timeout=_wait(request), tenant=tenant, actor=person)
    try:
        return _reply(await while_connected(request, tools.confirm_async(id, answer.approved)))
    except reviews.NotAllowed as refusal:
        raise HTTPException(409, str(refusal)) from None


async def _asked_of(backend: Backend, id: str, caller: Caller) -> tuple[str | None, str | None]:
    ledger = (await backend.toolbox()).ledger
    try:
        asked = await asyncio.to_thread(reviews.find, ledger, id) if id.isascii() and id.isalnum() else None
    except reviews.NotAllowed:
        asked = None
    if asked is None or asked.kind != "confirm" or not caller.sees(asked.tenant, asked.person):
        raise HTTPException(404, "there is no such confirmation")
    return asked.tenant, asked.person


def _theirs(body: bytes, fields: JsonObject) -> JsonObject:
    """What the model and its tools wrote is for the gates to judge, as when it is given to `Tools`."""
    theirs: JsonObject = {name: fields[name] for name in ("arguments", "messages") if name in fields}
    try:
        written = json.decode(body, type=dict[str, Raw])
        if isinstance(theirs.get("arguments"), dict):
            # As it was written, so that the gates see a repeated key.
            theirs["arguments"] = bytes(written["arguments"]).decode()
        if "messages" in theirs:
            theirs["messages"] = jiter.from_json(bytes(written["messages"]))
    except (ValueError, RecursionError):
        raise HTTPException(400, "the body is not valid JSON; send the model's arguments as text") from None
    return theirs


def _read(model: type[_M], fields: Any, **unchecked: Json) -> _M:
    try:
        # In place, since the object itself says whether it repeats a key.
        for name in unchecked:
            fields[name] = None
        own = strict_json.checked(fields, _BOUNDS)
        return validated(model, own | unchecked if unchecked else own)
    except strict_json.Flaw as flaw:
        raise HTTPException(400, f"{flaw.path or 'the body'}: {flaw.message}") from None
    except Mistake as mistake:
        raise HTTPException(400, str(mistake)) from None


def _wait(request: Request) -> int:
    return preferred_wait(request) or _WAIT_SECONDS


def _reply(result: ToolResult) -> Response:
    return Response(orjson.dumps(asdict(result), option=orjson.OPT_UTC_Z), media_type="application/json")
