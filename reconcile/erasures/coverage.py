"""An erasure is a rule: it covers what its subject had submitted until then, wherever that turns up."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self, get_args

from msgspec import Struct
from sqlalchemy import Connection, Row, bindparam, exists, select

from fivegate.reconcile.erasures.owners import Kind, Owner, subject
from fivegate.schemas.batches import batched
from fivegate.store.database.schema import effects, erasures, intents
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import RESUBMISSIONS

_KINDS: tuple[Kind, ...] = get_args(Kind)
_IN_USE = select(*(exists().where(erasures.c.kind == kind) for kind in _KINDS))
_AT_ONCE = 2000
# Longer than any chain with its replays.
_GENERATIONS = 50


class Erasure(Struct, frozen=True):
    """It is kept for good under these names, in Kafka too, so it has digests in place of the subject's."""

    id: str
    kind: Kind
    subject: str
    # None stands for any.
    tenant: str | None
    operator: str
    at: datetime
    # By `topic:partition`, where each topic of submissions ended. Unlike a time, no producer can set that.
    ends: dict[str, int]

    @classmethod
    def from_row(cls, row: Row[*tuple[Any, ...]]) -> Self:
        return cls(*(getattr(row, name) for name in cls.__struct_fields__))

    def is_after(self, origin: str | None, at: datetime) -> bool:
        """The time decides only where the origin is unknown, or is in a topic that was no longer read."""
        partition, _, offset = (origin or "").rpartition(":")
        return int(offset) < self.ends[partition] if partition in self.ends else at <= self.at


_NAMING = (
    select(erasures)
    .where(erasures.c.kind == bindparam("kind"), erasures.c.subject.in_(bindparam("names", expanding=True)))
    .order_by(erasures.c.at)
)


class Coverage:
    """Of the erasures that the ledger's database has; or of `only` one, which it need not have."""

    def __init__(self, connection: Connection, only: Erasure | None = None) -> None:
        self._connection, self._only = connection, only
        in_use = [kind == only.kind for kind in _KINDS] if only else connection.execute(_IN_USE).one()
        self._kinds = [kind for kind, is_used in zip(_KINDS, in_use, strict=True) if is_used]

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def suspects(self, owners: Sequence[Owner]) -> list[bool]:
        """For owners that have only their names, time and origin: whether `of` could find an erasure."""
        return [
            any(not it.origin or _is_derived(it) or each.is_after(it.origin, it.at) for each in naming)
            for it, naming in zip(owners, self._naming(owners), strict=True)
        ]

    def of(self, owners: Sequence[Owner]) -> list[Erasure | None]:
        return [
            next((each for each in naming if self._covers(each, owner)), None)
            for owner, naming in zip(owners, self._naming(owners), strict=True)
        ]

    def _naming(self, owners: Sequence[Owner]) -> list[list[Erasure]]:
        found: list[list[Erasure]] = [[] for _ in owners]
        for kind in self._kinds:
            places = defaultdict(list)
            for place, owner in enumerate(owners):
                for name in owner.subjects(kind):
                    places[name].append(place)
            for erasure in [self._only] if self._only else self._stored(kind, [*places]):
                for place in places[erasure.subject]:
                    if erasure.tenant in (None, subject(owners[place].tenant or "")):
                        found[place].append(erasure)
        return found

    def _stored(self, kind: Kind, names: list[str]) -> list[Erasure]:
        return [
            Erasure.from_row(row)
            for some in batched(names, _AT_ONCE)
            for row in self._connection.execute(_NAMING, {"kind": kind, "names": [*some]})
        ]

    def _covers(self, erasure: Erasure, owner: Owner | None) -> bool:
        """A replay or a chain's next link is as old as the submission that it came of."""
        for _ in range(_GENERATIONS):
            if owner is None:
                break
            if erasure.is_after(owner.origin, owner.at):
                return True
            if not _is_derived(owner):
                break
            if owner.replay_of and erasure.is_after(owner.replay_of, owner.at):
                return True
            owner = self._parent(owner)
        return False

    def _parent(self, owner: Owner) -> Owner | None:
        """Only an open effect still has what could be submitted again, so the ledger knows every parent."""
        query = select(*intents.c["record", "reserved_at"], effects.c.follow_up).join_from(intents, effects)
        query = query.where(intents.c.intent == owner.intent, intents.c.tenant == owner.tenant)
        for row in self._connection.execute(query).all():
            its = Owner.of(wire.decode(row.record), row.reserved_at)
            if its.origin == owner.replay_of if owner.replay_of else row.follow_up == (owner.digest or ""):
                return its
        return None


def _is_derived(owner: Owner) -> bool:
    return RESUBMISSIONS in (owner.origin or "")
