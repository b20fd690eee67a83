from contextlib import ExitStack, closing

import pytest

from fivegate.reconcile.adapters.installed import open_adapter

from support.systems import WebServer, surroundings


@pytest.fixture
def server():
    with WebServer() as server:
        yield server


@pytest.fixture
def adapter(server):
    """Opens an `http` adapter on the server."""
    with ExitStack() as stack:

        def opened(path="/orders", seconds=5, **options):
            options = {"url": server.url + path, **options}
            return stack.enter_context(closing(open_adapter("http", options, surroundings(seconds=seconds))))

        yield opened
