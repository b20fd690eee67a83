"""The ledger's one lock. A turn may put off taking it, if what it read meanwhile proves unchanged."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Literal, Self, TypeAlias

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Integer,
    Row,
    Select,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import aggregate_order_by

from fivegate.reconcile.ledger.entries import EFFECT_FIELDS, OLDEST_FIRST
from fivegate.store.database import script
from fivegate.store.database.schema import effects, head, holds, intents
from fivegate.store.database.script import Step, is_postgres

Lookup: TypeAlias = Literal["effect", "attempts", "state", "holder"]
_AnySelect: TypeAlias = Select[*tuple[Any, ...]]


def _insisting(condition: ColumnElement[bool]) -> ColumnElement[int]:
    """Only an error stops the rest of a script. `Database` knows this one as `Outdated`."""
    return literal_column("1", Integer).op("/")(cast(func.coalesce(condition, False), Integer))


def _version(key: ColumnElement[str], *tables: Table) -> ColumnElement[str]:
    """`xmin` is the transaction that wrote a row."""
    return func.concat_ws(
        literal_column("' '"), key, *(literal_column(f"{each.name}.xmin") for each in tables), type_=Text
    )


_WHOLE = _version(effects.c.id, effects, intents)
# Each with the column that it searches, and what tells one state of a row from another.
_LOOKUPS: dict[Lookup, tuple[_AnySelect, ColumnElement[str], ColumnElement[str]]] = {
    "effect": (OLDEST_FIRST, effects.c.id, _WHOLE),
    "attempts": (OLDEST_FIRST, intents.c.action_key, _WHOLE),
    "state": (select(*effects.c["id", *EFFECT_FIELDS]), effects.c.id, _version(effects.c.id, effects)),
    "holder": (select(*holds.c["name", "holder"]), holds.c.name, _version(holds.c.name, holds)),
}
_COUNT = update(head).values(writes=head.c.writes + 1)
_TAKE = _COUNT.returning(head)
_IS_SOUND = ~head.c.restored & (head.c.prefix == bindparam("ours")) & (head.c.writes > bindparam("seen"))
_TAKE_IF_SOUND = _COUNT.returning(head.c.writes, _insisting(_IS_SOUND))


class Lock:
    """For one transaction. `check` is given the head, as soon as that has been locked."""

    def __init__(self, connection: Connection, check: Callable[[Row[Any]], None]) -> None:
        self.connection, self._check = connection, check
        self.head: Row[Any] | None = None
        # Each fails if a lookup that was made without the lock would now find anything else.
        self._guards: list[Step] = []

    @classmethod
    def unneeded(cls, connection: Connection, head: Row[Any]) -> Self:
        """For a turn that is only tried, and never written."""
        lock = cls(connection, lambda _: None)
        lock.head = head
        return lock

    def take(self) -> Row[Any]:
        if self.head is None:
            self.head = self.connection.execute(_TAKE).one()
            self._check(self.head)
            script.run(self.connection, self._guards)
        return self.head

    def look_up(self, what: Lookup, keys: Iterable[str]) -> Sequence[Sequence[Any]]:
        values: dict[str, Any] = {"keys": [*keys]}
        if self.head is not None:
            return self.connection.execute(_query(what, is_postgres(self.connection)), values).all()
        rows = self.connection.execute(_with_versions(what), values).all()
        self._guards.append(Step(_guard(what), values | {"found": " ".join(sorted(it[-1] for it in rows))}))
        return [row[:-1] for row in rows]

    def commit(self, steps: Sequence[Step], prefix: str, seen: int) -> int:
        """Returns the head's count of writes, which must be past `seen`."""
        if self.head is not None:
            script.run(self.connection, steps, commit=True)
            return int(self.head.writes)
        taking = Step(_TAKE_IF_SOUND, {"ours": prefix, "seen": seen})
        return int(script.run(self.connection, [taking, *self._guards, *steps], commit=True) or 0)


@cache
def _query(what: Lookup, for_postgres: bool) -> _AnySelect:
    """On PostgreSQL, one text serves any number of keys."""
    query, column, _ = _LOOKUPS[what]
    if for_postgres:
        return query.where(column == any_(bindparam("keys", type_=ARRAY(Text))))
    return query.where(column.in_(bindparam("keys", expanding=True)))


@cache
def _with_versions(what: Lookup) -> _AnySelect:
    return _query(what, True).add_columns(_LOOKUPS[what][2].label("version"))


@cache
def _guard(what: Lookup) -> _AnySelect:
    rows = _with_versions(what).order_by(None).subquery()
    versions = func.string_agg(
        rows.c.version, aggregate_order_by(literal_column("' '"), rows.c.version.collate("C"))
    )
    return select(_insisting(func.coalesce(versions, "") == bindparam("found", type_=Text)))
