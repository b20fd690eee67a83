"""The ledger's one lock. A turn may put off taking it, if what it read meanwhile proves unchanged.

Such a turn locks the effects that it read, and writes its rows, which nobody sees until it commits. Only
then does it wait for the lock. Whoever has that may need those rows, so this turn is the one to give way.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, Literal, Self, TypeAlias

from sqlalchemy import (
    ARRAY,
    JSON,
    Column,
    ColumnClause,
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
    delete,
    exists,
    func,
    literal_column,
    select,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import aggregate_order_by
from sqlalchemy.sql.base import ReadOnlyColumnCollection

from fivegate.reconcile.ledger.entries import EFFECT_FIELDS, OLDEST_FIRST
from fivegate.store.database import script
from fivegate.store.database.schema import effects, head, holds, intents
from fivegate.store.database.script import Step, is_postgres

Lookup: TypeAlias = Literal["effect", "attempts", "state", "holder"]
_AnySelect: TypeAlias = Select[*tuple[Any, ...]]


def insisting(condition: ColumnElement[bool]) -> ColumnElement[int]:
    """Only an error stops the rest of a script. `Database` knows this one as `Outdated`."""
    return literal_column("1", Integer).op("/")(cast(func.coalesce(condition, False), Integer))


def premises(*columns: ColumnClause[Any]) -> ReadOnlyColumnCollection[str, Any]:
    """The rows that a guard is given, as JSON in its parameter `premises`."""
    rows = func.json_to_recordset(cast(bindparam("premises", type_=Text), JSON))
    return rows.table_valued(*columns).render_derived(with_types=True).c


# Each with the column that it searches.
_LOOKUPS: dict[Lookup, tuple[_AnySelect, Column[str]]] = {
    "effect": (OLDEST_FIRST, intents.c.id),
    "attempts": (OLDEST_FIRST, intents.c.action_key),
    "state": (select(*effects.c["id", *EFFECT_FIELDS]), effects.c.id),
    "holder": (select(*holds.c["name", "holder"]), holds.c.name),
}
_COUNT = update(head).values(writes=head.c.writes + 1)
_NEXT = select(head.c.writes + 1)
_TAKE = _COUNT.returning(head)
_IS_SOUND = ~head.c.restored & (head.c.prefix == bindparam("ours")) & (head.c.writes > bindparam("seen"))
_TAKE_IF_SOUND = _COUNT.returning(head.c.writes, insisting(_IS_SOUND))
_ITS_HOLDS = (holds.c.holder == bindparam("id")) & ~holds.c.permanent
_FREE = delete(holds).where(_ITS_HOLDS).returning(holds.c.name)
_HOLDS_NOTHING = select(insisting(~exists().where(_ITS_HOLDS)))
# Well before the second after which PostgreSQL looks for a deadlock, and might end the other turn.
_GIVE_WAY = Step(text("SET LOCAL lock_timeout = '250ms'"), {})
_STAND_FIRM = Step(text("SET LOCAL lock_timeout = DEFAULT"), {})


class Lock:
    """For one transaction. `check` is given the head, as soon as that has been locked."""

    def __init__(self, connection: Connection, check: Callable[[Row[Any]], None]) -> None:
        self.connection, self._check = connection, check
        self.head: Row[Any] | None = None
        # Of what was read without the lock: each effect's version, and a guard for all other rows.
        self._versions: dict[str, str] = {}
        self._guards: list[Step] = []
        self._gives_way = False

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
            firm = [_STAND_FIRM] if self._gives_way else []
            script.run(self.connection, [*firm, *self._pinning(), *self._guards])
        return self.head

    @cached_property
    def rank(self) -> int:
        """Above that of every turn which had committed by now. Turns that overlap may share one."""
        return int(self.head.writes if self.head else self.connection.execute(_NEXT).scalar_one())

    def presume(self, guard: Step) -> None:
        """For what was read through `connection`. The guard must fail unless that still holds."""
        if self.head is None:
            self._guards.append(guard)

    def write(self, steps: Sequence[Step]) -> None:
        """Before the turn's end, so that it can read them back."""
        script.run(self.connection, steps if self.head else [*self._giving_way(), *self._pinning(), *steps])
        self._versions = {}

    def free(self, holder: str) -> Sequence[str]:
        """Deletes the names that it holds, and returns them."""
        script.run(self.connection, [] if self.head else self._giving_way())
        self.presume(Step(_HOLDS_NOTHING, {"id": holder}))
        return self.connection.scalars(_FREE, {"id": holder}).all()

    def look_up(self, what: Lookup, keys: Iterable[str]) -> Sequence[Sequence[Any]]:
        values: dict[str, Any] = {"keys": [*keys]}
        if self.head is not None:
            return self.connection.execute(_query(what, is_postgres(self.connection)), values).all()
        rows, column = self.connection.execute(_with_versions(what), values).all(), _LOOKUPS[what][1]
        if column.table is not holds:
            # The turn goes by the first that it read.
            self._versions = {row[0]: row[-2] for row in rows} | self._versions
        if column.table is not effects:
            self._guards.append(_guarding(column, values["keys"], (row[-1] for row in rows)))
        return [row[:-2] for row in rows]

    def commit(self, steps: Sequence[Step], last_steps: Sequence[Step], prefix: str, seen: int) -> int:
        """Only `last_steps` are sure to have the lock. Returns the head's count of writes, past `seen`."""
        if self.head is not None:
            script.run(self.connection, [*steps, *last_steps], commit=True)
            return int(self.head.writes)
        ahead = [*self._giving_way(), *self._pinning(), *steps]
        taking = Step(_TAKE_IF_SOUND, {"ours": prefix, "seen": seen})
        cells = script.run(self.connection, [*ahead, taking, *self._guards, *last_steps], commit=True)
        return int(cells[len(ahead)] or 0)

    def _giving_way(self) -> list[Step]:
        """Before the first row is locked."""
        steps, self._gives_way = [] if self._gives_way else [_GIVE_WAY], True
        return steps

    def _pinning(self) -> list[Step]:
        """After this, the effects that were read stay as they were until the commit."""
        return [_guarding(effects.c.id, self._versions, self._versions.values())] if self._versions else []


def _guarding(column: Column[str], keys: Iterable[str], versions: Iterable[str]) -> Step:
    """It fails if those keys now find anything else, besides what this turn has added."""
    return Step(_guard(column), {"keys": [*keys], "found": " ".join(sorted(versions))})


def _version(table: Table) -> ColumnElement[str]:
    """`xmin` is the transaction that wrote a row."""
    return func.concat_ws(
        literal_column("' '"), *table.primary_key, literal_column(f"{table.name}.xmin"), type_=Text
    )


def _among_keys(column: Column[str]) -> ColumnElement[bool]:
    """On PostgreSQL, one text serves any number of keys."""
    return column == any_(bindparam("keys", type_=ARRAY(Text)))


@cache
def _query(what: Lookup, for_postgres: bool) -> _AnySelect:
    query, column = _LOOKUPS[what]
    return query.where(_among_keys(column) if for_postgres else column.in_(bindparam("keys", expanding=True)))


@cache
def _with_versions(what: Lookup) -> _AnySelect:
    """Those of the effect, if there is one, and of the row that was searched for."""
    searched = _LOOKUPS[what][1].table
    return _query(what, True).add_columns(
        _version(holds if searched is holds else effects), _version(searched)
    )


@cache
def _guard(column: Column[str]) -> _AnySelect:
    query = select(_version(column.table).label("version")).where(_among_keys(column))
    if column.table is effects:
        rows = query.order_by(column).with_for_update(key_share=True).subquery()
    else:
        rows = query.where(text("xmin::text <> mod(txid_current(), 4294967296)::text")).subquery()
    versions = func.string_agg(
        rows.c.version, aggregate_order_by(literal_column("' '"), rows.c.version.collate("C"))
    )
    return select(insisting(func.coalesce(versions, "") == bindparam("found", type_=Text)))
