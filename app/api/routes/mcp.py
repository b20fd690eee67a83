"""The MCP gateway, over Streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from fivegate.api.backend import Backend
from fivegate.api.callers import Caller
from fivegate.mcp.gateway import Agent, Context, Gateway


class McpRoute:
    """Only clients of the older protocol have sessions, since their elicitations need them."""

    def __init__(self, backend: Backend) -> None:
        settings = backend.cluster.settings
        self._gateway = Gateway(backend.root, settings, backend.toolbox, _agent_of)
        self._sessions = StreamableHTTPSessionManager(
            self._gateway.server, max_request_body_size=settings.max_submission_bytes
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with closing(self._gateway):
            async with self._sessions.run():
                yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, caller = Request(scope), scope["caller"]
        origin = request.headers.get("origin")
        if origin and urlsplit(origin).netloc != request.headers.get("host"):
            raise HTTPException(403, "another site's page may not call this")
        agent = Agent(_tenant(request, caller), caller.actor or caller.name, caller.confirms)
        # By this, the SDK keeps a session to whoever opened it.
        user = AuthenticatedUser(AccessToken(token="", client_id=repr(agent), scopes=[]))
        await self._sessions.handle_request({**scope, "agent": agent, "user": user}, receive, send)


def _tenant(request: Request, caller: Caller) -> str:
    own = [*(caller.tenants or ())]
    tenant = request.query_params.get("tenant") or (own[0] if len(own) == 1 else None)
    if tenant is None:
        raise HTTPException(403, "this token has no one tenant; choose one, as in /mcp?tenant=north")
    caller.require(tenant, caller.actor)
    return tenant


def _agent_of(context: Context) -> Agent:
    assert context.request is not None
    agent: Agent = context.request.scope["agent"]
    return agent
