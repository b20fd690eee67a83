"""The SDK's client, the gateway, Kafka, and a server that acts and then fails."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, closing

import httpx
import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from support.deployment import Deployment
from support.doors import client_of, open_door, problem
from support.mcp_shop import ORDERS, McpShop
from support.projects import STRING, closed, write_project
from support.waits import PATIENCE_SECONDS, eventually

MODES = ["auto", "legacy"]
CLIENTS = {
    "app": {"token": "app", "tenants": ["north"], "actor": "customer-1", "confirms": True},
    "other": {"token": "other", "tenants": ["north"], "actor": "customer-2", "confirms": True},
    "agent": {"token": "agent", "tenants": ["north"]},
    "south": {"token": "south", "tenants": ["south"], "confirms": True},
}
POLICY = {
    "revision": 1,
    "confirm": {"agreed": {"when": "command.amount == 50", "message": "Refund {command.order}?"}},
    "review": {"large": {"when": "command.amount > 100"}},
    "allow": {"anyone": {"when": "true"}},
    "approval": {"when": "reviewer == 'lead'"},
}
SCHEMATHESIS = """
parameters = {"body.tenant" = "south", Prefer = "wait=5"}
# A submission that misfits is not refused: the gates judge it, with a 200.
checks.negative_data_rejection.enabled = false

[[operations]]
include-path = "/v1/tool-calls"
# A schema cannot rule out a NUL or an unsafe integer, anywhere in a context.
checks.positive_data_acceptance.expected-statuses = [200, 400, 403]
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with McpShop(tmp_path_factory.mktemp("shop")).serving() as shop:
        yield shop


@pytest.fixture(scope="module")
def running(kafka, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    settings = {
        "systems": {"shop": {"adapter": "mcp", "url": shop.url, "timeout": "60s"}},
        "tables": {"orders": ORDERS},
        "mcp": {"pass": {"shop": ["get_order"]}},
        "api": {"port": 0, "clients": CLIENTS},
    }
    example = write_project(
        folder / "example",
        closed(order=STRING, note=STRING, amount={"type": "integer"})
        | {"required": ["order", "note", "amount"]},
        files={"fivegate.yaml": settings, "policies/shop.yaml": POLICY},
        structure={"tools": ["refund"]},
        lookups={"order": {"table": "orders", "key": "payload.order", "missing": "unknown_order"}},
        rules={"order_cancelled": {"require": "order.status != 'cancelled'", "message": "it was cancelled"}},
        policy="shop",
        effect={"system": "shop"},
    )
    with closing(Deployment(folder / "project", kafka.address, example)) as deployment:
        deployment.structure, *_ = deployment.start()
        deployment.shop, deployment.door = shop, open_door(deployment)
        # This replica takes a call for a repeat only briefly.
        deployment.configure(mcp={"repeat_window": "1s"})
        deployment.forgetful = open_door(deployment)
        yield deployment
        assert "ERROR" not in deployment.log, deployment.log
        assert "on fire" not in deployment.log


@asynccontextmanager
async def connected(door, token="app", **options):
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE_SECONDS, trust_env=False) as http,
        Client(streamable_http_client(f"{door.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def called(door, arguments, conversation=None, tool="refund", **options):
    async def call():
        async with connected(door, **options) as client:
            return await client.call_tool(tool, arguments, meta={"dev.fivegate/conversation": conversation})

    return asyncio.run(call())


def refund(note, amount=1, order="A-1"):
    return {"order": order, "note": note, "amount": amount}


def text(result):
    return "\n".join(each.text for each in result.content)


def answering(action, asked):
    async def answer(_, question):
        asked.append(question.message)
        return types.ElicitResult(action=action, content={} if action == "accept" else None)

    return answer


@pytest.mark.parametrize("mode", MODES)
def test_it_offers_guarded_and_passed_tools_and_no_others(running, mode):
    async def use():
        async with connected(running.door, mode=mode) as client:
            tools = {each.name: each for each in (await client.list_tools()).tools}
            assert tools.keys() == {"refund", "get_order"}
            assert tools["refund"].input_schema["required"] == ["order", "note", "amount"]
            assert (await client.call_tool("get_order", {"id": "A-1"})).structured_content[
                "status"
            ] == "delivered"
            assert (await client.call_tool("wipe", {})).is_error

    asyncio.run(use())
    assert running.shop.effects(note="wiped") == []


def test_a_call_has_one_effect_and_any_replica_gives_its_repeat_the_servers_result(running):
    first = called(running.door, refund("once"), "chat-1")
    again = called(running.forgetful, refund("once"), "chat-1", mode="legacy")
    assert [first.structured_content] == [again.structured_content] == running.shop.effects(note="once")
    assert json.loads(text(first)) == first.structured_content
    assert (again.is_error, "nothing new was done" in text(again)) == (False, True)
    called(running.door, refund("once"), "chat-2")
    assert len(running.shop.effects(note="once")) == 2


def test_with_no_conversation_a_call_is_a_repeat_until_the_window_has_passed(running):
    called(running.door, refund("window"))
    time.sleep(1.1)
    assert "nothing new" in text(called(running.door, refund("window")))
    assert "nothing new" not in text(called(running.forgetful, refund("window")))
    assert len(running.shop.effects(note="window")) == 2


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (refund("bad", "2"), "schema_violation"),
        (refund("bad") | {"approved": True}, "schema_violation"),
        (refund("bad", order="A-2"), "order_cancelled"),
        (refund("bad", order="A-9"), "unknown_order"),
    ],
)
def test_a_rejection_is_an_error_that_names_its_reason(running, arguments, code):
    result = called(running.door, arguments)
    assert (result.is_error, code in text(result), running.shop.effects(note="bad")) == (True, True, [])


def test_a_server_that_acts_and_then_fails_is_never_called_again(running):
    told = [called(running.door, refund("crash"), token="other")]
    time.sleep(1.1)
    told += [called(running.forgetful, refund(note), token="other") for note in ("crash", "crash, reworded")]
    assert all(each.is_error and "may have been done" in text(each) for each in told)
    assert "on fire" in text(told[0])
    assert [each["note"] for each in running.shop.effects() if "crash" in each["note"]] == ["crash"]


@pytest.mark.parametrize("mode", MODES)
def test_a_confirmation_is_an_elicitation(running, mode):
    asked, arguments = [], refund(f"asked {mode}", 50)
    call = lambda **options: called(running.door, arguments, mode, mode=mode, **options)  # noqa: E731
    refusals = [call(), call(token="agent", elicitation_callback=answering("accept", asked))]
    refusals += [call(elicitation_callback=answering(action, asked)) for action in ("cancel", "decline")]
    assert [each.is_error for each in refusals] == [True] * 4
    assert running.shop.effects(note=arguments["note"]) == []
    done = call(elicitation_callback=answering("accept", asked))
    assert [done.structured_content] == running.shop.effects(note=arguments["note"])
    assert asked == ["Refund A-1?"] * 3


def test_an_answer_counts_once_and_only_for_the_call_that_asked(running):
    async def use():
        async with connected(running.door, elicitation_callback=answering("accept", [])) as client:

            def call(note, **answer):
                return client.session.call_tool(
                    "refund", refund(note, 50), allow_input_required=True, **answer
                )

            question = await call("replayed")
            yes = {
                "input_responses": dict.fromkeys(question.input_requests, types.ElicitResult(action="accept"))
            }
            assert isinstance(await call("replayed", **yes), types.InputRequiredResult)
            yes["request_state"] = question.request_state
            assert isinstance(await call("swapped", **yes), types.InputRequiredResult)
            assert running.shop.effects(note="replayed") == []
            assert [(await call("replayed", **yes)).is_error for _ in range(2)] == [False, False]

    asyncio.run(use())
    assert [len(running.shop.effects(note=each)) for each in ("replayed", "swapped")] == [1, 0]


def test_a_call_that_waits_for_a_reviewer_says_so_and_its_retry_gets_the_result(running):
    waiting = called(running.door, refund("reviewed", 500))
    assert (waiting.is_error, "waits for a reviewer" in text(waiting)) == (True, True)
    listed = eventually(lambda: running.command("review", "list", "--json").stdout)
    running.command("review", "approve", json.loads(listed)["id"], "--as", "lead", "--reason", "agreed")
    eventually(lambda: any(it["outcome"] == "accepted" and "reviewed" in str(it) for it in running.poll()))
    # However late it comes.
    time.sleep(1.1)
    result = called(running.forgetful, refund("reviewed", 500))
    assert [result.structured_content] == running.shop.effects(note="reviewed")


def test_a_client_that_hangs_up_cannot_reword_into_a_second_effect(running):
    body = {"tenant": "north", "actor": "customer-1", "conversation": "impatient", "tool": "refund"}
    with client_of(running.door, "agent") as agent:
        os.kill(running.structure.pid, signal.SIGSTOP)
        try:
            with pytest.raises(httpx.ReadTimeout):
                agent.post("/v1/tool-calls", json=body | {"arguments": refund("cut off")}, timeout=1)
        finally:
            os.kill(running.structure.pid, signal.SIGCONT)
        eventually(lambda: running.shop.effects(note="cut off"))
        reworded = agent.post("/v1/tool-calls", json=body | {"arguments": refund("reworded")}).json()
    assert (reworded["status"], running.shop.effects(note="reworded")) == ("not_sent", [])


def test_over_http_only_the_person_or_a_client_that_may_can_confirm(running):
    body = {"tenant": "north", "actor": "customer-1", "conversation": "c", "tool": "refund", "call_id": "1"}
    with client_of(running.door, "agent") as agent:
        twice = json.dumps(body)[:-1] + ', "arguments": {"amount": 1, "amount": 2}}'
        assert agent.post("/v1/tool-calls", content=twice).json()["reasons"][0]["code"] == "duplicate_key"
        assert agent.post("/v1/tool-calls", json=body | {"arguments": "\0"}).json()["status"] == "rejected"
        assert problem(agent.post("/v1/tool-calls", content=twice[:-1] + ', "tool": "wipe"}'))[0] == 400
        history = [{"role": "tool", "content": {"id": 2**63, "file": "\0"}}]
        body |= {"arguments": refund("by http", 50), "call_id": "2", "messages": history}
        assert problem(agent.post("/v1/tool-calls", json=body | {"tenant": "south"}))[0] == 403
        asked = agent.post("/v1/tool-calls", json=body).json()
    assert (asked["status"], asked["confirmation"]["message"]) == ("confirm", "Refund A-1?")

    def answer(token, approved=True):
        with client_of(running.forgetful, token) as client:
            return client.post(
                f"/v1/confirmations/{asked['confirmation']['id']}", json={"approved": approved}
            )

    assert [problem(answer(token))[0] for token in ("agent", "other", "south")] == [403, 404, 404]
    assert problem(answer("app", "yes"))[0] == 400
    assert [answer("app").json()["status"] for _ in range(2)] == ["done", "repeat"]
    assert problem(answer("app", approved=False))[0] == 409
    assert len(running.shop.effects(note="by http")) == 1


def test_the_route_needs_a_token_and_keeps_a_session_to_its_holder(running):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    with client_of(running.door, "app") as client:
        assert problem(client.post("/mcp", json=message, headers={"Authorization": ""}))[0] == 401
        assert problem(client.post("/mcp?tenant=south", json=message))[0] == 403
        assert problem(client.post("/mcp", json=message, headers={"Origin": "https://example.com"}))[0] == 403
        session = {"Mcp-Session-Id": client.post("/mcp", json=message).headers["Mcp-Session-Id"]}
        assert client.delete("/mcp", headers=session | {"Authorization": "Bearer other"}).status_code == 404
        assert client.delete("/mcp", headers=session).status_code == 200


def test_schemathesis_finds_no_fault(running, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{running.door.url}/openapi.json"]
    command += ["--header", "Authorization: Bearer south", "--seed", "1", "--max-examples", "4"]
    command += ["--phases", "fuzzing"]
    before = len(running.records("raw"))
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(running.records("raw")) > before
