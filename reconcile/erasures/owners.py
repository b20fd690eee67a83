"""Whose a record is, and where it came from: all that decides whether an erasure covers it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple, Self

from fivegate.schemas.records.record import Record
from fivegate.schemas.values import digest

Kind = Literal["person", "intent", "tenant"]

# How `each_call` ends the intent of one of a response's calls.
_CALL = re.compile(r"#[0-9a-f]{16}\Z")
_NAMED = re.compile(rb'"(tenant|actor|on_behalf_of|intent)"\s*:\s*("(?:[^"\\]|\\.){1,1536}")')


class Owner(NamedTuple):
    tenant: str | None
    person: str | None
    intent: str | None
    # A time by which it had been submitted.
    at: datetime
    origin: str | None = None
    replay_of: str | None = None
    # Of its bytes.
    digest: str | None = None

    @classmethod
    def of(cls, record: Record, at: datetime) -> Self:
        envelope, arrival = record.envelope, record.arrival
        names = envelope.tenant, envelope.person, envelope.intent
        return cls(*names, at, str(arrival.origin), arrival.replay_of, digest(arrival.value))

    def as_written(self, submission: bytes) -> Self:
        """A submission that is broken, cut or too large has lost its labels, and is still somebody's."""
        names = _names_in(submission)
        person = names.get("on_behalf_of") or names.get("actor") or self.person
        tenant, intent = self.tenant or names.get("tenant"), self.intent or names.get("intent")
        return self._replace(tenant=tenant, person=person, intent=intent)

    def subjects(self, kind: Kind) -> Iterator[str]:
        if name := getattr(self, kind):
            yield subject(name)
            if kind == "intent" and _CALL.search(name):
                yield subject(_CALL.sub("", name))


def subject(name: str) -> str:
    return digest(name.encode(errors="replace"))


def _names_in(submission: bytes) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(submission), dict):
            return {name: value for name, value in fields.items() if isinstance(value, str)}
    names: dict[str, str] = {}
    for name, value in _NAMED.findall(submission):
        with suppress(ValueError):
            names.setdefault(name.decode(), json.loads(value))
    return names
