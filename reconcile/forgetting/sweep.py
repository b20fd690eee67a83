"""Finds what must go from one database, and has it erased. It can be cut short, and run twice at once."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Self

from sqlalchemy import func, select

from fivegate.reconcile.erasures.coverage import Coverage, Erasure
from fivegate.reconcile.erasures.deferred import IMAGES, defer, deferred_in, undefer
from fivegate.reconcile.forgetting.in_journal import Outcomes, Submissions
from fivegate.reconcile.forgetting.in_ledger import Defects, Effects, Notes, Replays, Reviews
from fivegate.reconcile.forgetting.place import WINDOW, AnyRow, Doomed, Item, Place
from fivegate.reconcile.forgetting.progress import note_progress, progress
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.values import format_time, parse_time
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import erasures, history

_LONG_AGO = datetime.fromtimestamp(0, UTC)
# A row's time is from before its commit, and by another clock.
_OVERLAP = timedelta(seconds=20)
_LONGEST_PAUSE = timedelta(minutes=1)
_LAST_STEP = select(func.max(history.c.number))


class Sweep:
    """Each method yields after a little work, so that its caller can stop."""

    def __init__(self, name: str, places: Sequence[Place]) -> None:
        self._name, self.places = name, places
        self._ledger, self.database = places[0].ledger, places[0].database
        self._has_served_an_erasure = False

    @classmethod
    def of_ledger(cls, ledger: Ledger) -> Self:
        return cls("ledger", [place(ledger) for place in (Defects, Replays, Effects, Reviews)])

    @classmethod
    def of_journal(cls, ledger: Ledger, database: Database) -> Self:
        return cls("journal", [place(ledger, database) for place in (Submissions, Outcomes)])

    def run(self, *, by_age: bool = True) -> Iterator[None]:
        yield from self._for_new_erasures()
        for place in self.places:
            if isinstance(place, Effects):
                yield from self._for_new_effects(place)
            if by_age:
                yield from self._by_age(place)
            yield from self._for_deferred(place, by_age)
        if self._has_served_an_erasure:
            self.database.drop_leftovers(rewrite=True)

    def _for_new_erasures(self) -> Iterator[None]:
        """One that the ledger has lost and learnt again is new too, since content may have come meanwhile."""
        with self._ledger.database.transaction() as connection:
            count, latest = connection.execute(select(func.count(), func.max(erasures.c.noted_at))).one()
        name = f"{self._name} erasures"
        if not count or progress(self.database, name) == (reached := f"{count} {format_time(latest)}"):
            return
        # Any later turn knows of them, and any earlier one has now been committed.
        with self._ledger.turn() as turn:
            steps = {f"{self._name} history": str(turn.connection.scalar(_LAST_STEP) or 0)}
        for place in self.places:
            for labels in place.walk():
                yield from self._erase_covered(place, labels)
        note_progress(self.database, {name: reached} | steps)

    def _for_new_effects(self, place: Effects) -> Iterator[None]:
        """A record that was on its way is carried out, and erased after. Steps are numbered as committed."""
        name = f"{self._name} history"
        reached = int(progress(self.database, name) or 0)
        with self.database.transaction() as connection:
            end = connection.scalar(_LAST_STEP) or 0
            if end <= reached or not Coverage(connection):
                return
        for start in range(reached, end, WINDOW):
            query = select(history.c.id).where(history.c.number.between(start + 1, start + WINDOW))
            with self.database.transaction() as connection:
                ids = set(connection.scalars(query))
            yield from self._erase_covered(place, place.labelled(ids))
        note_progress(self.database, {name: str(end)})

    def _by_age(self, place: Place) -> Iterator[None]:
        name, retention = f"{type(place).__name__.lower()} age", self._ledger.settings.retention
        reached = progress(self.database, name)
        if retention is None:
            # Old rows may come meanwhile, so a retention that is set again starts over.
            note_progress(self.database, {name: ""} if reached else {})
            return
        start, cutoff = parse_time(reached) if reached else _LONG_AGO, self._ledger.clock() - retention
        if abs(cutoff - start) < min(retention / 10, _LONGEST_PAUSE):
            return
        for labels in place.walk((start - _OVERLAP, cutoff)):
            yield from self._erase_ready(place, labels, dict.fromkeys(row.key for row in labels))
            note_progress(self.database, {name: format_time(labels[-1].place_0)} if labels else {})
        note_progress(self.database, {name: format_time(cutoff)})

    def _for_deferred(self, place: Place, by_age: bool) -> Iterator[None]:
        for every, stamps in deferred_in(self._ledger.database, place.name):
            causes = {key: it for key, it in every.items() if it or by_age}
            yield from self._erase_ready(place, place.labelled(causes), causes, is_deferred=True)
            gone = causes.keys() - {row.key for row in place.labelled(causes)}
            undefer(self._ledger.database, place.name, gone, stamps)

    def _erase_covered(self, place: Place, labels: Sequence[AnyRow]) -> Iterator[None]:
        for doomed in covered(place, labels):
            self._erase(place, doomed)
            yield
        yield

    def _erase_ready(
        self,
        place: Place,
        labels: Sequence[AnyRow],
        causes: Mapping[str, Erasure | None],
        *,
        is_deferred: bool = False,
    ) -> Iterator[None]:
        """The labels show most of those that must wait, which saves reading them."""
        ready = {row.key: None for row in labels if self._may_go(place, row.settled_at, causes[row.key])}
        if not is_deferred:
            _defer(self._ledger, place.name, {it.key: causes[it.key] for it in labels if it.key not in ready})
        for items in place.items(ready):
            self._erase(place, [(item, causes[item.key]) for item in items])
            yield
        yield

    def _erase(self, place: Place, doomed: Doomed) -> None:
        ready = [(item, it) for item, it in doomed if self._may_go(place, item.settled_at, it)]
        erased = erase_items(place, ready)
        self._has_served_an_erasure |= any(erasure for item, erasure in ready if item.key in erased)
        # An effect can be open again by now. Any other that was ready has gone, or is another's.
        done = erased if place.spares_open else {item.key for item, _ in ready}
        _defer(self._ledger, place.name, {item.key: it for item, it in doomed if item.key not in done})

    def _may_go(self, place: Place, settled_at: datetime | None, erasure: Erasure | None) -> bool:
        if erasure:
            return settled_at is not None or not place.spares_open
        retention = self._ledger.settings.retention
        return bool(settled_at and retention and settled_at < self._ledger.clock() - retention)


def covered(
    place: Place, labels: Sequence[AnyRow], only: Erasure | None = None
) -> Iterator[list[tuple[Item, Erasure]]]:
    """A few at a time."""
    database = place.ledger.database
    with database.transaction() as connection:
        suspects = Coverage(connection, only).suspects([*map(place.owner_in, labels)])
    keys = {row.key: None for row, it in zip(labels, suspects, strict=True) if it or row.person is None}
    for items in place.items(keys):
        with database.transaction() as connection:
            found = Coverage(connection, only).of([item.owner for item in items])
        yield [(item, erasure) for item, erasure in zip(items, found, strict=True) if erasure]


def erase_items(place: Place, doomed: Doomed) -> set[str]:
    """With the notes about them, and their images. Returns the keys of those that it erased."""
    images = {key: erasure for item, erasure in doomed if erasure for key in item.images}
    records = {item.record: erasure for item, erasure in doomed if erasure}
    # First, since only the content leads to them, and this may be cut short.
    _defer(place.ledger, IMAGES, images)
    # The notes of release 0.1.0 do not say whose record they are about.
    for notes in () if isinstance(place, Notes) else (Defects(place.ledger), Replays(place.ledger)):
        for items in notes.items(records):
            erase_items(notes, [(item, records[item.key]) for item in items])
    erased = set(place.erase(doomed)) if doomed else set()
    # Again, since another process may have found them in use by these very records.
    _defer(place.ledger, IMAGES, images)
    return erased


def _defer(ledger: Ledger, place: str, causes: Mapping[str, Erasure | None]) -> None:
    if causes:
        with ledger.database.writing() as connection:
            defer(connection, place, causes)
