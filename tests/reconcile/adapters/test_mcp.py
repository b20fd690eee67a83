"""Against a server on the official SDK. It is slow to start, so most tests share one, over HTTP."""

import json
import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from fivegate import SetupError, Unavailable
from fivegate.doctor import doors
from fivegate.reconcile.adapters import Call, Done, NotSent, Refused, Unknown, conformance
from fivegate.reconcile.adapters.conformance import CHECKS, Rig
from fivegate.reconcile.adapters.mcp.adapter import McpAdapter
from fivegate.reconcile.systems import Connected
from fivegate.schemas.mistakes import Mistake, validated
from fivegate.schemas.records.rows import BrokenRow, RowKey
from fivegate.schemas.settings.project import Settings
from fivegate.store import files

from support.mcp_shop import ASK, ORDERS, McpShop
from support.projects import STRING, closed, write_project
from support.waits import eventually

PATIENT = timedelta(seconds=60)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with McpShop(tmp_path_factory.mktemp("shop")).serving() as shop:
        yield shop


def rig_of(shop, **options):
    options = {"tool": "refund", "refused": "No negative", **options}

    @contextmanager
    def down():
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            options["url"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"
            yield
        options["url"] = shop.url

    rig = Rig(
        adapter=McpAdapter,
        options=options,
        command=lambda text: {"order": "A-1", "note": text},
        effects=lambda key: [each["note"] for each in shop.effects(key=key)],
        refused_command={"order": "A-1", "note": "", "amount": -1},
        down=down,
        hanging=partial(shop.failing, "hang"),
        losing_replies=partial(shop.failing, "die") if "command" in options else None,
    )
    return replace(rig, surroundings=replace(rig.surroundings, timeout=PATIENT))


def sent(shop, tool, command, **options):
    settings = validated(
        Settings, {"systems": {"shop": {"adapter": "mcp", "url": shop.url, "timeout": "60s", **options}}}
    )
    with closing(Connected("shop", Path(), settings, "")) as connected:
        return connected.send(Call("key", "attempt", "refund@1.0.0", "north", "t-1", command, tool=tool))


@pytest.mark.parametrize("ask", [None, ASK], ids=["alone", "asked"])
@pytest.mark.parametrize("check", [each for each in CHECKS if each is not conformance.admits_a_lost_reply])
def test_it_conforms(shop, check, ask):
    check(rig_of(shop, url=shop.url, ask=ask))


def test_a_process_that_dies_after_its_effect_is_doubted_and_started_again(shop):
    conformance.admits_a_lost_reply(rig_of(shop, command=shop.command))


def test_a_program_that_does_not_start_has_had_no_effect(shop):
    for command in (["no-such-program"], ["false"]):
        with (rig := rig_of(shop, command=command)).open() as adapter:
            assert adapter.send(rig.call()) == NotSent("unreachable")


def test_a_reply_that_cannot_be_resumed_leaves_the_call_in_doubt():
    class Dying(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            results = {
                "initialize": {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "dying", "version": "1"},
                },
                "tools/list": {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]},
            }
            reply = {"error": {"code": -32601, "message": "no"}}
            reply = {"result": results[asked["method"]]} if asked["method"] in results else reply
            is_call = asked["method"] == "tools/call"
            self.send_response(200 if "id" in asked else 202)
            self.send_header("Content-Type", "text/event-stream" if is_call else "application/json")
            self.end_headers()
            if is_call:
                calls.append(asked)
                server.shutdown()
                server.socket.close()
                self.wfile.write(b"id: 1\nretry: 10\ndata: \n\n")
            elif "id" in asked:
                self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}).encode())

    calls, server = [], ThreadingHTTPServer(("127.0.0.1", 0), Dying)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    answer = sent(SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/mcp"), "refund", {})
    assert (len(calls), answer) == (1, Unknown("reply_lost"))


def test_a_call_that_runs_out_of_time_may_have_happened(shop):
    rig = rig_of(shop, url=shop.url)
    with rig.open(timedelta(seconds=1)) as adapter:
        eventually(lambda: isinstance(adapter.send(rig.call()), Done))
        with shop.failing("hang"):
            assert adapter.send(rig.call()) == Unknown("timeout")


def test_an_error_is_no_refusal_and_a_lookup_finds_its_effect(shop):
    rig = rig_of(shop, url=shop.url, ask=ASK)
    with rig.open() as adapter:
        assert adapter.send(call := rig.call("crash")) == Unknown("server_error")
        assert [each.fields["note"] for each in adapter.ask(call)] == ["crash"]
    assert "on fire" in sent(shop, "refund", call.command).receipt.details["error"]
    # The server drops an argument that it does not know, and lists everyone's.
    careless = ASK | {"arguments": {"ref": "{action_key}"}}
    for question, expected in (
        (careless, []),
        (careless | {"conclusive_after": "1m"}, Unknown("incomplete")),
    ):
        with rig_of(shop, url=shop.url, ask=question).open() as adapter:
            assert adapter.ask(rig.call()) == expected


def test_what_the_tool_cannot_take_is_never_sent(shop):
    before = shop.effects()
    misfit = sent(shop, "refund", {"order": "A-1", "note": "n", "amount": "2"})
    assert (type(misfit), "/amount" in misfit.message) == (Refused, True)
    assert sent(shop, "no_such_tool", {}) == NotSent("misconfigured")
    assert sent(shop, None, {}).cause == "invalid_command"
    assert shop.effects() == before


def test_a_result_with_no_id_is_done_however_long_it_is(shop):
    whole, cut = (sent(shop, "send_report", {"length": each}).receipt for each in (50_000, 200_000))
    assert whole.id == "attempt"
    assert whole.details["result"] == {"content": [{"type": "text", "text": "é" * 50_000}], "isError": False}
    assert cut.details["result"]["content"][0]["text"].endswith(
        "é\n[The rest of this result could not be kept.]"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either 'command' or 'url'"),
        ({"command": ["x"], "token": "t"}, "only with 'url'"),
        ({"command": ["x"], "refused": ".*"}, "every error"),
        ({"command": ["x"], "ask": {"tool": "t"}}, "which command it asks about"),
        ({"command": ["x"], "ask": {"tool": "t", "key": "/k", "conclusive_after": "1m"}}, "cut short"),
    ],
)
def test_options_that_could_give_a_false_answer_do_not_load(options, message):
    with pytest.raises(Mistake, match=message):
        McpAdapter(options, rig_of(McpShop(Path())).surroundings)


def project_of(shop, root, schema=None, settings=None, **terms):
    settings = {
        "systems": {"shop": {"adapter": "mcp", "url": shop.url, "timeout": "60s"}},
        **(settings or {}),
    }
    write_project(root, schema, files={"fivegate.yaml": settings}, **terms)
    return files.read_settings(root)


def test_a_tool_serves_as_a_table_within_the_tenant(shop, tmp_path):
    tables = {"orders": ORDERS, "odd": ORDERS | {"tenant_column": "org"}}
    keys = [RowKey("orders", *each) for each in [("north", (it,)) for it in ("A-1", "a-1", "A-9")]]
    keys += [RowKey("orders", "south", ("A-1",)), RowKey("odd", "north", ("A-1",))]
    with closing(
        files.open_tables(tmp_path, project_of(shop, tmp_path, settings={"tables": tables}))
    ) as opened:
        rows = opened.fetch(keys)
        assert isinstance(rows.pop(keys[-1]), BrokenRow)
        assert rows == {keys[0]: {"id": "A-1", "status": "delivered"}}
        with shop.failing("database"), pytest.raises(Unavailable, match="get_order gave an error"):
            opened.fetch(keys)
    with pytest.raises(SetupError, match="no system with 'adapter: mcp'"):
        project_of(shop, tmp_path, settings={"tables": tables, "systems": {}})


REFUND = closed(order=STRING, note=STRING) | {"required": ["order", "note"]}


@pytest.mark.parametrize(
    ("schema", "terms", "found"),
    [
        (REFUND, {}, None),
        (REFUND, {"command": {"order": "payload.order", "note": "'n'", "amount": "2"}}, None),
        (closed(order=STRING), {}, "it needs note"),
        (REFUND | {"required": ["order"]}, {}, "note"),
        (closed(order=STRING, note=STRING, card=STRING), {}, "it has no card"),
        (REFUND | closed(order={"type": "integer"}, note=STRING), {}, "order"),
        (REFUND, {"command": {"order": "1", "note": "'n'"}}, "order must be string"),
        (REFUND, {"tools": ["repay"]}, "no tool repay"),
    ],
)
def test_the_doctor_says_if_a_tool_no_longer_fits_its_contract(shop, tmp_path, schema, terms, found):
    effect = {"system": "shop", "command": terms.get("command")}
    settings = project_of(
        shop, tmp_path, schema, structure={"tools": terms.get("tools", ["refund"])}, effect=effect
    )
    (finding,) = doors.mcp_tools(tmp_path, settings, files.read_definitions(tmp_path, settings), "shop")
    assert (finding.status, (found or "") in finding.detail) == ("failed" if found else "ok", True), finding
