"""One turn at the ledger. Rows are read once, changed in memory, and written together."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import count
from operator import attrgetter
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Table, bindparam, select, update

from fivegate.reconcile.ledger.accounts import Accounts
from fivegate.reconcile.ledger.entries import EFFECT_FIELDS, INTENT_FIELDS, OLDEST_FIRST, Command, Effect
from fivegate.reconcile.ledger.lock import Lock
from fivegate.reconcile.ledger.states import Event, after
from fivegate.schemas.records.record import Record
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json
from fivegate.store.database import schema
from fivegate.store.database.bulk import inserting, updating
from fivegate.store.database.script import Step
from fivegate.streams.encodings import wire


class LedgerTurn:
    """It is committed only if no other writer has changed what it read."""

    def __init__(self, lock: Lock, settings: Settings, now: datetime) -> None:
        self._lock, self._by, self.settings, self.now = lock, lock.look_up, settings, now
        # How many rows it has added to the outbox.
        self.published = 0
        # Until its end, they stand after this position, where no other turn's do.
        self._unnumbered = -(1 + secrets.randbits(38)) * 2**24
        # For the turn's end, under the lock.
        self.last_steps: list[Step] = []
        self._effects: dict[str, Effect] = {}
        # The columns of each effect as the database has them. One that is not there yet has none.
        self._stored: dict[str, dict[str, Any]] = {}
        self._records: dict[str, Record] = {}
        self._holders: dict[str, str | None] = {}
        # By holder: names taken in this turn, which it may let go again before they are stored.
        self._taken: defaultdict[str, list[str]] = defaultdict(list)
        self._attempts: dict[str, list[Effect]] = {}
        self._appended: defaultdict[Table, list[dict[str, Any]]] = defaultdict(list)
        self.accounts = Accounts(lock)
        # By entity, one of its effects that has changed.
        self.stirred: dict[str, str] = {}
        self._places = count()

    @property
    def connection(self) -> Connection:
        """With the lock, since nothing else would keep what is read through it true."""
        self._lock.take()
        return self._lock.connection

    def next_place(self) -> int:
        """In the order of the turns, and then of the batch."""
        return self._lock.rank * 2**20 + next(self._places)

    def find(self, ids: Collection[str]) -> dict[str, Effect]:
        if unread := [id for id in ids if id not in self._effects]:
            self._read(self._by("effect", unread))
        return {id: self._effects[id] for id in ids if id in self._effects}

    def find_again(self, known: Sequence[Command]) -> list[Effect]:
        """For intents that the caller has from an earlier turn. They never change, and are costly to read."""
        if unread := {each[0].id: each for each in known if each[0].id not in self._effects}:
            for id, *cells in self._by("state", unread):
                intent, self._records[id] = unread[id]
                self._remember(Effect(intent, *cells))
            if unread.keys() - self._effects.keys():
                # Only a restore takes an effect away, and the lock says so.
                self._lock.take()
        return [self._effects[intent.id] for intent, _ in known]

    def where(self, *conditions: ColumnElement[bool]) -> list[Effect]:
        """Finds only what was stored before this turn, or has been written since."""
        return self._read(self.connection.execute(OLDEST_FIRST.where(*conditions)).all())

    def attempts(self, action_keys: Collection[str]) -> dict[str, list[Effect]]:
        """Every record that has reached the ledger under each key, oldest first."""
        if unread := [key for key in action_keys if key not in self._attempts]:
            self._attempts |= {key: [] for key in unread}
            for effect in self._read(self._by("attempts", unread)):
                self._attempts[effect.intent.action_key].append(effect)
        return {key: self._attempts[key] for key in action_keys}

    def record(self, effect: Effect) -> Record:
        if effect.id not in self._records:
            self._records[effect.id] = wire.decode(effect.intent.record)
        return self._records[effect.id]

    def add(self, effect: Effect, record: Record) -> None:
        key = effect.intent.action_key
        self.attempts([key])[key].append(effect)
        self._effects[effect.id], self._records[effect.id] = effect, record

    def move(self, effect: Effect, event: Event, **detail: Json) -> None:
        effect.state = after(effect.state, event)
        self.note(effect, event, **detail)

    def note(self, effect: Effect, event: str, **detail: Json) -> None:
        self.append(schema.history, id=effect.id, at=self.now, event=event, state=effect.state, detail=detail)

    def holders(self, names: Iterable[str]) -> dict[str, Effect]:
        """Names that are free are left out."""
        names = list(names)
        if unread := [name for name in names if name not in self._holders]:
            self._holders |= dict.fromkeys(unread) | {row[0]: row[1] for row in self._by("holder", unread)}
        held = {name: holder for name in names if (holder := self._holders[name])}
        effects = self.find(held.values())
        return {name: effects[holder] for name, holder in held.items()}

    def hold(self, name: str, effect: Effect, *, permanent: bool = False) -> None:
        """If the name is not free after all, its primary key fails the whole turn."""
        self._holders[name] = effect.id
        if permanent:
            self.append(schema.holds, name=name, holder=effect.id, permanent=True)
        else:
            self._taken[effect.id].append(name)

    def let_go(self, effect: Effect) -> list[str]:
        """Returns the names that it held."""
        if effect.id in self._holders.values():
            # The guard of what was read would miss the rows that go.
            self._lock.take()
        freed = [*self._lock.free(effect.id), *self._taken.pop(effect.id, ())]
        self._holders |= dict.fromkeys(freed)
        return freed

    def publish(self, topic: str, key: bytes | None, value: bytes, headers: Mapping[str, str | None]) -> None:
        self.published += 1
        given = {name: text for name, text in headers.items() if text is not None}
        size = len(value) + len(key or b"")
        self.append(
            schema.outbox,
            position=self._unnumbered + self.published,
            topic=topic,
            key=key,
            value=value,
            headers=given,
            size=size,
        )

    def append(self, table: Table, /, **row: Any) -> None:
        self._appended[table].append(row)

    def changes(self) -> list[Step]:
        """Those since the last call, of all that need not wait for the lock. The caller must run them."""
        for holder, names in self._taken.items():
            for name in names:
                self.append(schema.holds, name=name, holder=holder, permanent=False)
        self._taken.clear()
        changed = []
        for id, effect in self._effects.items():
            columns = _columns(effect)
            if id not in self._stored:
                self.append(schema.intents, **{name: getattr(effect.intent, name) for name in INTENT_FIELDS})
                self.append(schema.effects, id=id, **columns)
            elif columns != self._stored[id]:
                changed.append({"id": id, **columns})
            if effect.entity and columns != self._stored.get(id):
                self.stirred[effect.entity] = id
            self._stored[id] = columns
        connection, steps = self._lock.connection, []
        for table in _PARENTS_FIRST:
            steps += inserting(connection, table, self._appended.pop(table, ()))
        return steps + updating(connection, schema.effects, changed)

    def last_changes(self) -> list[Step]:
        """For the turn's end, under the lock: what turns share, and what is numbered as it is committed."""
        span = {"after": self._unnumbered, "count": self.published}
        numbering = [Step(_NUMBER, span)] if self.published else []
        history = inserting(self._lock.connection, schema.history, self._appended.pop(schema.history, ()))
        return self.accounts.changes() + history + numbering + self.last_steps

    def _read(self, rows: Sequence[Sequence[Any]]) -> list[Effect]:
        for row in rows:
            if row[0] not in self._effects:
                self._remember(Effect.from_row(row))
        return [self._effects[row[0]] for row in rows]

    def _remember(self, stored: Effect) -> None:
        self._effects[stored.id], self._stored[stored.id] = stored, _columns(stored)


_PARENTS_FIRST = [table for table in schema.metadata.sorted_tables if table is not schema.history]
_POSITION, _AFTER = schema.outbox.c.position, bindparam("after", type_=BigInteger)
_NUMBER = (
    update(schema.outbox)
    .where(_POSITION.between(_AFTER + 1, _AFTER + bindparam("count", type_=BigInteger)))
    .values(position=_POSITION - _AFTER + select(schema.head.c.outbox_end).scalar_subquery())
)
_cells = attrgetter(*EFFECT_FIELDS)


def _columns(effect: Effect) -> dict[str, Any]:
    return dict(zip(EFFECT_FIELDS, _cells(effect), strict=True))
