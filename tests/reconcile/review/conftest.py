import shutil
from contextlib import closing

import pytest

from support.desk import Desk
from support.maintenance import EXAMPLE


@pytest.fixture
def desk(books, database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("FIVEGATE_DATABASE", database_url)
    with closing(Desk(shutil.copytree(EXAMPLE, tmp_path / "project"), books)) as desk:
        yield desk
