from contextlib import closing

import pytest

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
            assert len(file.get([key.encode() for key in entries])) == so_far
        restoring.begin([1])
        assert restoring.held(entries) == entries
