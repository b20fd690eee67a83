import socket
import subprocess
from contextlib import closing

import pytest

from support.cmms import FaultyCmms
from support.console import both_examples, chromium, first_link
from support.deployment import FIVEGATE


@pytest.fixture(scope="module")
def browser(services):
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def cmms():
    server = FaultyCmms()
    yield server
    server.go_down()


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory, cmms):
    """`fivegate run` with no roles, where something else has the console's port."""
    root = tmp_path_factory.mktemp("console") / "project"
    with (
        closing(both_examples(root, kafka.address, cmms)) as deployment,
        socket.create_server(("127.0.0.1", 0)) as taken,
    ):
        deployment.configure(console={"port": taken.getsockname()[1]})
        deployment.first_link = first_link(deployment.spawn(FIVEGATE, "run", stdout=subprocess.PIPE))
        deployment.url = deployment.first_link.partition("/sign-in")[0]
        yield deployment
        assert "Internal error" not in deployment.log, deployment.log
        assert "token=" not in deployment.log


@pytest.fixture(scope="module")
def page(browser, running):
    """Signed in by the link. The tests fail on whatever it blocks, misses, or fetches from elsewhere."""
    page, complaints = browser.new_page(), []
    page.on("console", lambda said: "Content Security Policy" in said.text and complaints.append(said.text))
    page.on("request", lambda asked: asked.url.startswith(running.url) or complaints.append(asked.url))
    page.on("response", lambda it: "/static/" in it.url and not it.ok and complaints.append(it.url))
    page.goto(running.first_link)
    yield page
    assert complaints == []
