from contextlib import closing

import pytest
from hypothesis import settings

from fivegate.streams.local import LocalBroker

from support.deployment import Deployment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def deployment(kafka, tmp_path):
    """The maintenance example under a prefix of its own, not yet running."""
    with closing(Deployment(tmp_path / "project", kafka.address)) as deployment:
        yield deployment
