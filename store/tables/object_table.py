"""A table whose rows are stored objects' properties, measured from their bytes at each fetch."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fivegate.schemas.records.rows import BrokenRow, Row, RowKey, Rows
from fivegate.schemas.settings.objects import ObjectSettings
from fivegate.schemas.settings.tables import OBJECT_COLUMNS
from fivegate.schemas.values import digest
from fivegate.store.objects.examiner import Examiner, PolicyFailed
from fivegate.store.objects.media import UnfitImage
from fivegate.store.objects.storage import DamagedObject, Objects

# Each may hold one decoded picture.
_THREADS = 4


class ObjectTable:
    def __init__(self, settings: ObjectSettings, root: Path) -> None:
        self._objects, self._examiner = Objects(settings, root), Examiner(settings)

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        wanted = list(dict.fromkeys(keys))
        with ThreadPoolExecutor(_THREADS) as pool:
            return {key: row for key, row in zip(wanted, pool.map(self._row, wanted), strict=True) if row}

    def _row(self, key: RowKey) -> Row | BrokenRow | None:
        try:
            return None if key.tenant is None else self._measure(key.tenant, str(key.key[0]))
        except (DamagedObject, PolicyFailed) as error:
            return BrokenRow(str(error))

    def _measure(self, tenant: str, reference: str) -> Row | None:
        """An object with a problem has no type or dimensions, so a rule on those cannot pass it."""
        if (label := self._objects.label(tenant, reference)) is None:
            return None
        size, data = self._objects.read(tenant, reference, label)
        row: Row = dict.fromkeys(OBJECT_COLUMNS)
        row.update(reference=reference, tenant=label.tenant, intent=label.intent, size=size)
        if data is None:
            return row | {"problem": "too_large"}
        row["digest"] = digest(data)
        if row["digest"] != label.digest:
            return row | {"problem": "altered"}
        try:
            return row | self._examiner.measure(data)._asdict()
        except UnfitImage as unfit:
            return row | {"problem": unfit.code}
