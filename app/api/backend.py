"""What the routes work with."""

import asyncio
import re
from collections.abc import Awaitable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request

from fivegate.api.courier import Courier
from fivegate.clients import Toolbox
from fivegate.project import Project
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import Outcome
from fivegate.store import files
from fivegate.store.tables.reference import Tables
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

MAX_WAIT_SECONDS = 120

_CHECK_SECONDS = 30
_T = TypeVar("_T")
_WAIT = re.compile(r'(?:^|,)\s*wait\s*(?:=\s*"?0*(\d{1,4})\d*(?:\.\d*)?"?\s*)?(?:$|[,;])', re.I | re.ASCII)


class Backend(AbstractContextManager["Backend"]):
    def __init__(self, root: Path, cluster: Cluster) -> None:
        self.root, self.cluster = root, cluster
        with ExitStack() as stack:
            self.courier = stack.enter_context(Courier(cluster))
            self._registry = Registry(cluster, stack.enter_context(Reader(cluster)))
            self._opened = stack.enter_context(ExitStack())
            # One thread, since the gates and their tables are not made for more.
            self._checks = stack.enter_context(ThreadPoolExecutor(1, "fivegate check"))
            self._resources = stack.pop_all()
        self._toolbox: Toolbox | None = None
        self._opening = asyncio.Lock()
        self.stopping: asyncio.Future[None]

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    async def toolbox(self) -> Toolbox:
        """Opened when first needed, since nothing else here needs a database."""
        self.courier.require_kafka()
        async with self._opening:
            self._toolbox = self._toolbox or await asyncio.to_thread(self._open_toolbox)
        return self._toolbox

    async def check(self, submission: bytes) -> Outcome:
        self.courier.require_kafka()
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                return await asyncio.wrap_future(self._checks.submit(self._check, submission))
        except TimeoutError:
            raise Unavailable(f"the check did not end in {_CHECK_SECONDS} s") from None

    async def wait(self, request: Request, any_of: Collection[asyncio.Future[Any]], seconds: float) -> None:
        """Ends early if the client hangs up, or this replica is to stop. It cancels none of the futures."""
        if seconds <= 0 or any(each.done() for each in any_of):
            return
        hung_up = asyncio.ensure_future(_hang_up(request))
        try:
            ends = [*any_of, hung_up, self.stopping]
            await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            hung_up.cancel()

    def _open_toolbox(self) -> Toolbox:
        return self._opened.enter_context(Toolbox(self.root, producer=self.courier))

    def _check(self, submission: bytes) -> Outcome:
        """By what is published, as the gates judge, and not by this replica's files."""
        return Project(self.cluster.settings, self._registry.catalog(), self._tables).check(submission)

    @cached_property
    def _tables(self) -> Tables:
        return self._opened.enter_context(closing(files.open_tables(self.root, self.cluster.settings)))


def preferred_wait(request: Request) -> int:
    """As in RFC 7240, by which a preference that is not understood is ignored."""
    wait = _WAIT.search(",".join(request.headers.getlist("prefer")))
    return min(int(wait[1] or MAX_WAIT_SECONDS), MAX_WAIT_SECONDS) if wait else 0


async def while_connected(request: Request, work: Awaitable[_T]) -> _T:
    """Cancels the work if the client hangs up, so that it never counts as having been told the result."""
    task, hung_up = asyncio.ensure_future(work), asyncio.ensure_future(_hang_up(request))
    try:
        await asyncio.wait([task, hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise HTTPException(408, "the client has gone")
        return task.result()
    finally:
        task.cancel()
        hung_up.cancel()


async def _hang_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]
