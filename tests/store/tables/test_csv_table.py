import csv
import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables import csv_table
from fivegate.store.tables.reference import Tables

HEADER = "tenant,id,max_load\n"
CLEAN = HEADER + "north,P-1,10\nsouth,P-1,20\n"
NORTH, SOUTH = RowKey("assets", "north", ("P-1",)), RowKey("assets", "south", ("P-1",))
ROWS = {NORTH: {"id": "P-1", "max_load": 10}, SOUTH: {"id": "P-1", "max_load": 20}}


def load(folder, content, max_load="integer", **overrides):
    (folder / "assets.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    declared = {"csv": "assets.csv", "key": "id", "columns": {"id": "string", "max_load": max_load}}
    return Tables({"assets": TableSettings(**declared | overrides)}, folder, "")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",\n", "\n\n  \n,,\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "sep=:\n" + CLEAN.replace(",", ":"),
        '"Assets; 12" and up\nExported,today\n\n' + CLEAN,
        CLEAN.replace(HEADER, " Tenant ,ID,Max Load\n"),
        CLEAN.replace("P-1", ' "P-1" '),
        CLEAN + "north,P-1,10\n",
        'max_load,"a\nnote",id,tenant\n10,"x,\n""y"" ",P-1,north\n20,,P-1,south\n',
    ],
)
def test_a_file_as_users_save_it_gives_the_same_rows(tmp_path, content):
    assert load(tmp_path, content).fetch(ROWS) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: is empty"),
        ("Assets\ntenant,id\n", "line 2: the header has no column 'max_load'"),
        ("id,max_load\n", "line 1: the header has no column 'tenant'"),
        ("tenant,id,ID,max_load\n", "line 1: the header has column 'id' more than once"),
        (CLEAN + 'north,P-2,"1,000"\n', "line 4: column 'max_load' must be an integer"),
        (CLEAN + "north,P-2,1,000\n", "line 4: has 4 cells where the header has 3"),
        (CLEAN + "north,P-2\n", "line 4: has only 2 of the header's 3 cells"),
        (CLEAN + "north,P-1,11\n", "line 4: repeats the key of line 2"),
        (CLEAN + "Total,,30\n", "line 4: column 'id' is empty"),
        (CLEAN + ",P-2,30\n", "line 4: column 'tenant' is empty"),
        (CLEAN + "north,P\0,30\n", "line 4: column 'id' holds a NUL"),
        (CLEAN + 'north,"P-2,1\nnorth,"P-3",1\n', "line 4: has a stray quote"),
        ("Assets\n" + HEADER + 'north,"P\n2",1\n\nnorth,P-3,\n', "line 6: column 'max_load' is empty"),
        ((CLEAN + "north,é,1\n").encode("cp1252"), "line 4: is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: is not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(SetupError, match=rf"^table 'assets': .*assets\.csv, {message}"):
        load(tmp_path, content)


def test_beside_semicolons_a_decimal_mark_is_read_unless_it_may_mark_thousands(tmp_path):
    start = "tenant;id;max_load\nnorth;P-1;"
    for cell, number in {"1,5": 1.5, "1.5": 1.5, "0,125": 0.125}.items():
        assert load(tmp_path, start + cell, "number").fetch([NORTH])[NORTH]["max_load"] == number
    for cell in ("1,500", "1.500", "1.500,5"):
        with pytest.raises(SetupError, match=r"line 2: .*thousands"):
            load(tmp_path, start + cell, "number")


def test_tenant_and_key_match_exactly(tmp_path):
    others = [replace(NORTH, tenant=tenant) for tenant in ("North", "east", "", None)]
    assert load(tmp_path, CLEAN).fetch([*others, replace(NORTH, key=("p-1",))]) == {}


def test_a_shared_table_with_a_composite_key_needs_no_tenant(tmp_path):
    tables = load(tmp_path, "id,max_load\nP-1,10\nP-1,20\n", shared=True, key=["id", "max_load"])
    key = RowKey("assets", None, ("P-1", 20))
    assert tables.fetch([key]) == {key: {"id": "P-1", "max_load": 20}}


def test_an_edit_is_seen_even_with_the_same_size_and_modification_time(tmp_path):
    tables, path = load(tmp_path, CLEAN), tmp_path / "assets.csv"
    before = path.stat()
    for max_load in (11, 12, 13):
        path.write_text(CLEAN.replace("10", str(max_load)))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        with ThreadPoolExecutor(4) as threads:
            seen = [rows[NORTH]["max_load"] for rows in threads.map(tables.fetch, [[NORTH]] * 8)]
        assert seen == [max_load] * 8


def test_a_file_is_not_used_while_it_is_being_written(tmp_path, monkeypatch):
    tables, lines = load(tmp_path, HEADER), CLEAN.splitlines(keepends=True)
    with (tmp_path / "assets.csv").open("w", buffering=1) as file:
        monkeypatch.setattr(csv_table.time, "sleep", lambda _: lines and file.write(lines.pop(0)))
        assert tables.fetch(ROWS) == ROWS


def test_a_file_that_never_settles_is_unavailable(tmp_path, monkeypatch):
    tables = load(tmp_path, CLEAN)
    with (tmp_path / "assets.csv").open("w", buffering=1) as file:
        monkeypatch.setattr(csv_table, "_PATIENCE_SECONDS", 0)
        monkeypatch.setattr(csv_table.time, "sleep", lambda _: file.write("\n"))
        with pytest.raises(Unavailable, match="still being written"):
            tables.fetch(ROWS)


@pytest.mark.parametrize("content", [None, "", CLEAN + "north,P-2\n"])
def test_a_file_that_stops_loading_is_unavailable_until_it_is_mended(tmp_path, content):
    tables, path = load(tmp_path, CLEAN), tmp_path / "assets.csv"
    path.unlink()
    if content is not None:
        path.write_text(content)
    for _ in range(2):
        with pytest.raises(Unavailable, match=r"assets\.csv"):
            tables.fetch(ROWS)
    path.write_text(CLEAN)
    assert tables.fetch(ROWS) == ROWS


CELLS = st.text('ab ,;|\t"\n\u2028پ', max_size=6).map(str.strip)


@settings(max_examples=40)
@given(
    st.dictionaries(CELLS.filter(bool), CELLS, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, cells, separator, quoting):
    content = io.StringIO()
    records = [("tenant", "id", "max_load"), *(("north", *pair) for pair in cells.items())]
    csv.writer(content, delimiter=separator, quoting=quoting).writerows(records)
    rows = {replace(NORTH, key=(key,)): {"id": key, "max_load": cell} for key, cell in cells.items()}
    assert load(tmp_path_factory.mktemp("csv"), content.getvalue(), "string").fetch(rows) == rows
