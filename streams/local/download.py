"""Fetching pinned jars from a Maven repository, several at a time."""

import os
from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue
from threading import Event, Thread

import requests
from jgo.constants import MAVEN_CENTRAL_URL

from fivegate.schemas.errors import SetupError
from fivegate.streams.local.pins import Pin

_CONNECTIONS = 8
_CHUNK_BYTES = 256 * 1024
_TIMEOUT_SECONDS = 30
_REMEDY = "set FIVEGATE_MAVEN_REPOSITORY to the URL of a mirror that has it."

# More bytes have come, a jar is complete, or a worker has failed.
_News = int | tuple[Pin, bytes] | Exception


def download(
    pins: list[Pin], on_progress: Callable[[int, int], None]
) -> Generator[tuple[Pin, bytes], None, None]:
    """Yield each jar that matches its pin. `on_progress` is called on the caller's thread."""
    waiting: SimpleQueue[Pin] = SimpleQueue()
    for pin in sorted(pins, key=lambda pin: -pin.size):
        waiting.put(pin)
    news: SimpleQueue[_News] = SimpleQueue()
    cancelled = Event()
    jars_left, done, total = len(pins), 0, sum(pin.size for pin in pins)
    try:
        for _ in pins[:_CONNECTIONS]:
            # Daemons, so that a stalled connection does not hold up Ctrl-C.
            Thread(target=_work, args=(waiting, news, cancelled), daemon=True).start()
        while jars_left:
            match news.get():
                case int(count):
                    done += count
                    on_progress(done, total)
                case Exception() as error:
                    raise error
                case jar:
                    jars_left -= 1
                    yield jar
    finally:
        cancelled.set()


def _work(waiting: SimpleQueue[Pin], news: SimpleQueue[_News], cancelled: Event) -> None:
    try:
        with requests.Session() as http:
            while not cancelled.is_set():
                pin = waiting.get_nowait()
                news.put((pin, _fetch(http, pin, news.put)))
    except Empty:
        return
    except Exception as error:
        news.put(error)


def _fetch(http: requests.Session, pin: Pin, on_bytes: Callable[[int], None]) -> bytes:
    repository = (os.environ.get("FIVEGATE_MAVEN_REPOSITORY") or MAVEN_CENTRAL_URL).rstrip("/")
    # A mirror's URL may hold a password, and so may the text of any error from requests.
    source = f"{pin.file_name} from {repository.rpartition('@')[2]}"
    content = bytearray()
    try:
        with http.get(f"{repository}/{pin.repository_path}", stream=True, timeout=_TIMEOUT_SECONDS) as reply:
            if not reply.ok:
                raise SetupError(
                    f"Cannot download {source} (HTTP {reply.status_code}). Try again, or {_REMEDY}"
                )
            for chunk in reply.iter_content(_CHUNK_BYTES):
                content += chunk
                if len(content) > pin.size:
                    break
                on_bytes(len(chunk))
    except requests.RequestException as error:
        raise SetupError(
            f"Cannot download {source} ({type(error).__name__}). "
            f"The local broker needs the network once: connect, or {_REMEDY}"
        ) from None
    if not pin.matches(jar := bytes(content)):
        raise SetupError(f"Refused {source}: its SHA-256 is not the pinned one. Try again, or {_REMEDY}")
    return jar
