"""An image goes once no record that still has its content names it. Several may share one upload."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import exists, literal, select

from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.reconcile.erasures.deferred import IMAGES, deferred_in, image_of, undefer
from fivegate.reconcile.erasures.owners import subject
from fivegate.reconcile.forgetting.place import Place
from fivegate.reconcile.forgetting.progress import note_progress, progress
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.values import format_time, parse_time
from fivegate.store.database.schema import erasures, sweeps
from fivegate.store.objects.storage import Objects, Stored

_AGE = "images age"
# Finding what is in use reads all of a tenant's records, so images go by age in few, large rounds.
_ROUNDS, _LONGEST_PAUSE = 10, timedelta(days=1)


class Images:
    """`places` opens every place whose records may name an image."""

    def __init__(
        self, root: Path, ledger: Ledger, places: Callable[[], AbstractContextManager[Sequence[Place]]]
    ) -> None:
        self._ledger, self._database, self._places = ledger, ledger.database, places
        self._objects = Objects(ledger.settings.objects, root)

    def run(self, *, by_age: bool = True) -> Iterator[None]:
        # Each with the time after which storing it again shows that somebody still wants it.
        doomed: dict[Stored, datetime] = {}
        reached, now = {}, self._ledger.clock()
        if by_age and (cutoff := self._cutoff(now)):
            doomed |= {each: cutoff for each in self._objects.stored() if each.written_at < cutoff}
            reached[_AGE] = format_time(now)
        for name, erasure in self._new_of_tenants().items():
            reached[name] = format_time(now)
            doomed |= dict.fromkeys(self.of_tenant(erasure), erasure.at)
        named = list(deferred_in(self._database, IMAGES))
        for key, cause in (each for some in named for each in some.causes.items()):
            for each in self.named(key):
                # An asset is its effect's, however late it was made.
                is_asset = each.reference.startswith("asset-")
                doomed[each] = each.written_at if is_asset or cause is None else cause.at
        yield from self._erase_unused(doomed)
        for some in named:
            undefer(self._database, IMAGES, some.causes, some.stamps)
        note_progress(self._database, reached)

    def named(self, key: str) -> list[Stored]:
        return self._objects.stored_as(*image_of(key))

    def of_tenant(self, erasure: Erasure) -> list[Stored]:
        stored = self._objects.stored()
        return [each for each in stored if each.is_of(erasure.subject) and each.written_at <= erasure.at]

    def _new_of_tenants(self) -> dict[str, Erasure]:
        """By their names among the sweeps."""
        name = literal("images erasure ") + erasures.c.id
        query = select(name.label("name"), erasures).where(erasures.c.kind == "tenant")
        with self._database.transaction() as connection:
            rows = connection.execute(query.where(~exists().where(sweeps.c.name == name)))
            return {row.name: Erasure.from_row(row) for row in rows}

    def _cutoff(self, now: datetime) -> datetime | None:
        """None unless a round is due."""
        if (retention := self._ledger.settings.retention) is None:
            return None
        last, pause = progress(self._database, _AGE), min(retention / _ROUNDS, _LONGEST_PAUSE)
        return None if last and now < parse_time(last) + pause else now - retention

    def _erase_unused(self, doomed: dict[Stored, datetime]) -> Iterator[None]:
        unused = {each.reference: each for each in doomed}
        if unused:
            with self._places() as places:
                for place in places:
                    yield from _strike_used(place, unused)
        for each in unused.values():
            self._objects.erase(each, unless_after=doomed[each])
            yield


def _strike_used(place: Place, unused: dict[str, Stored]) -> Iterator[None]:
    folders = {each.tenant: each for each in unused.values()}.values()
    for labels in place.walk():
        tenants = {row.tenant for row in labels if row.tenant}
        tenants = {name for name in tenants if any(each.is_of(subject(name)) for each in folders)}
        for items in place.items({row.key for row in labels if row.tenant in tenants}):
            for key in (key for item in items for key in item.images):
                unused.pop(image_of(key)[1], None)
            yield
            if not unused:
                return
        yield
