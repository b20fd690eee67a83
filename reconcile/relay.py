"""Publishes the outbox: each row once, in order, with the relay's cursor in the same Kafka transaction."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any

from confluent_kafka.admin import OffsetSpec
from sqlalchemy import Integer, Row, bindparam, delete, select

from fivegate.reconcile.ledger.closing import RECEIVED_AT
from fivegate.reconcile.ledger.ledger import Ledger, Restored
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import BATCH_BYTES, BATCH_RECORDS
from fivegate.store.database.schema import outbox
from fivegate.streams.kafka.cluster import (
    CURSOR,
    INPUT,
    RELAY,
    RESUBMISSIONS,
    Cluster,
    Partition,
    kafka_faults,
)
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.transactions import TRANSACTION_SECONDS, Transactions, Write
from fivegate.streams.kafka.watchdog import Watchdog

_IDLE_SECONDS = 0.1
_LAST_OFFSETS = 100
_CURSOR_KEY = b"outbox"
# Under load, rows that come this close together share a transaction.
_ROUND_SECONDS, _BUSY_ROWS = 0.06, 8
_FORGET_SECONDS = 1.0
_WAITING = (
    select(outbox)
    .where(outbox.c.position > bindparam("cursor"))
    .order_by(outbox.c.position)
    .limit(bindparam("most", type_=Integer))
)
_SIZES = _WAITING.with_only_columns(outbox.c.size)


class Relay:
    """All relays share one transactional id, so a new one fences the old. `leading` only saves strife."""

    def __init__(
        self, ledger: Ledger, cluster: Cluster, stop: Stop, published: Callable[[Sequence[Row[Any]]], None]
    ) -> None:
        self._ledger, self._cluster, self._stop, self._published = ledger, cluster, stop, published
        self._wake = threading.Event()
        ledger.listeners.append(self._wake)
        self._pulse = cluster.telemetry.pulse("relay")
        self.leading = False

    def run(self) -> None:
        backoff = Backoff(self._stop, self._pulse)
        with Watchdog(TRANSACTION_SECONDS + 5) as watchdog:
            while not self._stop.requested:
                backoff.retry(lambda: self._lead(backoff, watchdog))
                self._stop.sleep(_IDLE_SECONDS)

    def _lead(self, backoff: Backoff, watchdog: Watchdog) -> None:
        if not self.leading:
            self._pulse.beat()
            return
        with (
            kafka_faults(),
            closing(Transactions(self._cluster, self._cluster.name(RELAY))) as transactions,
        ):
            # Only now is the cursor sure to stand still.
            cursor, forgotten, forget_at = read_cursor(self._cluster), 0, 0.0
            while self.leading and not self._stop.requested:
                self._wake.clear()
                self._pulse.beat()
                began = time.monotonic()
                if rows := next_rows(self._ledger, cursor):
                    cursor, writes = rows[-1].position, [self._write(row) for row in rows]
                    writes.append(Write(self._cluster.name(CURSOR), _CURSOR_KEY, b"%d" % cursor, None, 0))
                    with watchdog.over("relaying"):
                        transactions.commit(writes, {}, None)
                    self._published(rows)
                else:
                    transactions.idle()
                if cursor > forgotten and (not rows or began > forget_at):
                    forget(self._ledger, cursor)
                    forgotten, forget_at = cursor, began + _FORGET_SECONDS
                if len(rows) < _BUSY_ROWS:
                    self._wake.wait(_IDLE_SECONDS)
                elif len(rows) < BATCH_RECORDS:
                    time.sleep(max(0, began + _ROUND_SECONDS - time.monotonic()))
                backoff.succeeded()

    def _write(self, row: Row[Any]) -> Write:
        topic = self._cluster.name(row.topic)
        value = self._cluster.outcomes.encode(topic, row.value) if row.topic in OUTCOMES else row.value
        return Write(topic, row.key, value, [each for each in row.headers.items() if each[0] != RECEIVED_AT])


def next_rows(ledger: Ledger, cursor: int) -> Sequence[Row[Any]]:
    with ledger.reading() as (connection, head):
        require_not_behind(head.outbox_end, cursor)
        if head.outbox_end == cursor:
            return []
        sizes = connection.scalars(_SIZES, {"cursor": cursor, "most": BATCH_RECORDS}).all()
        count = 1 + sum(total < BATCH_BYTES for total in accumulate(sizes))
        rows = connection.execute(_WAITING, {"cursor": cursor, "most": count + 1}).all()
    if len(rows) <= count:
        return rows
    # An outcome goes with the release before it or the follow-up after it, which a restore could lose.
    last, beyond = rows[-2].topic, rows[-1].topic
    return rows if last == INPUT["effect"] or (last, beyond) == ("accepted", RESUBMISSIONS) else rows[:-1]


def forget(ledger: Ledger, cursor: int) -> None:
    # With a writer's time limits, or the locks of a frozen relay would hold up its successor for good.
    with ledger.database.writing() as connection:
        connection.execute(delete(outbox).where(outbox.c.position <= cursor))


def require_not_behind(outbox_end: int, cursor: int) -> None:
    if outbox_end < cursor:
        raise Restored(f"Kafka has had {cursor} rows of its outbox, and it knows of {outbox_end}")


def read_cursor(cluster: Cluster) -> int:
    partition = Partition(cluster.name(CURSOR), 0)
    ends, first = cluster.offsets([partition]), cluster.offsets([partition], OffsetSpec.earliest())[partition]
    with Reader(cluster) as reader:
        # The last few offsets can all belong to aborted transactions, or to horizons.
        for start in (max(first, ends[partition] - _LAST_OFFSETS), first):
            messages = reader.read({partition: start}, ends)
            if values := [message.value() for message in messages if message.key() == _CURSOR_KEY]:
                return int(values[-1] or 0)
    return 0
