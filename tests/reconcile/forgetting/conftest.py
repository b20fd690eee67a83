import shutil
from contextlib import closing

import pytest

from fivegate.schemas.settings.console import ConsoleSettings

from support.desk import Desk
from support.forgetting import configure, in_files, in_tables
from support.maintenance import EXAMPLE


@pytest.fixture
def desk(books, database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("FIVEGATE_DATABASE", database_url)
    configure(books, database=database_url, console=ConsoleSettings(database=database_url))
    with closing(Desk(shutil.copytree(EXAMPLE, tmp_path / "project"), books)) as desk:
        yield desk


@pytest.fixture
def places(database_url, tmp_path):
    """Where a marker is."""
    return lambda marker: (
        in_tables(marker, database_url) | in_files(marker, tmp_path, "ledger.db*", "*.answers")
    )
