"""Each door's latency beside the Python client's, on the same gates; and 1,000 requests that wait at once."""

import argparse
import asyncio
import json
import os
import random
import resource
import socket
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx2
import yaml
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from rig import FIVEGATE, SEEDS, new_project, peak_megabytes, running, workers_of
from workload import submissions

from fivegate.clients import Producer, Toolbox, Tools
from fivegate.schemas.records.record import GATES
from fivegate.streams.local import LocalBroker

TOKEN, WAITING = "benchmark", 1000
HEADERS = {"Authorization": f"Bearer {TOKEN}", "Prefer": "wait=120"}
NOTE = {
    "id": "note",
    "version": "1.0.0",
    "owner": "benchmarks",
    "structure": {
        "tools": ["note"],
        "schema": {"type": "object", "additionalProperties": False, "properties": {"n": {"type": "integer"}}},
    },
    "policy": "allow-everyone",
}
# Each door, and the Python client that does the same.
PAIRS = {"POST /v1/submissions": "Producer"} | dict.fromkeys(
    ["POST /v1/tool-calls", "MCP over HTTP", "MCP over stdio"], "Tools"
)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def open_requests(http: httpx2.AsyncClient, port: int) -> float | None:
    with suppress(httpx2.TransportError):
        lines = (await http.get(f"http://127.0.0.1:{port}/metrics")).text.splitlines()
        return next((float(it.split()[-1]) for it in lines if it.startswith("fivegate_api_open")), None)
    return None


async def post(port: int, body: bytes) -> bool:
    """With no client's pool, which would be what is measured."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    headers = HEADERS | {"Host": "benchmark", "Content-Length": len(body), "Connection": "close"}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    writer.write(f"POST /v1/submissions HTTP/1.1\r\n{head}\r\n".encode() + body)
    reply = await reader.read()
    writer.close()
    return json.loads(reply.partition(b"\r\n\r\n")[2]).get("outcome") == "accepted"


async def latencies(project: Path, http: httpx2.AsyncClient, calls: int) -> dict[str, float]:
    numbers, cases = count(), iter(submissions(2 * (calls + 10), next(SEEDS)))
    line = ["mcp", "--project", str(project), "--tenant", "north", "--actor", "a"]
    with Producer(project) as producer, Toolbox(project) as toolbox:
        async with (
            Client(streamable_http_client(f"{http.base_url}/mcp?tenant=north", http_client=http)) as remote,
            Client(StdioServerParameters(command=str(FIVEGATE), args=line, env=dict(os.environ))) as local,
        ):

            async def by_producer() -> bool:
                fields = json.loads(next(cases)[1])
                outcome = await producer.submit(fields.pop("output"), **fields).outcome_async(60)
                return outcome.outcome == "accepted"

            async def by_post() -> bool:
                reply = await http.post("/v1/submissions", json=json.loads(next(cases)[1]))
                return reply.json()["outcome"] == "accepted"

            async def by_tools() -> bool:
                tools = Tools(toolbox, "chat", tenant="north", actor="a")
                return (await tools.call_async("note", {"n": next(numbers)})).status == "done"

            async def by_tool_call() -> bool:
                call = {"tenant": "north", "actor": "a", "conversation": "other", "tool": "note"}
                reply = await http.post("/v1/tool-calls", json=call | {"arguments": {"n": next(numbers)}})
                return reply.json()["status"] == "done"

            async def by_mcp(client: Client) -> bool:
                return not (await client.call_tool("note", {"n": next(numbers)})).is_error

            ways: dict[str, Callable[[], Awaitable[bool]]] = {
                "Producer": by_producer,
                "POST /v1/submissions": by_post,
                "Tools": by_tools,
                "POST /v1/tool-calls": by_tool_call,
                "MCP over HTTP": lambda: by_mcp(remote),
                "MCP over stdio": lambda: by_mcp(local),
            }
            times: dict[str, list[float]] = {name: [] for name in ways}
            for _ in range(calls + 10):
                for name in random.sample([*ways], len(ways)):
                    await asyncio.sleep(0.03)
                    began = time.perf_counter()
                    if not await ways[name]():
                        raise SystemExit(f"{name}: not accepted")
                    times[name].append((time.perf_counter() - began) * 1000)
    return {name: statistics.median(its[10:]) for name, its in times.items()}


async def measure(stack: ExitStack, project: Path, port: int, calls: int) -> None:
    command, metrics = [FIVEGATE, "--project", project, "run"], free_port()
    door = stack.enter_context(running(*command, "api", "--metrics-port", metrics))
    async with httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", headers=HEADERS, timeout=120) as http:
        while await open_requests(http, metrics) is None:
            await asyncio.sleep(0.2)
        # No gate runs yet, so every one of these waits.
        waits = asyncio.gather(*(post(port, value) for _, value in submissions(WAITING, next(SEEDS))))
        while await open_requests(http, metrics) != WAITING and not waits.done():
            await asyncio.sleep(0.2)
        held = await open_requests(http, metrics)
        stack.enter_context(running(*command, *GATES))
        accepted, peak = sum(await waits), peak_megabytes(workers_of(door)["api"])
        print(
            f"one process held {held:.0f} waiting requests, in {peak:.0f} MB; {accepted} were then accepted"
        )
        medians = await latencies(project, http, calls)
    for name, client in PAIRS.items():
        ratio = medians[name] / medians[client]
        print(f"{name}: {medians[name]:.1f} ms, {ratio:.2f} times {client}'s {medians[client]:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=150, help="for each way in")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * WAITING), most))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["FIVEGATE_KAFKA"] = stack.enter_context(LocalBroker(folder / "broker")).address
        project, port = new_project(folder, "doors."), free_port()
        (project / "contracts/note/1.0.0").mkdir(parents=True)
        (project / "contracts/note/1.0.0/contract.yaml").write_text(yaml.safe_dump(NOTE))
        with (project / "fivegate.yaml").open("a") as settings:
            yaml.safe_dump(
                {"api": {"port": port, "clients": {"a": {"token": TOKEN, "tenants": "all"}}}}, settings
            )
        asyncio.run(measure(stack, project, port, options.calls))


if __name__ == "__main__":
    main()
