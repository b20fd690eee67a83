"""Stands before the journal, which follows the topics, where erased records still are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, select

from fivegate.reconcile.erasures.coverage import Coverage, Erasure
from fivegate.reconcile.erasures.topic import ErasureTopic
from fivegate.reconcile.forgetting import in_journal
from fivegate.reconcile.forgetting.place import Item
from fivegate.reconcile.forgetting.sweep import erase_items
from fivegate.reconcile.journal.feeding import Feeder
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.batches import batched
from fivegate.schemas.values import JsonObject
from fivegate.store.database.schema import erasures
from fivegate.streams.kafka.cluster import Cluster

_AT_ONCE = 100


class Sieve:
    def __init__(self, journal: Journal, ledger: Ledger, topic: ErasureTopic | None = None) -> None:
        self._journal, self._ledger, self._unread = journal, ledger, topic
        self._place = in_journal.Submissions(ledger, journal.database)

    def store(self, submissions: Sequence[JsonObject], outcomes: Sequence[JsonObject]) -> int:
        """As `Journal.store`, less the content that an erasure covers, or that is past retention."""
        if self._unread:
            self._unread.catch_up()
            self._unread = None
        rows = [*submissions, *outcomes]
        covered, now, retention = self._erase_kin(rows), self._ledger.clock(), self._ledger.settings.retention

        def sifted(row: JsonObject) -> JsonObject:
            erasure = covered.get(row["record"])
            if erasure or (retention and row["at"] < now - retention):
                return row | in_journal.changes(row, erasure, now)
            return row | {"erased": None}

        added = self._journal.store([*map(sifted, submissions)], [*map(sifted, outcomes)])
        # An erasure that began meanwhile may have passed these rows before they were committed.
        self._erase_kin([row for row in rows if row["record"] not in covered])
        return added

    def _erase_kin(self, rows: Sequence[JsonObject]) -> dict[str, Erasure]:
        """Returns the records that are covered, once the journal holds no other row of theirs."""
        with self._ledger.database.transaction() as connection:
            if not (coverage := Coverage(connection)):
                return {}
            suspects = coverage.suspects([*map(in_journal.owner_in, rows)])
        arriving = defaultdict(list)
        for row, is_suspect in zip(rows, suspects, strict=True):
            if is_suspect or row["person"] is None:
                arriving[row["record"]].append(row)
        covered: dict[str, Erasure] = {}
        for some in batched(arriving, _AT_ONCE):
            with self._journal.database.transaction() as connection:
                stored = in_journal.rows_of(connection, some)
            items = [
                replace(in_journal.item_of([*arriving[it], *stored[it]]), stored=stored[it]) for it in some
            ]
            with self._ledger.database.transaction() as connection:
                found = Coverage(connection).of([item.owner for item in items])
                found = [it or _erased_by(connection, item) for item, it in zip(items, found, strict=True)]
            doomed = [(item, erasure) for item, erasure in zip(items, found, strict=True) if erasure]
            erase_items(self._place, doomed)
            covered |= {item.key: erasure for item, erasure in doomed}
        return covered


def _erased_by(connection: Connection, item: Item) -> Erasure | None:
    """What has been erased of a record may be all that showed whose it was."""
    ids = [row["erased"]["erasure"] for row in item.stored if row["erased"]]
    row = connection.execute(select(erasures).where(erasures.c.id.in_(ids))).first() if any(ids) else None
    return None if row is None else Erasure.from_row(row)


def feeder(journal: Journal, ledger: Ledger, cluster: Cluster) -> Feeder:
    return Feeder(journal, cluster, Sieve(journal, ledger, ErasureTopic(cluster, ledger.database)).store)
