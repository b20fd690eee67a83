"""Confluent's frame: a zero byte, and a schema's id in four more. No JSON text begins so."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal, NamedTuple, TypeAlias

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.settings.encodings import Encoding, SchemaRegistrySettings

Kind: TypeAlias = Literal["submission", "outcome"]

MAGIC = b"\0"
_FRAME_BYTES = 5
_NO_SUCH_SCHEMA = 40403
# A producer that repeats an unknown id must not cost a request for each record.
_UNKNOWN_SECONDS = 10


class BadFrame(Exception):
    """The fault of one record. The message quotes none of its content."""


class _Denied(SetupError):
    """The registry knows this client, and refuses it something."""


class Framed(NamedTuple):
    # None for JSON, which needs no schema to be read.
    avro_schema: str | None
    body: bytes


@cache
def shipped(kind: Kind, encoding: Encoding) -> str:
    name = f"{kind}.avsc" if encoding == "avro" else f"{kind}.schema.json"
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


class Frames:
    """An id never changes its meaning, so what the registry has once answered outlasts any outage."""

    def __init__(self, settings: SchemaRegistrySettings) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ModuleNotFoundError as error:
            raise SetupError(f"schema_registry needs {error.name}; install fivegate[avro]") from None
        try:
            # The caller does the waiting, so that it can keep its place in its group and hear a stop.
            defaults = {"timeout": 5, "max.retries": 0}
            self._client = SchemaRegistryClient({**defaults, **settings.client, "url": settings.url})
        except (ValueError, TypeError, OSError) as error:
            complaint = "a URL must begin with http" if "Invalid url" in str(error) else error
            raise SetupError(f"schema_registry: {complaint}") from None
        self.settings = settings
        self._frames: dict[str, bytes] = {}
        self._known: dict[int, tuple[str | None, str]] = {}
        self._ask_once = lru_cache(1000)(lambda id, _period: self._ask(id))

    def frame(self, topic: str, kind: Kind, encoding: Encoding) -> bytes:
        """What goes before each value that fivegate writes to `topic`."""
        if topic not in self._frames:
            self._frames[topic] = MAGIC + self._id(f"{topic}-value", kind, encoding).to_bytes(4)
        return self._frames[topic]

    def open(self, value: bytes) -> Framed:
        if len(value) < _FRAME_BYTES:
            raise BadFrame("the record ends inside its schema's id")
        id = int.from_bytes(value[1:_FRAME_BYTES], signed=True)
        if id >= 0 and id not in self._known and self._ask_once(id, time.monotonic() // _UNKNOWN_SECONDS):
            raise BadFrame(f"the Schema Registry does not let fivegate read the schema with the id {id}")
        if id not in self._known:
            raise BadFrame(f"the Schema Registry has no schema with the id {id}")
        type, text = self._known[id]
        if type not in ("AVRO", "JSON"):
            raise BadFrame(f"the schema with the id {id} is {type}, not Avro or JSON")
        return Framed(text if type == "AVRO" else None, value[_FRAME_BYTES:])

    def _ask(self, id: int) -> bool:
        """True if this schema alone is denied. A record chooses its id, and must not stop the gate by it."""
        try:
            self._learn(id)
        except _Denied:
            if self._is_let_in():
                return True
            raise
        return False

    def _is_let_in(self) -> bool:
        with suppress(_Denied):
            with _faults("the list of subjects", harmless=404):
                self._client.get_subjects(limit=1)
            return True
        # A client may be allowed schemas and no list.
        for id in [*self._known][-1:]:
            self._client.clear_caches()
            with suppress(_Denied):
                self._learn(id)
                return True
        return False

    def _learn(self, id: int) -> None:
        with _faults(f"the schema with the id {id}", harmless=_NO_SUCH_SCHEMA):
            schema = self._client.get_schema(id)
            if schema.schema_str is None:
                # The client would remember this answer for good.
                self._client.clear_caches()
                raise LookupError
            self._known[id] = schema.schema_type, schema.schema_str

    def _id(self, subject: str, kind: Kind, encoding: Encoding) -> int:
        from confluent_kafka.schema_registry import Schema

        schema = Schema(shipped(kind, encoding), encoding.upper())
        with _faults(f"the subject {subject}"):
            if self.settings.registers:
                return int(self._client.register_schema(subject, schema))
            found = self._client.lookup_schema(subject, schema).schema_id
            if found is None:
                raise LookupError
            return int(found)


@contextmanager
def _faults(about: str, harmless: int | None = None) -> Iterator[None]:
    """The client's own messages are left out, since they can hold its URL, and so a password."""
    from confluent_kafka.schema_registry.error import SchemaRegistryError

    try:
        yield
    except SchemaRegistryError as error:
        if harmless is not None and error.error_code == harmless:
            return
        status = error.http_status_code
        answer = f"the Schema Registry answers {status} (code {error.error_code}) for {about}"
        if status == 401:
            # As while a secret is being rotated.
            raise Unavailable(f"{answer}: if that lasts, correct schema_registry.client") from None
        if status == 403:
            raise _Denied(f"{answer}: grant this client the permission") from None
        if status in (409, 422):
            remedy = "it holds a schema that ours cannot follow; delete it, or set its compatibility to NONE"
        elif error.error_code in (40401, _NO_SUCH_SCHEMA):
            remedy = "register fivegate's schema there, or set schema_registry.register to true"
        else:
            raise Unavailable(answer) from None
        raise SetupError(f"{answer}: {remedy}") from None
    except Exception as error:
        raise Unavailable(f"no answer from the Schema Registry ({type(error).__name__})") from None
