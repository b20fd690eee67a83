"""The marker `services` can be trusted: a small suite is run under the same plugin."""

import pytest

MARKED = """
import pytest

@pytest.fixture
def server(services): ...

@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    if request.param == "postgres":
        request.getfixturevalue("server")

def test_plain(): ...
def test_by_fixture(server): ...
def test_by_parameter(database): ...
"""

UNMARKED = """
import subprocess, sys
import pytest
from fivegate.streams.local import LocalBroker
from support.postgres import Postgres

@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker

def test_broker_in_a_fixture(own_broker): ...

def test_broker_in_a_command(tmp_path):
    command = [sys.executable, "-m", "fivegate.cli", "broker"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    pytest.fail(done.stderr)

def test_postgres():
    with Postgres(): ...

def test_asked_for_late(request):
    request.getfixturevalue("services")
"""


@pytest.fixture
def run(pytester, monkeypatch):
    # Without the guard that this test is under itself.
    monkeypatch.delenv("FIVEGATE_CACHE")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makeini("[pytest]\nmarkers = services")
    return lambda source, *options: pytester.inline_runsource(source, "-p", "support.services", *options)


@pytest.mark.parametrize(
    ("chosen", "names"),
    [
        ("services", ["test_by_fixture", "test_by_parameter[postgres]"]),
        ("not services", ["test_plain", "test_by_parameter[sqlite]"]),
    ],
)
def test_a_fixture_or_the_parameter_postgres_marks_a_test(run, chosen, names):
    passed, skipped, failed = run(MARKED, "-m", chosen).listoutcomes()
    assert ([each.head_line for each in passed], skipped, failed) == (names, [], [])


def test_an_unmarked_test_gets_no_service_and_is_told_why(run):
    failures = {each.head_line: each.longrepr.reprcrash.message for each in run(UNMARKED).getfailures()}
    assert "must name its service's fixture" in failures.pop("test_asked_for_late")
    assert failures.keys() == {"test_broker_in_a_fixture", "test_broker_in_a_command", "test_postgres"}
    assert all("must ask for the fixture `services`" in message for message in failures.values()), failures
