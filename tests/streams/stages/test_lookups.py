"""Asking real tables without waiting for them."""

import threading
from contextlib import closing

from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.reference import Tables
from fivegate.store.tables.saved import csv_file
from fivegate.streams.stages.lookups import Asking, Lookups

NAMES = "caps", "floors"
CAP, FLOOR = (RowKey(name, None, (1,)) for name in NAMES)


def test_a_reload_leaves_out_only_its_own_table_and_old_rows_are_never_given(tmp_path, monkeypatch):
    def save(name, amount):
        (tmp_path / "next").write_text(f"id,amount\n1,{amount}\n")
        (tmp_path / "next").replace(tmp_path / name)

    def asked(**how):
        asking = Asking(lookups, **how)
        return {key.table: row["amount"] for key, row in asking([CAP, FLOOR]).items()}, asking.lacking

    columns = {"id": "integer", "amount": "integer"}
    declared = {name: TableSettings(csv=name, shared=True, key="id", columns=columns) for name in NAMES}
    with closing(Tables(declared, tmp_path, "", on_demand=True)) as tables:
        save("caps", 100)
        save("floors", 5)
        lookups = Lookups(tables.fetch, tables.at_hand)
        assert asked(awaited=NAMES) == ({"caps": 100, "floors": 5}, set())

        read, may_end = csv_file.read, threading.Event()
        monkeypatch.setattr(csv_file, "read", lambda *given: may_end.wait(60) and read(*given))
        save("caps", 200)
        assert [asked(), asked()] == [({"floors": 5}, {"caps"})] * 2
        may_end.set()
        assert asked(awaited=["caps"]) == asked() == ({"caps": 200, "floors": 5}, set())
        assert lookups.troubled == {}
        assert tables.at_hand("caps", [CAP]) == tables.fetch([CAP])
