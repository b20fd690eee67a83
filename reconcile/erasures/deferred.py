"""What is to be erased, but cannot be yet: an open effect, say, or an image that others may use."""

import re
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, delete, func, select

from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.schemas.settings.objects import REFERENCE
from fivegate.store.database.bulk import upsert
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import deferred, erasures

IMAGES, REVIEWS = "images", "reviews"

_REFERENCE = re.compile(REFERENCE.pattern.encode())
_AT_ONCE = 1000


class Deferred(NamedTuple):
    # By key. None stands for retention.
    causes: dict[str, Erasure | None]
    stamps: set[str]


def defer(connection: Connection, place: str, causes: Mapping[str, Erasure | None]) -> None:
    """Retention gives way to an erasure."""
    if not causes:
        return
    insert, stamp = upsert(connection, deferred), uuid.uuid4().hex
    latest = {"erasure": func.coalesce(insert.excluded.erasure, deferred.c.erasure), "stamp": stamp}
    # In one order, so that two writers cannot deadlock.
    rows = [{"key": key, "erasure": it and it.id} for key, it in sorted(causes.items())]
    connection.execute(
        insert.on_conflict_do_update(index_elements=["place", "key"], set_=latest),
        [row | {"place": place, "stamp": stamp} for row in rows],
    )


def deferred_in(database: Database, place: str) -> Iterator[Deferred]:
    query = select(*deferred.c["key", "stamp"], erasures).where(deferred.c.place == place)
    query = query.outerjoin_from(deferred, erasures, erasures.c.id == deferred.c.erasure)
    query, last = query.order_by(deferred.c.key).limit(_AT_ONCE), ""
    while True:
        with database.transaction() as connection:
            rows = connection.execute(query.where(deferred.c.key > last)).all()
        if not rows:
            return
        causes = {row.key: Erasure.from_row(row) if row.id else None for row in rows}
        yield Deferred(causes, {row.stamp for row in rows})
        last = rows[-1].key


def undefer(database: Database, place: str, keys: Collection[str], stamps: Collection[str]) -> None:
    """One that has been deferred again, and so has another stamp, stays."""
    if keys:
        those = deferred.c.place == place, deferred.c.key.in_(keys), deferred.c.stamp.in_(stamps)
        with database.writing() as connection:
            connection.execute(delete(deferred).where(*those))


def images_in(tenant: str | None, texts: Iterable[bytes | None]) -> set[str]:
    """Keys for `IMAGES`, of the objects that a record names anywhere."""
    found = {match[0] for text in texts if text and tenant for match in _REFERENCE.finditer(text)}
    return {orjson.dumps([tenant, reference.decode()]).decode() for reference in found}


def image_of(key: str) -> tuple[str, str]:
    """Its tenant and its reference."""
    tenant, reference = orjson.loads(key)
    return tenant, reference
