"""Which tests are marked `services`, and what keeps every other test from starting one."""

import os

import pytest

# Every broker, in whatever process, needs its jars first. No folder can be made here.
_NO_JARS = f"{os.devnull}/this test must ask for the fixture `services`"


@pytest.fixture(scope="session")
def services():
    """Any fixture that starts a broker, a server or a browser asks for this, and so marks its tests."""


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    # A fixture that chooses its database by a parameter asks for the server too late to be seen here.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if "services" in item.fixturenames or "postgres" in (it for it in parameters if isinstance(it, str)):
        item.add_marker("services")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("services"):
            patch.setenv("FIVEGATE_CACHE", _NO_JARS)
        return (yield)


def require_mark(what):
    if os.environ.get("FIVEGATE_CACHE") == _NO_JARS:
        pytest.fail(f"a test that starts {what} must ask for the fixture `services`")


@pytest.fixture(autouse=True)
def _no_service_by_getfixturevalue(request):
    """The service may be running already, so that nothing else would notice."""
    yield
    if "services" in request.fixturenames and not request.node.get_closest_marker("services"):
        pytest.fail("a test must name its service's fixture, or have the parameter `postgres`")
