"""Each door with no set-up. The gateway starts a broker of its own, which a test can therefore freeze."""

import os
import re
import shlex
import signal
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
import yaml
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from fivegate.cli.main import app
from fivegate.streams.local import LocalBroker

from support.deployment import FIVEGATE, Deployment
from support.doors import client_of, give_up_soon, open_door, problem
from support.mcp_shop import McpShop
from support.projects import submission
from support.waits import eventually


def processes_in(folder):
    return [each for each in psutil.process_iter(["cmdline"]) if str(folder) in str(each.info["cmdline"])]


@pytest.fixture(scope="module")
def guard(services, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    shop, root = McpShop(folder), folder / "guard"
    made = CliRunner().invoke(app, ["init", str(root), "--from-mcp", shlex.join(shop.command)])
    assert made.exit_code == 0, made.exception
    line = ["mcp", "--project", str(root), "--tenant", "north", "--actor", "me"]
    caches = {name: it for name, it in os.environ.items() if name.startswith(("FIVEGATE_CACHE", "XDG"))}
    client = Client(StdioServerParameters(command=FIVEGATE, args=line, env=caches), cache=None)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        while_starting = portal.call(client.list_tools).tools
        portal.call(client.call_tool, "get_order", {"id": "A-1"})
        yield SimpleNamespace(
            root=root, shop=shop, said=made.stdout, client=client, run=portal.call, listed=while_starting
        )
        assert processes_in(folder)
    eventually(lambda: not processes_in(folder), "the broker, the workers and the server to end")


def test_the_draft_guards_what_may_write_and_passes_what_claims_to_read(guard):
    assert re.findall(r"(\w+) +guarded", guard.said) == ["refund", "send_report"]
    settings = yaml.safe_load((guard.root / "fivegate.yaml").read_text())
    assert settings["mcp"] == {"pass": {"server": ["get_order", "find_refunds", "wipe"]}}
    assert CliRunner().invoke(app, ["contract", "test", "--project", str(guard.root)]).exit_code == 0


def test_one_line_is_the_whole_set_up(guard):
    results = [guard.run(guard.client.call_tool, "refund", {"order": "A-1", "note": "n"}) for _ in range(2)]
    assert [each.structured_content for each in results] == guard.shop.effects() * 2, results[0]
    assert (len(guard.listed), guard.run(guard.client.list_tools).tools) == (5, guard.listed)


def test_with_no_settings_the_api_takes_one_token_on_loopback_and_says_when_kafka_is_down(guard, tmp_path):
    with (
        LocalBroker(guard.root / ".fivegate/broker") as broker,
        closing(Deployment(tmp_path / "project", broker.address, guard.root, own_broker=True)) as deployment,
    ):
        deployment.configure(kafka={"prefix": "fivegate."}, api={"port": 0})
        door = open_door(deployment, give_up_soon)
        assert door.url.startswith("http://127.0.0.1:")
        path = deployment.root / ".fivegate/api-token"
        assert path.stat().st_mode & 0o077 == 0
        with client_of(door, path.read_text(), wait=0) as client:

            def send():
                return client.post("/v1/submissions", json=submission({}, tenant="any"))

            eventually(lambda: send().is_success)
            os.kill(broker.pid, signal.SIGSTOP)
            try:
                refused = send()
            finally:
                os.kill(broker.pid, signal.SIGCONT)
            assert (problem(refused)[0], refused.headers["Retry-After"]) == (503, "2")
            eventually(lambda: send().is_success)
        assert "Traceback" not in deployment.log, deployment.log
