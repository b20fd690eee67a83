"""An intent, and where its effect stands."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple, Self

from sqlalchemy import select

from fivegate.reconcile.ledger.states import State
from fivegate.schemas.records.plan import Plan
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.submission import action_key
from fivegate.schemas.values import JsonObject, digest, digest_json
from fivegate.store.database import schema
from fivegate.streams.encodings import wire


@dataclass(frozen=True, slots=True)
class Intent:
    """What was authorised. `record` holds all of it, and the other fields are there to be searched."""

    id: str
    action_key: str
    attempt: str
    tenant: str | None
    contract: str
    intent: str
    person: str | None
    supersedes: str | None
    follows: str | None
    command_digest: str
    adapter: str
    record: bytes
    reserved_at: datetime
    origin: JsonObject | None = None
    proposal_digest: str | None = None
    tool: str | None = None
    # Once this is set, `record` has only its labels, its plan and its trail's digests.
    erased: JsonObject | None = None

    @classmethod
    def of(cls, record: Record) -> Self:
        """Its turn at the ledger gives it its adapter and its time."""
        envelope, contract = record.envelope, record.envelope.contract or ""
        return cls(
            id=identity(record),
            action_key=record.action_key or "",
            attempt=record.id,
            tenant=envelope.tenant,
            contract=contract,
            intent=envelope.intent or "",
            person=envelope.person,
            supersedes=envelope.supersedes and action_key(envelope.tenant, contract, envelope.supersedes),
            follows=plan_of(record)["follows"],
            command_digest=digest_json(record.command),
            adapter="",
            record=wire.encode(record),
            reserved_at=record.arrival.received_at,
            origin=record.arrival.origin.to_json(),
            proposal_digest=record.proposal_digest,
            tool=record.tool,
        )


class Command(NamedTuple):
    """A record both as it is stored and as it is read. The change is costly, and made outside a turn."""

    intent: Intent
    record: Record

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(Intent.of(record), record)

    @classmethod
    def stored(cls, intent: Intent) -> Self:
        return cls(intent, wire.decode(intent.record))


@dataclass(slots=True)
class Effect:
    intent: Intent
    system: str
    state: State = "new"
    # When it next needs work, if ever.
    due_at: datetime | None = None
    # Tells the answer to the latest call from an earlier call's.
    grant_id: str | None = None
    sends: int = 0
    # When the first call that may have had its effect was granted.
    sent_at: datetime | None = None
    # The system has been asked since the last call, and had nothing.
    asked: bool = False
    # An `indeterminate_effect` has been published.
    reported: bool = False
    # Why an operator should look.
    attention: str | None = None
    receipt: JsonObject | None = None
    receipt_id: str | None = None
    # The digest of the submission that it made to the next contract of a chain.
    follow_up: str | None = None
    settled_at: datetime | None = None
    # Why its last call left it unsent or in doubt.
    cause: str | None = None
    # The latest moment at which its last call can have ended. A repeat that had no effect does not count.
    ended_at: datetime | None = None
    # The `sent_at` of the first call that a lookup showed to have had no effect.
    first_sent_at: datetime | None = None
    # Since when the system has been taking other commands, and not this one.
    unsent_since: datetime | None = None
    # Where in `commands` it was read. See `horizon.py`.
    read_partition: int | None = None
    read_offset: int | None = None
    # The digest of the thing that it changes, and its place in the line for that. The one that is out has 0.
    entity: str | None = None
    place: int | None = None

    @property
    def id(self) -> str:
        return self.intent.id

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> Self:
        """`row` is one of `ENTRIES`."""
        return cls(Intent(*row[: len(INTENT_FIELDS)]), *row[len(INTENT_FIELDS) :])


INTENT_FIELDS = [field.name for field in fields(Intent)]
EFFECT_FIELDS = [field.name for field in fields(Effect)][1:]
ENTRIES = select(*schema.intents.c[*INTENT_FIELDS], *schema.effects.c[*EFFECT_FIELDS]).join_from(
    schema.effects, schema.intents
)
OLDEST_FIRST = ENTRIES.order_by(schema.intents.c.reserved_at)


def identity(record: Record) -> str:
    """Its origin, and enough besides to stay unique if a topic is made again and its offsets start over."""
    arrival = record.arrival
    return digest_json([arrival.origin, wire.to_milliseconds(arrival.received_at), digest(arrival.value)])[
        :32
    ]


def personal_hold(kind: str, action_key: str, person: str | None) -> str:
    """An intent that has not been seen has no known owner, so each person closes only their own."""
    return f"{kind} {digest_json([action_key, person])}"


def plan_of(record: Record) -> Plan:
    if record.plan is None:
        raise ValueError("the record names no system of record")
    return record.plan
