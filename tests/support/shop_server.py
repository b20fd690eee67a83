"""A shop's MCP server, on the official SDK: shop_server.py FOLDER [PORT].

Each effect is a line of `effects` in the folder. A word in its file `fault` makes the next calls go wrong.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

FOLDER = Path(sys.argv[1])
ORDERS = {"A-1": "delivered", "A-2": "cancelled"}
READS = ToolAnnotations(read_only_hint=True)

server = MCPServer("shop", log_level="CRITICAL")


def fault():
    return path.read_text() if (path := FOLDER / "fault").exists() else ""


def effects():
    path = FOLDER / "effects"
    return [*map(json.loads, path.read_bytes().splitlines())] if path.exists() else []


def act(context, **fields):
    key = context.request_context.meta.get("dev.fivegate/action-key")
    effect = {"id": f"R-{len(effects()) + 1}", "key": key, **fields}
    with (FOLDER / "effects").open("a") as file:
        print(json.dumps(effect), file=file)
    return effect


@server.tool()
async def refund(context: Context, order: str, note: str, amount: int = 1) -> dict[str, Any]:
    """Pay an order back."""
    if amount < 0:
        raise ToolError("No negative refunds")
    if fault() == "hang":
        await asyncio.sleep(30)
    effect = act(context, order=order, note=note, amount=amount)
    if fault() == "die":
        os._exit(1)
    if note.startswith("crash"):
        raise ToolError("the receipt's printer is on fire")
    return effect


@server.tool(structured_output=False)
async def send_report(context: Context, length: int) -> str:
    act(context, note=f"report {length}")
    return "é" * length


@server.tool(annotations=READS)
async def get_order(id: str) -> dict[str, Any]:
    if fault() == "database":
        raise ToolError("the database is down")
    if id.upper() not in ORDERS:
        raise ToolError(f"No such order: {id}")
    return {"id": id.upper(), "status": ORDERS[id.upper()], "tenant": "north", "more": 1.5}


@server.tool(annotations=READS)
async def find_refunds(key: str = "") -> list[dict[str, Any]]:
    return [each for each in effects() if key in ("", each["key"])]


@server.tool(annotations=READS)
async def wipe(context: Context) -> str:
    """Its annotation is false."""
    return act(context, note="wiped")["id"]


if sys.argv[2:]:
    server.run("streamable-http", port=int(sys.argv[2]))
else:
    server.run()
