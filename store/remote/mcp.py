"""A client of one MCP server, for many threads. It connects when first asked, and again after a break."""

import asyncio
import logging
import os
import sys
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar, cast

from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject
from fivegate.store.remote.client import Client as HttpClient
from fivegate.store.remote.mcp_options import Result, ServerOptions
from fivegate.store.remote.transport import TURNED_AWAY, Cause, Failure

try:
    import httpx2
    from mcp import Client, MCPError, StdioServerParameters
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
    from mcp.types import INVALID_PARAMS
except ImportError:
    raise SetupError("MCP needs an extra: install fivegate[mcp]") from None

# A server may be downloaded as it first starts. One that is silent for longer is replaced.
_PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 1
_MAX_PAGES = 100
_T = TypeVar("_T")

# The SDK's messages quote arguments and results.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


@dataclass
class _Link:
    """One process, or one session."""

    client: asyncio.Future[Client | Failure] = field(default_factory=asyncio.Future)
    retired: asyncio.Event = field(default_factory=asyncio.Event)
    users: int = 0
    silent_since: float | None = None
    # Why the last HTTP request was turned away, which the SDK does not tell.
    refusal: Cause | None = None


class McpServer:
    """What a process writes to its standard error may quote a call, so it is shown only if `talkative`."""

    def __init__(
        self, options: ServerOptions, root: Path, timeout: timedelta, *, talkative: bool = False
    ) -> None:
        self._options, self._root, self._talkative = options, root.absolute(), talkative
        self._http = HttpClient(options, root, timeout) if options.url else None
        self._seconds, self._loop = timeout.total_seconds(), asyncio.new_event_loop()
        self._link: _Link | None = None
        self._holders: dict[asyncio.Task[None], _Link] = {}
        self._is_closing = False
        self._thread = threading.Thread(target=self._loop.run_forever, name="fivegate mcp", daemon=True)
        self._thread.start()

    def deadline(self) -> float:
        """For several requests that share one timeout."""
        return time.monotonic() + self._seconds

    def tools(self, deadline: float | None = None) -> dict[str, JsonObject] | Failure:
        """Their definitions, by name."""
        return self._request(_tools, deadline, tries=2)

    def read(
        self, tool: str, arguments: JsonObject, meta: JsonObject, deadline: float | None = None
    ) -> Result | Failure:
        """For a tool that changes nothing, and so may be called again after a break."""
        return self._request(lambda client: _call(client, tool, arguments, meta), deadline, tries=2)

    def write(self, tool: str, arguments: JsonObject, meta: JsonObject, deadline: float) -> Result | Failure:
        """Calls it at most once."""
        return self._request(lambda client: _call(client, tool, arguments, meta), deadline, tries=1)

    def secrets(self) -> list[str]:
        """What a result could quote, and must not be passed on with it."""
        values = [*self._options.env.values(), *self._options.headers.values()]
        # A shorter value is no credential, and could be any word of a message.
        words = [word for value in values for word in value.split() if len(word) >= 12]
        return [*words, *(self._http.secrets() if self._http else ())]

    def close(self) -> None:
        if self._loop.is_closed():
            return
        with closing(self._loop):
            asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
        if self._http:
            self._http.close()

    def _request(
        self, ask: Callable[[Client], Awaitable[_T]], deadline: float | None, tries: int
    ) -> _T | Failure:
        deadline = deadline or self.deadline()
        if deadline <= time.monotonic():
            return Failure("timeout")

        # Older servers do not say that it is the session that they have lost, and a new one costs little.
        may_retire = ask is _tools or (tries > 1 and self._http is not None)

        async def attempt() -> _T | Failure:
            for _ in range(tries):
                link = self._current()
                answer = await self._over(link, ask, may_retire=may_retire)
                if not (isinstance(answer, Failure) and link.retired.is_set()):
                    break
            return answer

        future = asyncio.run_coroutine_threadsafe(attempt(), self._loop)
        try:
            return future.result(deadline - time.monotonic())
        except TimeoutError:
            future.cancel()
            return Failure("timeout", may_have_arrived=True)

    async def _over(
        self, link: _Link, ask: Callable[[Client], Awaitable[_T]], *, may_retire: bool
    ) -> _T | Failure:
        if isinstance(client := await asyncio.shield(link.client), Failure):
            return client
        link.users, link.silent_since = link.users + 1, link.silent_since or time.monotonic()
        try:
            answer: _T | Failure = await ask(client)
        except Exception as error:
            answer = _failure(error, link)
            if may_retire or isinstance(error, ConnectionClosedError | SessionNotFoundError):
                link.retired.set()
        finally:
            link.users -= 1
        link.silent_since = None
        return answer

    def _current(self) -> _Link:
        link = self._link
        if (
            link
            and link.silent_since
            and time.monotonic() - link.silent_since > _PATIENCE_SECONDS + self._seconds
        ):
            link.retired.set()
        if link is None or link.retired.is_set():
            link = self._link = _Link()
            self._holders[holder := asyncio.create_task(self._hold(link))] = link
            holder.add_done_callback(self._holders.pop)
        return link

    async def _hold(self, link: _Link) -> None:
        """The SDK wants a connection closed by the task that opened it."""
        try:
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack, link),
                    read_timeout_seconds=_PATIENCE_SECONDS + self._seconds,
                    # A result that does not fit its schema has still had its effect.
                    validate_tool_results=False,
                    cache=None,
                )
                link.client.set_result(await stack.enter_async_context(client))
                await link.retired.wait()
                while link.users and not self._is_closing:
                    await asyncio.sleep(0.05)
        except Exception:
            if not link.client.done():
                link.client.set_result(Failure(link.refusal or "unreachable"))
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            link.retired.set()
            if not link.client.done():
                link.client.set_result(Failure("unreachable"))

    async def _transport(self, stack: AsyncExitStack, link: _Link) -> Any:
        options = self._options
        if self._http is None:
            program, *arguments = cast(list[str], options.command)
            # A child needs a real file, and an application may have replaced `sys.stderr`.
            shown = sys.__stderr__ if self._talkative else None
            errors = shown or stack.enter_context(Path(os.devnull).open("w"))  # noqa: SIM115
            given = StdioServerParameters(command=program, args=arguments, env=options.env, cwd=self._root)
            return stdio_client(given, errors)
        http = httpx2.AsyncClient(
            auth=_Credentials(self._http, link),
            headers=options.headers,
            verify=self._http.tls,
            proxy=options.proxy,
            timeout=httpx2.Timeout(None, connect=self._seconds),
            trust_env=False,
        )
        await stack.enter_async_context(http)
        return streamable_http_client(options.url or "", http_client=http, keep_open_on_network_error=True)

    async def _hang_up(self) -> None:
        self._is_closing = True
        for holder, link in self._holders.items():
            if not link.client.done() or isinstance(link.client.result(), Failure):
                holder.cancel()
            link.retired.set()
        if running := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(running, timeout=10)


class _Credentials(httpx2.Auth):
    def __init__(self, http: HttpClient, link: _Link) -> None:
        self._http, self._link = http, link

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        token = await asyncio.to_thread(self._http.token, self._http.deadline())
        if isinstance(token, Failure):
            self._link.refusal = token.cause
            raise httpx2.ConnectError("there is no token")
        if token:
            request.headers["authorization"] = f"Bearer {token}"
        status = (yield request).status_code
        self._link.refusal = TURNED_AWAY.get(status)
        if status == 401:
            self._http.forget(token)


async def _tools(client: Client) -> dict[str, JsonObject]:
    tools: dict[str, JsonObject] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {it.name: it.model_dump(mode="json", by_alias=True, exclude_none=True) for it in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError("the list of tools has no end")


async def _call(client: Client, tool: str, arguments: JsonObject, meta: JsonObject) -> Result:
    try:
        # Not `client.call_tool`, which calls again when a server asks for more.
        answer = await client.session.call_tool(tool, arguments, meta=cast(Any, meta))
    except MCPError as error:
        # Only this one is surely the server's own word on the call. The SDK makes others of HTTP statuses.
        if error.code != INVALID_PARAMS:
            raise
        return Result([{"type": "text", "text": error.error.message}], is_error=True)
    content = [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in answer.content]
    return Result(content, answer.structured_content, answer.is_error)


def _failure(error: Exception, link: _Link) -> Failure:
    """Even an error of the protocol can follow an effect, since a tool may raise any."""
    # The SDK also fails to connect when it tries to resume the reply to a call that has arrived.
    is_unsent = isinstance(error.__cause__, httpx2.ConnectError) and "HTTP request failed" in str(error)
    if is_unsent or isinstance(error, SessionNotFoundError):
        return Failure(link.refusal or "unreachable")
    failure = Failure("server_error" if isinstance(error, MCPError) else "bad_reply", may_have_arrived=True)
    is_lost = isinstance(error, ConnectionClosedError)
    return replace(failure, cause="reply_lost" if is_lost else link.refusal or failure.cause)
