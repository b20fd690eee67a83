"""Which effects need work now. This takes no lock, so a turn must look at each again."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, Select, bindparam, case, exists, select

from fivegate.reconcile.ledger.entries import ENTRIES, Effect
from fivegate.reconcile.ledger.states import IN_FLIGHT, SETTLED, UNCONFIRMED
from fivegate.store.database.schema import effects

_ITS = effects.c


def to_follow_up(connection: Connection, system: str, now: datetime, most: int) -> list[Effect]:
    """Those for which a call has been made."""
    return _read(connection, _SENT, system=system, now=now, most=most)


def to_send(
    connection: Connection,
    system: str,
    now: datetime,
    most: int,
    committed: Mapping[int, int],
    among: Sequence[str] = (),
) -> list[Effect]:
    """`committed` has the offsets of this process's partitions of `commands`.

    A command is not sent before its offset is committed. Kafka so knows of every one that may have been.
    """
    offsets = {f"offset_{partition}": offset for partition, offset in committed.items()}
    query = _ready(*committed).where(_ITS.id.in_(among)) if among else _ready(*committed)
    return _read(connection, query, system=system, now=now, most=most, **offsets)


def any_in_doubt(connection: Connection, system: str) -> bool:
    is_open = _ITS.due_at.is_not(None) | _ITS.attention.is_not(None)
    return bool(
        connection.scalar(select(exists().where(_ITS.system == system, _ITS.state == "unknown", is_open)))
    )


def _oldest(*conditions: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    is_due = _ITS.system == bindparam("system"), _ITS.due_at <= bindparam("now")
    return ENTRIES.where(*is_due, *conditions).order_by(_ITS.due_at).limit(bindparam("most", type_=Integer))


_SENT = _oldest(_ITS.state.in_(UNCONFIRMED + IN_FLIGHT + SETTLED))


@lru_cache(maxsize=8)
def _ready(*partitions: int) -> Select[*tuple[Any, ...]]:
    may_go: ColumnElement[bool] = _ITS.read_partition.is_(None)
    if partitions:
        offsets = {each: bindparam(f"offset_{each}", type_=_ITS.read_offset.type) for each in partitions}
        may_go |= _ITS.read_offset < case(offsets, value=_ITS.read_partition)
    return _oldest(_ITS.state == "ready", may_go)


def _read(connection: Connection, query: Select[*tuple[Any, ...]], **values: object) -> list[Effect]:
    return [Effect.from_row(row) for row in connection.execute(query, values).all()]
