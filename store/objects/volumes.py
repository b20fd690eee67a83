"""A folder or an S3 bucket, as named files that appear whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.settings.objects import ObjectSettings, S3Settings

DEFAULT_FOLDER = ".fivegate/objects"

# Our callers wait and try again, so the client should not also do so.
_S3_CLIENT = {"connect_timeout": 5, "read_timeout": 15, "retries": {"total_max_attempts": 1}}


class File(NamedTuple):
    size: int
    # None if the file is larger than the reader would take.
    data: bytes | None


class Volume:
    """Connects to nothing until it is used. Any fault of the place is `Unavailable`."""

    def __init__(self, settings: ObjectSettings, root: Path) -> None:
        self._settings, self._name = settings, settings.location or DEFAULT_FOLDER
        if settings.on_s3:
            if find_spec("s3fs") is None:
                raise SetupError("objects on S3 need the extra: install fivegate[s3]")
            self._base = self._name.removeprefix("s3://").rstrip("/")
            self._container = self._base.partition("/")[0]
        else:
            self._base = self._container = str((root / self._name).absolute())

    def read(self, name: str, most: int) -> File | None:
        path = f"{self._base}/{name}"
        with self._reaching():
            try:
                size = self._files.size(path)
                if size > most:
                    return File(size, None)
                return File(size, self._files.cat_file(path, start=0, end=size) if size else b"")
            except FileNotFoundError:
                self._require_container()
                return None

    def write(self, name: str, data: bytes, *, replace: bool) -> None:
        """Without `replace`, the first write wins and later ones change nothing."""
        path = f"{self._base}/{name}"
        with self._reaching():
            if self._settings.on_s3:
                with suppress(FileExistsError):
                    self._files.pipe_file(path, data, mode="overwrite" if replace else "create")
            else:
                self._require_container()
                _write_durably(Path(path), data, replace)

    def times(self, folder: str = "") -> dict[str, datetime]:
        """When each file was last written, at any depth, by its name."""
        with self._reaching():
            self._require_container()
            base = self._files._strip_protocol(self._base)
            found = self._files.find(f"{base}/{folder}".rstrip("/"), detail=True)
            return {
                path.removeprefix(f"{base}/"): its.get("LastModified")
                or datetime.fromtimestamp(its["mtime"], UTC)
                for path, its in found.items()
            }

    def delete(self, folder: str, names: Iterable[str]) -> None:
        """In their order, and then their folder if that is empty."""
        with self._reaching():
            for name in names:
                with suppress(FileNotFoundError):
                    self._files.rm_file(f"{self._base}/{name}")
        if not self._settings.on_s3:
            with suppress(OSError):
                Path(self._base, folder).rmdir()

    @cached_property
    def _files(self) -> Any:
        # Slow to import, and most workers never meet an object.
        import fsspec

        if not self._settings.on_s3:
            return fsspec.filesystem("file")
        s3 = self._settings.s3 or S3Settings()
        files = fsspec.filesystem(
            "s3",
            key=s3.key,
            secret=s3.secret,
            endpoint_url=s3.endpoint,
            client_kwargs={"region_name": s3.region},
            config_kwargs=_S3_CLIENT,
            use_listings_cache=False,
            skip_instance_cache=True,
        )
        files.retries = 1
        return files

    def _require_container(self) -> None:
        """A lost mount or a misspelt bucket must not pass for an empty store."""
        if self._settings.location is not None and not self._files.exists(self._container):
            raise Unavailable(
                f"the object store {self._name} is not there; create it, or correct the settings"
            )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            raise
        except Exception as error:
            # S3's client has no one base for its errors, and their text can hold a signed request.
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else None
            raise Unavailable(
                f"the object store {self._name} cannot be used: {cause or type(error).__name__}"
            ) from None


def _write_durably(path: Path, data: bytes, replace: bool) -> None:
    """fsspec writes a local file in place and does not flush it, so a crash could leave half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            with suppress(FileExistsError):
                path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
