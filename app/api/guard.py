"""What every request passes: a token, room for it and its body, and errors in one form."""

import asyncio
import logging
import time
from collections.abc import Collection
from http import HTTPStatus
from typing import Annotated

import orjson
from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fivegate.api.callers import Caller, Callers
from fivegate.api.search import Gone
from fivegate.clients import NotDelivered
from fivegate.schemas.errors import FivegateError, Unavailable, describe_bug
from fivegate.streams.kafka.cluster import Cluster

PROBLEM = "application/problem+json"

# Less than the producer's queue, so that sending never blocks.
_ALL_BODIES_BYTES = 120 * 2**20
_BODY_SECONDS = 60
_RETRY = {"Retry-After": "2"}
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]

log = logging.getLogger(__name__)


class Guard:
    def __init__(self, app: ASGIApp, cluster: Cluster, callers: Callers, public: Collection[str]) -> None:
        self._app, self._callers, self._public = app, callers, public
        self._metrics, self._settings = cluster.telemetry.metrics, cluster.settings
        self._requests = self._bytes = 0
        self._count(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.monotonic(), None

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            await self._serve(scope, receive, reply)
        except ClientDisconnect:
            pass
        except Exception as error:
            response = explain(None, error)
            if status is None:
                await response(scope, receive, reply)
        if self._metrics and status:
            route = getattr(scope.get("route"), "name", "(none)")
            self._metrics.requests.add((route, str(status)))
            self._metrics.request_times.add((route,), [time.monotonic() - began])

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, limit = Headers(scope=scope), self._settings.max_submission_bytes
        if scope["path"] not in self._public:
            scope["caller"] = await self._callers.identify(headers.get("authorization", ""))
        too_large = HTTPException(413, f"a body may have {limit} bytes")
        if int(headers.get("content-length", 0)) > limit:
            raise too_large
        if headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "a body must not be compressed")
        if self._requests >= self._settings.api.max_requests:
            raise Unavailable("too many requests are open, so nothing was done")
        size, deadline = 0, time.monotonic() + _BODY_SECONDS

        async def within_limits() -> Message:
            nonlocal size, deadline
            try:
                async with asyncio.timeout(deadline - time.monotonic() if deadline else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the body took over {_BODY_SECONDS} s") from None
            deadline = deadline if message.get("more_body") else 0
            more = len(message.get("body", b""))
            size, self._bytes = size + more, self._bytes + more
            if size > limit:
                raise too_large
            if more and self._bytes > _ALL_BODIES_BYTES:
                raise HTTPException(503, "too many large requests are open, so nothing was done", _RETRY)
            return message

        self._count(1)
        try:
            await self._app(scope, within_limits, send)
        finally:
            self._bytes -= size
            self._count(-1)

    def _count(self, change: int) -> None:
        self._requests += change
        if self._metrics:
            self._metrics.open_requests.replace({(): self._requests})


def explain(_: Request | None, error: Exception) -> Response:
    headers = None
    match error:
        case HTTPException():
            status, detail, headers = error.status_code, error.detail, error.headers
        case RequestValidationError():
            status, detail = 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        case Gone():
            status, detail = 410, "Kafka no longer keeps the outcomes of that time"
        case NotDelivered():
            status, headers = 503, _RETRY
            detail = "Kafka did not confirm it, but may have it; send it again with the same intent"
        case Unavailable():
            status, detail, headers = 503, str(error), _RETRY
        case FivegateError():
            # It may name paths, hosts and other tenants' topics.
            log.error("%s", error)
            status, detail, headers = 503, "fivegate cannot do this now; its log says why", _RETRY
        case _:
            log.error("Internal error: %s", describe_bug(error))
            status, detail = 500, "fivegate failed on this request; its log says where"
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    problem["detail"] = detail.encode(errors="replace").decode()
    return Response(orjson.dumps(problem), status, headers, PROBLEM)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


TheCaller = Annotated[Caller, Depends(_caller)]
