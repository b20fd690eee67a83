import sqlite3
import uuid
from contextlib import ExitStack, closing
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.record import KeyEntry, Origin
from fivegate.schemas.settings.project import Settings
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.transactions import Transactions
from fivegate.streams.keys import file as key_file
from fivegate.streams.keys import held as keys
from fivegate.streams.keys.file import KeyFile

from support.projects import NOW


def test_a_long_restore_goes_on_from_where_it_handed_back(deployment, tmp_path, monkeypatch):
    deployment.command("publish")
    cluster = Cluster(deployment.servers, Settings(kafka={"prefix": deployment.prefix}))
    entries = {f"key-{n}": KeyEntry("digest", f"attempt-{n}", Origin("raw", 0, n), NOW) for n in range(25)}
    monkeypatch.setattr(keys, "_RESTORE_SECONDS", 0)
    monkeypatch.setattr(keys, "_RESTORE_CHUNK", 10)
    with Reader(cluster) as reader, closing(KeyFile(tmp_path / "keys.db")) as file:
        restoring = keys.Keys(cluster, reader, file)
        with closing(Transactions(cluster, cluster.name("writer"))) as transactions:
            transactions.commit(restoring.stage(1, entries, NOW), {}, None)
        for so_far in (10, 20):
            with pytest.raises(Unavailable, match="keys to go"):
                restoring.begin([1])
            assert len(file.get({key.encode() for key in entries})) == so_far
        restoring.begin([1])
        assert restoring.held(entries) == entries


# The first two begin alike, and so share their place in the index.
KEYS = [b"0123456789a", b"0123456789b", b"other"]


class KeyFileUse(RuleBasedStateMachine):
    """Beside a list of rows, with so few recent keys that every step may meet the index."""

    rows = st.lists(
        st.tuples(st.sampled_from(KEYS), st.binary(max_size=2), st.integers(0, 3), st.just(0)), max_size=3
    )

    def __init__(self):
        super().__init__()
        self.stack, self.log = ExitStack(), []
        self.stack.enter_context(patch.multiple(key_file, _MAX_RECENT=2, _MAX_SORTED=2))
        self.path = Path(self.stack.enter_context(TemporaryDirectory())) / "keys.db"
        self.file = KeyFile(self.path)

    @rule(rows=rows, write=st.sampled_from([KeyFile.put, KeyFile.restore]))
    def write(self, rows, write):
        write(self.file, rows, {})
        self.log += rows

    @rule(cutoff=st.integers(0, 4), at_most=st.integers(1, 9))
    def expire(self, cutoff, at_most):
        self.file.expire(cutoff, at_most)
        del self.log[: len([*takewhile(lambda row: row[2] < cutoff, self.log[:at_most])])]

    @rule()
    def change_topic(self):
        former = self.file.belong_to(uuid.uuid4().hex)
        assert (list(key_file.read_copy(former)) if former else []) == self.log
        self.log.clear()

    @rule()
    def restart(self):
        self.file.close()
        self.file = KeyFile(self.path)

    @invariant()
    def each_key_has_its_last_entry(self):
        last = {key: entry for key, entry, *_ in self.log}
        assert self.file.get(set(KEYS)) == last
        assert self.file.get({KEYS[0]}) == {key: last[key] for key in KEYS[:1] if key in last}

    def teardown(self):
        self.file.close()
        self.stack.close()


TestKeyFileUse = KeyFileUse.TestCase
TestKeyFileUse.settings = settings(max_examples=40, stateful_step_count=25)


def test_a_key_taken_after_all_others_have_expired_outlasts_a_restart(tmp_path):
    with closing(KeyFile(tmp_path / "keys.db")) as file:
        file.restore([(b"old", b"entry", 0, 0)], {})
        file.expire(1, at_most=2)
        file.put([(b"new", b"entry", 1, 0)], {})
    with closing(KeyFile(tmp_path / "keys.db")) as file:
        assert file.get({b"old", b"new"}) == {b"new": b"entry"}


def test_a_disk_with_no_room_at_the_start_costs_no_keys(tmp_path):
    with closing(KeyFile(tmp_path / "keys.db")) as file:
        file.put([(b"%d" % number, b"entry", 0, 0) for number in range(1000)], {0: 1000})
    no_room = patch.object(key_file, "_SCHEMA", key_file._SCHEMA + "PRAGMA max_page_count = 1;")
    with no_room, pytest.raises(sqlite3.OperationalError, match="full"):
        KeyFile(tmp_path / "keys.db")
    with closing(KeyFile(tmp_path / "keys.db")) as file:
        assert (file.checkpoint(0), file.get({b"999"})) == (1000, {b"999": b"entry"})


def test_the_index_lets_go_of_expired_keys(tmp_path):
    with closing(KeyFile(tmp_path / "keys.db")) as file:
        for day in range(5):
            file.restore([(b"%d-%d" % (day, number), b"entry", day, 0) for number in range(10)], {})
            file.expire(day, at_most=20)
    with closing(sqlite3.connect(tmp_path / "keys.db")) as database:
        assert database.execute("SELECT count(*) FROM places").fetchone() == (20,)


def test_a_restore_that_fails_leaves_nothing_and_takes_nothing_with_it(tmp_path):
    def failing():
        yield b"restored", b"entry", 0, 0
        raise Unavailable("the broker is away")

    with closing(KeyFile(tmp_path / "keys.db")) as file:
        for number, key in enumerate(KEYS):
            file.put([(key, b"entry", 0, 0)], {0: number + 1})
        with pytest.raises(Unavailable):
            file.restore(failing(), {1: 1})
        assert file.get({*KEYS, b"restored"}).keys() == set(KEYS)
        assert (file.checkpoint(0), file.checkpoint(1)) == (3, 0)
