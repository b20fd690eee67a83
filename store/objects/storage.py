"""The object store: bytes and their label, under a tenant and a reference."""

import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from fivegate.schemas.errors import FivegateError
from fivegate.schemas.settings.objects import REFERENCE, Label, ObjectSettings
from fivegate.schemas.values import digest
from fivegate.store.objects.volumes import File, Volume

_LABEL = "label.json"
# A label holds a command, which can be as large as the largest submission.
_MAX_LABEL_BYTES = 2**25
_FILE = re.compile(rf"([a-z0-9_]*-[0-9a-f]{{32}})/({REFERENCE.pattern})/[^/]+")


class Stored(NamedTuple):
    """An object, or what a crash left of one."""

    # The folder's name.
    tenant: str
    reference: str
    written_at: datetime

    def is_of(self, tenant_digest: str) -> bool:
        return self.tenant.endswith(tenant_digest[:32])


class DamagedObject(FivegateError):
    """Something other than fivegate has changed the store."""


class Objects:
    """Safe across threads and processes. A store that is down raises `Unavailable`."""

    def __init__(self, settings: ObjectSettings, root: Path) -> None:
        self._volume, self._max_bytes = Volume(settings, root), settings.max_bytes

    def prepare(self, tenant: str, reference: str) -> None:
        """Prove that the place can be written to. No object exists there until `put`."""
        self._volume.write(f"{_folder(tenant, reference)}/prepared", b"", replace=True)

    def put(self, reference: str, label: Label, data: bytes) -> Label:
        """The first object under a reference stays. Returns the label of that one."""
        folder = _folder(label.tenant, reference)
        # The bytes are named by their digest, so rivals cannot mix, and the label makes the object exist.
        self._volume.write(f"{folder}/{label.digest}", data, replace=True)
        self._volume.write(f"{folder}/{_LABEL}", label.model_dump_json().encode(), replace=False)
        if (kept := self.label(label.tenant, reference)) is None:
            raise DamagedObject(f"the label of {reference} has gone")
        return kept

    def label(self, tenant: str, reference: str) -> Label | None:
        """Any text may be given as a reference. What is not one of ours names nothing."""
        if not REFERENCE.fullmatch(reference):
            return None
        if (file := self._volume.read(f"{_folder(tenant, reference)}/{_LABEL}", _MAX_LABEL_BYTES)) is None:
            return None
        try:
            return Label.model_validate_json(file.data or b"")
        except ValidationError:
            raise DamagedObject(f"the label of {reference} cannot be read") from None

    def read(self, tenant: str, reference: str, label: Label) -> File:
        """The bytes as they are now, which the caller must measure for itself."""
        file = self._volume.read(f"{_folder(tenant, reference)}/{label.digest}", self._max_bytes)
        if file is None:
            raise DamagedObject(f"the bytes of {reference} have gone")
        return file

    def verified(self, tenant: str, reference: str, expected: str) -> bytes | None:
        """The object's bytes, only if they are the tenant's and have the expected digest."""
        try:
            label = self.label(tenant, reference)
            data = self.read(tenant, reference, label).data if label and label.tenant == tenant else None
        except DamagedObject:
            return None
        return data if data is not None and digest(data) == expected else None

    def stored(self) -> list[Stored]:
        """All of every tenant's. Files that are not ours are left out."""
        return _objects_among(self._volume.times())

    def stored_as(self, tenant: str, reference: str) -> list[Stored]:
        return _objects_among(self._volume.times(_folder(tenant, reference)))

    def holds(self, stored: Stored) -> bool:
        return bool(self._volume.times(f"{stored.tenant}/{stored.reference}"))

    def erase(self, stored: Stored, *, unless_after: datetime) -> None:
        """It stays if it has been written since that time, as when the same bytes are uploaded again."""
        times = self._volume.times(folder := f"{stored.tenant}/{stored.reference}")
        if all(time <= unless_after for time in times.values()):
            # The label first, so that no reader finds an object without its bytes.
            self._volume.delete(folder, sorted(times, key=lambda name: not name.endswith(_LABEL)))


def _objects_among(times: dict[str, datetime]) -> list[Stored]:
    matches = ((_FILE.fullmatch(name), time) for name, time in sorted(times.items(), key=lambda it: it[1]))
    latest = {(match[1], match[2]): time for match, time in matches if match}
    return [Stored(*place, time) for place, time in latest.items()]


def _folder(tenant: str, reference: str) -> str:
    """The letters are for people. The digest alone keeps tenants apart, whatever their names hold."""
    if not REFERENCE.fullmatch(reference):
        raise ValueError("not a reference")
    letters = re.sub(r"[^a-z0-9]+", "_", tenant.lower())[:40]
    return f"{letters}-{digest(tenant.encode())[:32]}/{reference}"
