"""When a changed file is believed."""

import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.reference import Tables
from fivegate.store.tables.saved import csv_file, watch

WHOLE = "id,cap\n" + "".join(f"{number},1000\n" for number in range(10))
HALF = WHOLE[: WHOLE.index("5,")]
LAST = RowKey("caps", None, (9,))
NEVER = 3600


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "caps.csv").write_text(WHOLE)
    return path


@pytest.fixture
def quiet(monkeypatch):
    def choose(usual, long):
        monkeypatch.setattr(watch, "QUIET_SECONDS", usual)
        monkeypatch.setattr(watch, "LONG_QUIET_SECONDS", long)

    return choose


def opened(path, **how):
    settings = TableSettings(
        csv=path.name, shared=True, key="id", columns={"id": "integer", "cap": "integer"}
    )
    return Tables({"caps": settings}, path.parent, "", **how)


def cap(tables):
    return tables.fetch([LAST]).get(LAST, {}).get("cap")


def renamed_to(path, content):
    path.with_name("next").write_text(content)
    path.with_name("next").replace(path)


@pytest.fixture
def worker(path, quiet):
    """It has read the whole file, and no wait will ever be long enough."""
    renamed_to(path, WHOLE)
    tables = opened(path, on_demand=True)
    assert cap(tables) == 1000
    quiet(NEVER, NEVER)
    return tables


def test_a_renamed_file_is_trusted_at_once_whatever_its_size(path, worker, caplog):
    caplog.set_level(logging.INFO)
    for content, seen in [(HALF, None), (WHOLE.replace("1000", "7"), 7), (WHOLE.replace("1000", "8"), 8)]:
        # The second of two renames can bring back the inode of the file that was read.
        renamed_to(path, "id,cap\n")
        renamed_to(path, content)
        assert cap(worker) == seen
    assert caplog.messages == [f"Read the table 'caps': {count} rows" for count in (5, 10, 10)]


@pytest.mark.parametrize("content", [HALF, WHOLE[:-3], "id,cap\n", WHOLE + "10,1\n"])
def test_a_file_written_in_place_is_not_believed_even_if_its_folder_changes_too(path, worker, content):
    path.write_text(content)
    path.with_name("other").touch()
    with pytest.raises(Unavailable, match="may still be being written") as raised:
        cap(worker)
    assert raised.value.table == "caps"


def test_nor_is_it_by_a_worker_that_has_yet_to_read_it(path, quiet):
    quiet(NEVER, NEVER)
    tables = opened(path, on_demand=True)
    path.write_text(HALF)
    path.with_name("other").touch()
    with pytest.raises(Unavailable):
        cap(tables)


def test_a_file_that_has_shrunk_must_be_quiet_for_longer(path, worker, quiet):
    quiet(0, NEVER)
    path.write_text(WHOLE.replace("1000", "2000"))
    assert cap(worker) == 2000
    path.write_text(HALF)
    with pytest.raises(Unavailable):
        cap(worker)
    quiet(0, 0)
    assert cap(worker) is None


@pytest.mark.parametrize("is_new_worker", [False, True])
def test_a_file_that_is_deleted_and_written_anew_is_no_rename(path, worker, is_new_worker):
    path.unlink()
    path.write_text("id,cap\n")
    time.sleep(0.05)
    path.write_text(HALF)
    with pytest.raises(Unavailable):
        cap(opened(path, on_demand=True) if is_new_worker else worker)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_a_file_that_its_writer_still_has_open_is_not_believed(path, worker):
    with path.with_name("next").open("w", buffering=1) as file:
        file.write(HALF)
        path.with_name("next").replace(path)
        with pytest.raises(Unavailable):
            cap(worker)
    assert cap(worker) is None


def test_no_answer_comes_from_half_of_an_export(path, quiet):
    quiet(0.1, 5)
    tables = opened(path)

    def export():
        with path.open("w", buffering=1) as file:
            for line in WHOLE.replace("1000", "2000").splitlines(keepends=True):
                time.sleep(0.03 + 0.2 * line.startswith("5"))
                file.write(line)

    (writer := threading.Thread(target=export)).start()
    seen = set()
    while writer.is_alive():
        seen.add(cap(tables))
    assert (seen - {1000}) | {cap(tables)} == {2000}


def test_a_file_that_changes_while_it_is_read_is_read_again(path, worker, monkeypatch):
    read = csv_file.read
    monkeypatch.setattr(csv_file, "read", lambda *given: (path.write_text(HALF), read(*given))[1])
    renamed_to(path, WHOLE)
    with pytest.raises(Unavailable):
        cap(worker)


def test_an_edit_is_seen_even_with_the_same_size_and_modification_time(path, quiet):
    quiet(0, NEVER)
    tables, before = opened(path), path.stat()
    for number in (1001, 1002, 1003):
        path.write_text(WHOLE.replace("1000", str(number)))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        with ThreadPoolExecutor(4) as threads:
            assert [*threads.map(cap, [tables] * 8)] == [number] * 8


@pytest.mark.parametrize("content", [None, "", WHOLE + "10\n"])
def test_a_file_that_stops_loading_is_unavailable_until_it_is_mended(path, worker, content):
    path.unlink()
    if content is not None:
        renamed_to(path, content)
    for _ in range(2):
        with pytest.raises(Unavailable, match=r"caps\.csv(: No such|, line)"):
            cap(worker)
    renamed_to(path, WHOLE)
    assert cap(worker) == 1000


def test_a_worker_reads_a_file_only_once_a_record_needs_it(path):
    renamed_to(path, "no header")
    with pytest.raises(SetupError, match="no column"):
        opened(path)
    tables = opened(path, on_demand=True)
    assert tables.fetch([]) == {}
    with pytest.raises(Unavailable, match="no column"):
        cap(tables)
