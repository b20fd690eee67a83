from contextlib import ExitStack, closing

import pytest
import yaml

from support.cmms import FaultyCmms
from support.deployment import Deployment


@pytest.fixture
def cmms():
    server = FaultyCmms()
    yield server
    server.go_down()


@pytest.fixture
def deploy(kafka, tmp_path, cmms):
    """The maintenance example with its CMMS, on a given database, and not yet running."""

    def deploy(database_url, **system):
        deployment = stack.enter_context(
            closing(Deployment(tmp_path / "project", kafka.address, effects=True))
        )
        deployment.environment |= {"CMMS_URL": cmms.url, "FIVEGATE_DATABASE": database_url}
        settings = yaml.safe_load((deployment.root / "fivegate.yaml").read_text())["systems"]["cmms"]
        deployment.configure(systems={"cmms": settings | system})
        return deployment

    with ExitStack() as stack:
        yield deploy
