"""The journal's content: submissions and outcomes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import ClassVar

import orjson
from sqlalchemy import Connection, Table, select, update

from fivegate.reconcile.erasures import remains
from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.reconcile.erasures.owners import Owner
from fivegate.reconcile.forgetting.in_ledger import labels_of
from fivegate.reconcile.forgetting.place import Doomed, Item, Place
from fivegate.reconcile.journal.journal import uncount_fields
from fivegate.schemas.records.outcome import Original
from fivegate.schemas.values import JsonObject
from fivegate.store.database.connection import as_object
from fivegate.store.database.journal_schema import outcomes, submissions


class _Journal(Place):
    """Either table finds a record, and both lose it."""

    name = "journal"
    table: ClassVar[Table]

    def __init_subclass__(cls) -> None:
        its = cls.table.c
        cls.keys, cls.time = [*cls.table.primary_key], its.at
        cls.labels = labels_of(
            cls.table, key=its.record, person=its.person, at=its.at, origin=its.origin, settled_at=its.at
        )

    def read(self, connection: Connection, keys: Collection[str]) -> list[Item]:
        found = rows_of(connection, keys).values()
        return [item_of(rows) for rows in found if not all(row["erased"] for row in rows)]

    def erase(self, doomed: Doomed) -> Collection[str]:
        now, retention = self.ledger.clock(), self.ledger.settings.retention
        erased, uncounted = set(), []
        with self.database.writing() as connection:
            for item, erasure in sorted(doomed, key=lambda each: each[0].key):
                for row in item.stored:
                    if row["erased"] or not (erasure or (retention and row["at"] < now - retention)):
                        continue
                    table = outcomes if "outcome" in row else submissions
                    its_own = [key == row[key.name] for key in table.primary_key]
                    change = update(table).where(*its_own, table.c.erased.is_(None))
                    if connection.execute(change.values(changes(row, erasure, now))).rowcount:
                        erased.add(item.key)
                        uncounted += [row] if row.get("fields") else []
            uncount_fields(connection, uncounted)
        return erased


class Submissions(_Journal):
    table = submissions


class Outcomes(_Journal):
    table = outcomes


def rows_of(connection: Connection, records: Collection[str]) -> dict[str, list[JsonObject]]:
    """By record, its submission first."""
    found = defaultdict(list)
    for table in (submissions, outcomes):
        for row in connection.execute(select(table).where(table.c.record.in_(records))):
            found[row.record].append(as_object(row))
    return found


def item_of(rows: Sequence[JsonObject]) -> Item:
    first = min(rows, key=lambda row: "outcome" in row)
    owner = owner_in(first)
    if first["person"] is None:
        owner = _as_written(owner, first)
    texts = [text for row in rows for text in (row["value"], row.get("envelope"))]
    return Item(first["record"], owner, first["record"], min(row["at"] for row in rows), texts, rows)


def owner_in(row: JsonObject) -> Owner:
    return Owner(*(row[name] for name in Owner._fields))


def changes(row: JsonObject, erasure: Erasure | None, now: datetime) -> JsonObject:
    if "outcome" not in row:
        return {"value": b"", "envelope": None, "erased": remains.mark(erasure, now, submission=row["value"])}
    outcome = orjson.loads(row["value"])
    mark = remains.mark(erasure, now, **remains.held_by(outcome))
    return {"value": orjson.dumps(remains.of_outcome(outcome)), "fields": "", "erased": mark}


def _as_written(owner: Owner, row: JsonObject) -> Owner:
    """A bare response is the model's, and says nothing of whose it is."""
    if "outcome" not in row:
        return owner.as_written(row["envelope"] or (b"" if row["bare"] else row["value"]))
    outcome = orjson.loads(row["value"])
    owner = owner._replace(person=outcome.get("on_behalf_of") or outcome.get("actor"))
    its = outcome["submission"]
    data = b"" if its.get("bare") else Original("", 0, its.get("text"), its.get("base64")).to_bytes()
    return owner.as_written((its.get("envelope") or "").encode() or data)
