import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing

import pytest

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.reference import Tables


def table(**source):
    return TableSettings(key="id", columns={"id": "integer"}, **source)


def test_one_fetch_serves_files_and_several_databases(tmp_path):
    (tmp_path / "a.csv").write_text("tenant,id\nnorth,1\n")
    for name, number in {"default.db": 2, "my #1.db": 3}.items():
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.execute(f"CREATE TABLE t AS SELECT 'south' AS tenant, {number} AS id")
    declared = {
        "a": table(csv="a.csv"),
        "b": table(query="SELECT * FROM t"),
        "c": table(query="SELECT * FROM t", database="sqlite:///my #1.db"),
    }
    keys = [RowKey(name, tenant, (n,)) for name in "abc" for tenant in ("north", "south") for n in (1, 2, 3)]
    with closing(Tables(declared, tmp_path, "sqlite:///default.db")) as tables:
        assert tables.fetch(keys) == {
            RowKey("a", "north", (1,)): {"id": 1},
            RowKey("b", "south", (2,)): {"id": 2},
            RowKey("c", "south", (3,)): {"id": 3},
        }


def test_a_missing_file_stops_the_start(tmp_path):
    with pytest.raises(SetupError, match=r"table 'a': .*a\.csv: No such file"):
        Tables({"a": table(csv="a.csv")}, tmp_path, "")


def test_an_undeclared_table_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(SetupError, match="table 'a' is not declared"):
        Tables({}, tmp_path, "").fetch([RowKey("a", "north", (1,))])


@pytest.mark.parametrize(
    "url",
    [
        "",
        "hunter2",
        "sqlite://",
        "sqlite://file.db",
        "sqlite:///:memory:",
        "oracle://me:hunter2@db.invalid/a",
        "postgresql://me:hunter2/a",
        "postgresql://me:x@hunter2@db.invalid/a",
        "postgresql://me:hunter2@db.invalid/a?misspelt=1",
    ],
)
def test_a_bad_url_stops_the_start_and_is_not_quoted(tmp_path, url):
    with pytest.raises(SetupError, match="table 'a': its database URL") as raised:
        Tables({"a": table(query="SELECT 1", database=url)}, tmp_path, "sqlite:///default.db")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_files_alone_do_not_import_sqlalchemy(tmp_path):
    (tmp_path / "a.csv").write_text("tenant,id\n")
    program = """
import pathlib, sys
from fivegate.store.tables.reference import Tables, TableSettings
Tables({"a": TableSettings(csv="a.csv", key="id", columns={"id": "string"})}, pathlib.Path(), "").close()
print("sqlalchemy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "False\n"
