"""Checks and stores a user's image, before any intent exists."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from fivegate.schemas.errors import FivegateError
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.objects import Label, reference_to
from fivegate.schemas.values import digest
from fivegate.store import files
from fivegate.store.objects.examiner import Examiner
from fivegate.store.objects.media import UnfitImage
from fivegate.store.objects.storage import Objects


@dataclass(frozen=True, slots=True)
class Upload:
    """All that a submission's `context` should hold of an upload."""

    reference: str
    media_type: str
    size: int
    digest: str


class UploadRefused(FivegateError):
    """Nothing was stored. `code` is stable, and the message can be shown to whoever sent the file."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def upload(file: bytes | BinaryIO, *, tenant: str, project: str | PathLike[str] = ".") -> Upload:
    """The same bytes for the same tenant give the same reference.

    Raises `UploadRefused`, or `Unavailable` if the store or the content policy is down.
    """
    if not (0 < len(tenant) <= MAX_IDENTIFIER and tenant == tenant.encode(errors="replace").decode()):
        raise UploadRefused("bad_tenant", f"a tenant is 1 to {MAX_IDENTIFIER} characters of valid text")
    root = Path(project)
    settings = files.read_settings(root).objects
    data = file if isinstance(file, bytes) else file.read(settings.max_bytes + 1)
    if len(data) > settings.max_bytes:
        raise UploadRefused("too_large", f"it is larger than the limit of {settings.max_bytes} bytes")
    try:
        measures = Examiner(settings).measure(data)
    except UnfitImage as unfit:
        raise UploadRefused(unfit.code, str(unfit)) from None
    if measures.objection is not None:
        raise UploadRefused("content_policy", f"the content policy objects: {measures.objection}")
    if settings.location is None:
        files.state_folder(root)
    label = Label(tenant=tenant, digest=digest(data), size=len(data))
    reference = reference_to("upload", tenant, label.digest)
    Objects(settings, root).put(reference, label, data)
    return Upload(reference, measures.media_type, label.size, label.digest)
