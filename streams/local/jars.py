"""The user's cache of jars, which is checked against the pins before every use."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from fivegate.schemas.errors import SetupError
from fivegate.streams.local.locks import FileLock
from fivegate.streams.local.pins import Pin, read_pins

OnDownload = Callable[[int, int], None]


def cached_jars(on_download: OnDownload | None = None) -> list[Path]:
    """The paths of all pinned jars, after fetching those that are missing or corrupt."""
    from platformdirs import user_cache_path

    cache = Path(os.environ.get("FIVEGATE_CACHE") or user_cache_path("fivegate")).expanduser() / "jars"
    pins = read_pins()
    try:
        if lacking := _lacking(cache, pins):
            _fill(cache, lacking, on_download or (lambda done, total: None))
    except OSError as error:
        raise SetupError(
            f"Cannot keep Kafka's jars in {cache}: {error}. Set FIVEGATE_CACHE to a writable folder."
        ) from error
    return [cache.absolute() / pin.file_name for pin in pins]


def _lacking(cache: Path, pins: list[Pin]) -> list[Pin]:
    def is_intact(pin: Pin) -> bool:
        jar = cache / pin.file_name
        return jar.exists() and pin.matches(jar.read_bytes())

    return [pin for pin in pins if not is_intact(pin)]


def _fill(cache: Path, pins: list[Pin], on_download: OnDownload) -> None:
    # Slow to import, and needed only on a first run.
    from fivegate.streams.local.download import download

    cache.mkdir(parents=True, exist_ok=True)
    draft = cache / "download.draft"
    with (
        closing(FileLock(cache / "download.lock")) as lock,
        lock.held(),
        # Another first run may have fetched them while we waited for the lock.
        closing(download(_lacking(cache, pins), on_download)) as jars,
    ):
        for pin, content in jars:
            draft.write_bytes(content)
            draft.replace(cache / pin.file_name)
