"""CPU time for a call from 64 threads to a system that takes 100 ms: the `http` adapter, and plain httpx."""

import asyncio
import multiprocessing
import re
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import httpx

from fivegate.reconcile.adapters import Call, Done, Surroundings
from fivegate.reconcile.adapters.http.adapter import HttpAdapter
from fivegate.schemas.settings.project import Settings

THREADS, CALLS = 64, 3000
CALL = Call("a" * 64, "b" * 64, "ticket@1.0.0", "north", "ticket-1", {"asset": "P-101", "note": "x" * 300})


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError), closing(writer):
        while head := await reader.readuntil(b"\r\n\r\n"):
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head.lower())[0]))
            await asyncio.sleep(0.1)
            writer.write(b'HTTP/1.1 201 Created\r\ncontent-length: 8\r\n\r\n{"id":1}')


def serve(listener: socket.socket) -> None:
    async def for_ever() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(for_ever())


def measure(name: str, succeeds: Callable[[], bool]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(THREADS) as threads:
        done = sum(threads.map(lambda _: succeeds(), range(CALLS)))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{name:8} {done}/{CALLS} done, {done / wall:.0f} a second, {cpu / CALLS * 1e3:.2f} ms of CPU each")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/orders"
        surroundings = Surroundings(Path(), Settings(), "", timedelta(seconds=10), THREADS)
        with closing(HttpAdapter({"url": url, "add": {"ref": "{action_key}"}}, surroundings)) as adapter:
            measure("adapter", lambda: isinstance(adapter.send(CALL), Done))
        with httpx.Client(limits=httpx.Limits(max_keepalive_connections=THREADS), trust_env=False) as client:
            measure("httpx", lambda: client.post(url, json=CALL.command).is_success)


if __name__ == "__main__":
    main()
