import asyncio

import httpx
import pytest
from fastapi import Request, Response
from hypothesis import given
from hypothesis import strategies as st

from fivegate import SetupError
from fivegate.api import guard
from fivegate.api.callers import Callers
from fivegate.api.ticket import Ticket
from fivegate.schemas.settings.api import ClientSettings
from fivegate.schemas.settings.project import Settings
from fivegate.streams.kafka.cluster import Cluster

from support.doors import problem

TICKET = Ticket("north", "پمپ".encode(), 3, 2**40, bytes(8), 1, ((1, 7),) * 11)


def guarded(work):
    async def app(scope, receive, send):
        await work(await Request(scope, receive).body())
        await Response()(scope, receive, send)

    callers = Callers({"a": ClientSettings(token="t", tenants="all")}, None, None)
    transport = httpx.ASGITransport(guard.Guard(app, Cluster("", Settings()), callers, ()))
    return httpx.AsyncClient(
        transport=transport, base_url="http://api", headers={"Authorization": "Bearer t"}
    )


def test_open_bodies_share_one_allowance_and_give_it_back(monkeypatch):
    monkeypatch.setattr(guard, "_ALL_BODIES_BYTES", 100)

    async def use():
        arrived, release = asyncio.Event(), asyncio.Event()

        async def work(_):
            arrived.set()
            await release.wait()

        client = guarded(work)
        first = asyncio.create_task(client.post("/", content=bytes(60)))
        await arrived.wait()
        assert problem(await client.post("/", content=bytes(60)))[0] == 503
        release.set()
        assert [(await it).status_code for it in (first, client.post("/", content=bytes(100)))] == [200, 200]

    asyncio.run(use())


def test_a_body_that_never_ends_or_is_compressed_is_refused(monkeypatch):
    monkeypatch.setattr(guard, "_BODY_SECONDS", 0.05)

    async def trickle():
        while True:
            yield b" "
            await asyncio.sleep(0.01)

    assert problem(asyncio.run(guarded(None).post("/", content=trickle())))[0] == 408
    assert problem(asyncio.run(guarded(None).post("/", headers={"Content-Encoding": "gzip"})))[0] == 415


@pytest.mark.parametrize(("error", "status"), [(ValueError("SECRET"), 500), (SetupError("a path"), 503)])
def test_a_fault_of_ours_tells_the_client_nothing_and_the_log_no_payload(caplog, error, status):
    async def work(_):
        raise error

    found, detail = problem(asyncio.run(guarded(work).post("/")))
    assert (found, str(error) in detail, "SECRET" in caplog.text) == (status, False, False)


@given(st.integers(0, len(str(TICKET)) - 1), st.text("Aa0_-=/ é", max_size=2))
def test_a_location_that_was_changed_is_nobodys(place, text):
    changed = str(TICKET)[:place] + text + str(TICKET)[place + 1 :]
    assert Ticket.read(changed) == (TICKET if changed == str(TICKET) else None)
