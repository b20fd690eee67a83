"""The `api` role's process."""

import asyncio
import logging
import os
import resource
import secrets
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route

from fivegate import web
from fivegate.api.backend import Backend
from fivegate.api.callers import Callers
from fivegate.api.document import document
from fivegate.api.guard import Guard, explain
from fivegate.api.provider import METADATA, Provider
from fivegate.api.routes import agents, submissions
from fivegate.clients import ToolResult
from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.api import ClientSettings
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.threads import run_in_threads

log = logging.getLogger(__name__)


def run_api(root: Path, cluster: Cluster, stop: Stop) -> None:
    """Work until `stop`."""
    settings, clients, token = cluster.settings.api, files.api_clients(root, cluster.settings), None
    if not (clients or settings.oidc):
        token = _local_token(root)
        clients = {"local": ClientSettings(token=token, tenants="all")}
    provider = Provider(settings.oidc) if settings.oidc else None
    callers = Callers(clients, provider, cluster.settings.raw.tenants)
    # Each open request is a file, and the usual soft limit is 1,024.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16) if most > 0 else 10_240, most))
    with ExitStack() as resources:
        backend = Backoff(stop).retry(lambda: resources.enter_context(Backend(root, cluster)))
        if backend is None:
            return
        app = build(backend, callers, stop)
        try:
            listener = resources.enter_context(web.listen(settings.host, settings.port))
        except OSError as error:
            raise SetupError(
                f"the API cannot listen on {settings.host}:{settings.port}: {error.strerror}; change api.port"
            ) from None
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        log.info("The API is at http://%s:%d", host, listener.getsockname()[1])
        if token:
            # Not through the log, which may be sent elsewhere, and is never to hold a secret.
            print(f"The API takes this token, for every tenant: {token}", flush=True)
        run_in_threads([*web.server_tasks(app, listener, stop), lambda: backend.courier.survey(stop)], stop)


def build(backend: Backend, callers: Callers, stop: Stop) -> FastAPI:
    mcp = None
    if find_spec("mcp"):
        from fivegate.api.routes.mcp import McpRoute

        mcp = McpRoute(backend)

    async def until_stopped() -> None:
        while not stop.requested:
            await asyncio.sleep(0.1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        backend.stopping = asyncio.ensure_future(until_stopped())
        async with mcp.running() if mcp else nullcontext():
            yield
        backend.stopping.cancel()

    app = FastAPI(
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    app.include_router(submissions.routes)
    app.include_router(agents.routes)
    if mcp:
        # With no GET: nothing is ever sent unasked, and such a stream would hold a place for good.
        app.router.routes.append(Route("/mcp", mcp, methods=["POST", "DELETE"], name="mcp"))
    app.openapi = cache(lambda: document(app, agents.ToolCall, agents.Answer, ToolResult))  # type: ignore[method-assign]
    if provider := callers.provider:

        @app.get(METADATA, include_in_schema=False)
        async def resource_metadata() -> JsonObject:
            terms = provider.settings
            return {"resource": terms.audience, "authorization_servers": [terms.issuer]}

    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain)
    app.add_middleware(Guard, backend.cluster, callers, {"/openapi.json", METADATA})
    return app


def _local_token(root: Path) -> str:
    """Whoever can read it could run the commands too. It is kept, so that a restart breaks no client."""
    path = files.state_folder(root) / "api-token"
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if not file.tell():
            file.write(secrets.token_urlsafe(32))
    return path.read_text().strip()
