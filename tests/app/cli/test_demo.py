import os
import pty
import re
import select
import signal
import subprocess
from contextlib import contextmanager

import httpx
import psutil
import pytest

from fivegate.cli.demo.example import example
from fivegate.store import files

from support.deployment import FIVEGATE
from support.waits import PATIENCE_SECONDS, eventually


@pytest.fixture
def folder(services, tmp_path, monkeypatch):
    """Where the demo makes its project and starts its broker."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


def test_the_demo_runs_from_nothing_and_leaves_nothing(folder):
    # It must keep away from a deployment that the environment names.
    environment = os.environ | {"FIVEGATE_DATABASE": f"sqlite:///{folder}/real.db"}
    done = subprocess.run(
        [FIVEGATE, "demo", "airline"],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    told = re.findall(r'"(?:code|receipt)": "(.*?)"|(Cancel the whole)', done.stdout)
    assert [*map("".join, told)] == ["cancel_after_flying", "Cancel the whole", "CHG-1", "CHG-1"]
    assert list(folder.iterdir()) == []
    assert not any(str(folder) in (each.info["cwd"] or "") for each in psutil.process_iter(["cwd"]))


def test_the_demo_keeps_away_from_a_deployments_state_and_credentials(tmp_path, monkeypatch):
    real = {"FIVEGATE_STATE": str(tmp_path), "FIVEGATE_KAFKA_CLIENT_SECURITY_PROTOCOL": "SASL_SSL"}
    monkeypatch.setattr(os, "environ", os.environ | real)
    with example("tickets") as project:
        assert files.state_folder(project.root).parent == project.root
        assert files.read_settings(project.root).kafka.client == {}


@contextmanager
def on_terminal(command):
    """Yields the process, a function that waits for a pattern on its screen, and one that types."""
    ours, its = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its)
    environment, screen = os.environ | {"TERM": "xterm"}, bytearray()

    def find(pattern):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 2**16))
        return re.search(pattern, screen.decode(errors="replace"))

    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as process:
        try:
            yield process, lambda it: eventually(lambda: find(it), it), lambda keys: os.write(ours, keys)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            os.close(ours)
            os.close(its)


def test_on_a_terminal_it_offers_the_console_where_an_approval_yields_a_work_order(folder):
    with on_terminal([FIVEGATE, "demo"]) as (demo, read_until, answer):
        shown = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", read_until(r"Open the console.*\[Y/n\]").string)
        reached = [int(count) for count in re.findall(r"\? +(\d+) ", shown)][-5:]
        assert len(reached) == 5
        assert reached == sorted(set(reached), reverse=True)
        assert re.search(r"WO-\d+ +reply lost", shown)
        assert "exactly one outcome" in " ".join(shown.split())
        answer(b"\n")
        link = read_until(r"(http://\S+/sign-in\?token=[\w-]{43})")[1]
        url = link.partition("/sign-in")[0]
        with httpx.Client(base_url=url, follow_redirects=True, trust_env=False) as web:
            web.get(link).raise_for_status()
            assert "claim_absent" in web.get("/review?kind=abstained").text
            row = next(row for row in web.get("/review").text.split("<tr>") if "a shutdown" in row)
            request, intent = re.search(r'href="(.*?)"><bdi>(.*?)<', row).groups()
            form = dict(re.findall(r'name="(csrf|shown)" value="(.*?)"', web.get(request).text))

            def approves(name):
                web.post("/act-as", data=form | {"name": name})
                return web.post(request, data=form | {"action": "approve", "reason": "agreed"}).is_success

            assert any(map(approves, ("super-1", "super-2", "super-3")))
            eventually(lambda: "WO-" in web.get("/trace", params={"id": intent}).text, "a work order")
            idle = 'journal</td><td class="n">1</td><td class="n">0<'
            eventually(lambda: idle in web.get("/").text, "the journal to commit all its topics")
        demo.send_signal(signal.SIGINT)
        assert demo.wait(PATIENCE_SECONDS) == 0
    assert list(folder.iterdir()) == []
