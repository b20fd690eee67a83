"""Fixtures import their own support: pytest starts no other process until it has loaded this file."""

import os
import uuid
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import settings

from fivegate.runtime.garbage import collect_rarely
from fivegate.streams.local import LocalBroker

# Hundreds of processes would each compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers(config):
    """More than two cores could keep busy: most tests on a broker spend most of their time waiting."""
    return 3 if config.option.markexpr == "not services" else 5


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no process is left to finish alone: those with services and few tests."""
    slow = {item.path for item in items if "services" in item.fixturenames}
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (item.path not in slow, counts[item.path], item.path))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Or the cycle collector would scan every library and every test, again and again."""
    collect_rarely()
    try:
        return (yield)
    finally:
        collect_rarely()


@pytest.fixture(scope="session")
def kafka(services, tmp_path_factory, worker_id):
    """One broker for all of pytest's processes, whose own folders lie side by side."""
    own = tmp_path_factory.getbasetemp()
    with LocalBroker((own if worker_id == "master" else own.parent) / "shared-kafka") as broker:
        yield broker


@pytest.fixture
def deployment(kafka, tmp_path):
    """The maintenance example under a prefix of its own, not yet running."""
    from support.deployment import Deployment

    with closing(Deployment(tmp_path / "project", kafka.address)) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def postgres_server(services):
    from support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """An empty schema, which is far quicker to make than a database."""
    postgres_server.start()
    name = f"test_{uuid.uuid4().hex}"
    postgres_server.execute(f"CREATE SCHEMA {name}")
    return f"{postgres_server.url}?options=-csearch_path%3D{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def books(database_url):
    from support.ledger import Books, premigrated

    with closing(Books(premigrated(database_url))) as books:
        yield books
        books.assert_balanced()
