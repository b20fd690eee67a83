"""Offers the tools that contracts guard and those that the settings pass, and no others."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

# First, since it says how to install the SDK.
import fivegate.store.remote.mcp  # noqa: F401

# isort: split
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from fivegate.clients import Toolbox, Tools
from fivegate.clients.agents.definitions import by_tool
from fivegate.mcp import replies
from fivegate.mcp.confirming import Confirming
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.errors import FivegateError, Unavailable, describe_bug
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.store.remote.mcp_options import META
from fivegate.store.remote.transport import Failure

Context = ServerRequestContext[Any, Any]
_T = TypeVar("_T")
_PASSED_AT_ONCE = 32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Agent:
    """From a token or the command line, and never from a request."""

    tenant: str | None
    actor: str | None
    # Whether its client's answer counts as the person's.
    confirms: bool = True


class Gateway:
    def __init__(
        self,
        root: Path,
        settings: Settings,
        toolbox: Callable[[], Awaitable[Toolbox]],
        agent_of: Callable[[Context], Agent],
        foreseen: Callable[[], list[ContractTerms] | None] = lambda: None,
    ) -> None:
        """While the deployment starts, `foreseen` gives the contracts that it is about to publish."""
        self._foreseen = foreseen
        self._settings, self._toolbox, self._agent_of = settings.mcp, toolbox, agent_of
        self._limit, self._servers = settings.max_submission_bytes, files.mcp_servers(root, settings)
        # Of their own, so that a slow server holds up no guarded call.
        self._threads = ThreadPoolExecutor(_PASSED_AT_ONCE, "fivegate pass")
        self.server: Server[Any] = Server(
            "fivegate",
            version=version("fivegate"),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # Or the SDK would list every server's tools for each call, to check headers that we never read.
            get_tool_input_schema=lambda _: None,
        )

    async def serve_stdio(self) -> None:
        async with stdio_server() as (reading, writing):
            await self.server.run(reading, writing, self.server.create_initialization_options())

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._servers.close()

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        try:
            if (contracts := self._foreseen()) is None:
                contracts = await asyncio.to_thread((await self._toolbox()).contracts)
            passed = await asyncio.gather(
                *(self._in_thread(self._passed_tools, system) for system in self._settings.passed)
            )
            offered = {each["name"]: each for its in passed for each in its}
            offered |= {
                name: replies.guarded_tool(name, it) for name, it in sorted(by_tool(contracts).items())
            }
            return types.ListToolsResult.model_validate({"tools": [*offered.values()]})
        except Exception as error:
            raise MCPError(types.INTERNAL_ERROR, _explain(error)) from None

    async def _call_tool(
        self, context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        name, arguments, agent = call.name, call.arguments or {}, self._agent_of(context)
        if len(json.dumps(arguments, ensure_ascii=False).encode(errors="replace")) > self._limit:
            return replies.error(f"Not done (limit_exceeded): the arguments have over {self._limit} bytes.")
        try:
            tools = await self._tools(context)
        except Exception as error:
            return replies.error(f"Not done: {_explain(error)}.")
        try:
            if name in tools:
                sources = _given(context, "sources", list) or ()
                return await Confirming(
                    tools, context, call, agent.confirms, (agent.tenant, agent.actor), sources
                ).see_through()
            if system := self._settings.systems_by_tool.get(name):
                return await self._in_thread(self._pass, system, name, arguments, agent)
        except Mistake as mistake:
            return replies.error(f"Not done: {mistake}.")
        except Exception as error:
            doubt = " It may have been done. To learn how it stands, make the same call again."
            return replies.error(f"The call failed: {_explain(error)}.{doubt * (name in tools)}")
        return replies.error("Not done (unexpected_tool): there is no such tool.")

    async def _tools(self, context: Context) -> Tools:
        agent, named = self._agent_of(context), _given(context, "conversation", str)
        toolbox = await self._toolbox()
        # This may ask Kafka. What follows then has the answer at hand.
        await asyncio.to_thread(toolbox.contracts)
        return Tools(
            toolbox,
            named or META + "unnamed",
            # With no name, all of an actor's calls are one conversation, which only time can end.
            repeat_window=None if named else self._settings.repeat_window,
            tenant=agent.tenant,
            actor=agent.actor,
            channel="mcp",
        )

    def _passed_tools(self, system: str) -> list[JsonObject]:
        if isinstance(tools := self._servers(system).tools(), Failure):
            log.warning("%s lists no tools (%s); `fivegate doctor` shows why", system, tools.cause)
            return []
        return [replies.passed_tool(tools[name]) for name in self._settings.passed[system] if name in tools]

    def _pass(self, system: str, tool: str, arguments: JsonObject, agent: Agent) -> types.CallToolResult:
        meta = {META + name: it for name, it in {"tenant": agent.tenant, "actor": agent.actor}.items() if it}
        if isinstance(result := self._servers(system).read(tool, arguments, meta), Failure):
            return replies.error(f"{system} did not answer ({result.cause}).")
        return types.CallToolResult.model_validate(result.to_json())

    async def _in_thread(self, work: Callable[..., _T], *arguments: object) -> _T:
        return await asyncio.wrap_future(self._threads.submit(partial(work, *arguments)))


def _given(context: Context, name: str, kind: type[_T]) -> _T | None:
    """`_meta` is written by the agent's application, and not by its model."""
    value = dict(context.meta or {}).get(META + name)
    if not (value is None or isinstance(value, kind)):
        raise Mistake(f"must be a {'string' if kind is str else 'list'}", "_meta", META + name)
    return value


def _explain(error: Exception) -> str:
    if isinstance(error, Mistake | Unavailable):
        return str(error)
    log.error("%s", error if isinstance(error, FivegateError) else f"Internal error: {describe_bug(error)}")
    return "fivegate cannot do this now, and its log says why"
