from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.record import KeyEntry, Origin
from fivegate.schemas.settings import Settings
from fivegate.streams import keys
from fivegate.streams.cluster import Cluster
from fivegate.streams.key_file import KeyFile
from fivegate.streams.reader import Reader
from fivegate.streams.transactions import Transactions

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


@given(
    st.lists(st.tuples(st.sampled_from(KEYS), st.binary(max_size=2), st.integers(0, 9))), st.integers(0, 10)
)
def test_a_key_has_its_last_entry_until_that_expires(tmp_path_factory, rows, cutoff):
    """Clocks differ, so the times need not be in order."""
    last = {key: (entry, written) for key, entry, written in rows}
    with closing(KeyFile(tmp_path_factory.mktemp("keys") / "keys.db")) as file:
        file.put(rows, {})
        for key in KEYS:
            assert file.get({key}) == ({key: last[key][0]} if key in last else {})
        for _ in rows:
            file.expire(cutoff, at_most=2)
        kept = file.get(set(KEYS))
    assert all(entry == last[key][0] for key, entry in kept.items())
    assert kept.keys() >= {key for key, (_, written) in last.items() if written >= cutoff}
    assert cutoff < 10 or not kept


def test_a_restore_that_fails_leaves_nothing_and_takes_nothing_with_it(tmp_path):
    def failing():
        yield b"restored", b"entry", 0
        raise Unavailable("the broker is away")

    with closing(KeyFile(tmp_path / "keys.db")) as file:
        for number, key in enumerate(KEYS):
            file.put([(key, b"entry", 0)], {0: number + 1})
        with pytest.raises(Unavailable):
            file.restore(failing(), {1: 1})
        assert file.get({*KEYS, b"restored"}).keys() == set(KEYS)
        assert (file.checkpoint(0), file.checkpoint(1)) == (3, 0)
