"""What every place that holds content has in common, so that one sweep serves them all."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, TypeAlias

from sqlalchemy import Column, ColumnElement, Connection, Row, Select, literal, tuple_

from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.reconcile.erasures.deferred import images_in
from fivegate.reconcile.erasures.owners import Owner
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.batches import batched
from fivegate.store.database.connection import Database

AnyRow: TypeAlias = Row[*tuple[Any, ...]]

WINDOW = 2000
# Records can be large, and a turn at the ledger must be short.
AT_ONCE = 25


@dataclass(frozen=True)
class Item:
    """One record's content in one place."""

    key: str
    owner: Owner
    # Its id in the journal, under which defects and replays are filed.
    record: str
    # None while it is open.
    settled_at: datetime | None
    # Whatever may name an image.
    texts: Sequence[bytes | None]
    # For the place's own use.
    stored: Any

    @property
    def images(self) -> set[str]:
        return images_in(self.owner.tenant, self.texts)


# Each with the erasure that covers it, or with None if it is past retention.
Doomed: TypeAlias = Sequence[tuple[Item, Erasure | None]]


class Place(ABC):
    """`labels` reads no content. It has `key`, `tenant`, `person`, `intent`, `at`, `origin`, `is_erased` and
    `settled_at`. A `person` of None means that only the content can tell whose it is."""

    name: ClassVar[str]
    labels: Select[*tuple[Any, ...]]
    # The primary key, and an indexed time that is no later than `settled_at`.
    keys: Sequence[Column[Any]]
    time: Column[datetime]
    # Whether an erasure too leaves what is open.
    spares_open: ClassVar[bool] = False

    def __init__(self, ledger: Ledger, database: Database | None = None) -> None:
        self.ledger, self.database = ledger, database or ledger.database

    @abstractmethod
    def read(self, connection: Connection, keys: Collection[str]) -> list[Item]:
        """Those that still have their content."""

    @abstractmethod
    def erase(self, doomed: Doomed) -> Collection[str]:
        """Returns the keys of those that it erased. Another process may have been first."""

    def items(self, keys: Collection[str]) -> Iterator[list[Item]]:
        for some in batched(keys, AT_ONCE):
            with self.database.transaction() as connection:
                found = self.read(connection, some)
            yield found

    def labelled(self, keys: Collection[str]) -> list[AnyRow]:
        with self.database.transaction() as connection:
            rows = connection.execute(self.labels.where(self.keys[0].in_(keys)))
            return [row for row in rows if not row.is_erased]

    def walk(self, between: tuple[datetime, datetime] | None = None) -> Iterator[list[AnyRow]]:
        """The labels of all that have content. Each query reads one window of an index, and so is short."""
        order = [self.time, *self.keys] if between else [*self.keys]
        query = self.labels.add_columns(*(each.label(f"place_{n}") for n, each in enumerate(order)))
        query = query.order_by(*order).limit(WINDOW)
        onward: list[ColumnElement[bool]] = [self.time >= between[0]] if between else []
        if between:
            query = query.where(self.time < between[1])
        while True:
            with self.database.transaction() as connection:
                rows = connection.execute(query.where(*onward)).all()
            yield [row for row in rows if not row.is_erased]
            if len(rows) < WINDOW:
                return
            last = [literal(it, each.type) for each, it in zip(order, rows[-1][-len(order) :], strict=True)]
            onward = [order[0] >= last[0], tuple_(*order) > tuple_(*last)]

    def owner_in(self, labels: AnyRow) -> Owner:
        return Owner(labels.tenant, labels.person, labels.intent, labels.at, labels.origin)
