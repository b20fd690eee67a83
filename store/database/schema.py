"""fivegate's own tables, as they stand after the last migration."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)

# The number of the last migration that this release has.
REVISION = 6
VERSION_TABLE = "fivegate_migrations"


class Time(TypeDecorator[datetime]):
    """SQLite keeps no zone, so every time goes in and comes out in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


_Json = JSON(none_as_null=True)
_Serial = BigInteger().with_variant(Integer, "sqlite")
_INTENT = "fivegate_intents.id"

metadata = MetaData()


def erased() -> Column[Any]:
    """Set once the row's content has gone: when, by whom, and what it held."""
    return Column("erased", _Json)


# One row. Every writer updates it first, and so they take turns.
head = Table(
    "fivegate_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("oldest_reader", Integer, nullable=False),
    Column("prefix", Text),
    Column("writes", BigInteger, nullable=False),
    Column("written_at", Time),
    Column("outbox_end", BigInteger, nullable=False),
    Column("restored", Boolean, nullable=False),
)

# How far `commands` has been read. If Kafka's offsets are further on, writes have been lost.
progress = Table(
    "fivegate_progress",
    metadata,
    Column("topic_id", Text, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("next_offset", BigInteger, nullable=False),
)

# What was authorised: one row for each record that reached the ledger. Only an erasure changes it.
intents = Table(
    "fivegate_intents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("action_key", Text, nullable=False, index=True),
    Column("attempt", Text, nullable=False),
    Column("tenant", Text),
    Column("contract", Text, nullable=False),
    Column("intent", Text, nullable=False, index=True),
    Column("person", Text),
    Column("supersedes", Text),
    Column("follows", Text),
    Column("command_digest", Text, nullable=False),
    Column("adapter", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Column("reserved_at", Time, nullable=False, index=True),
    # Where the record was first read, and what it asked for. Release 0.1.0 noted none of these.
    Column("origin", _Json),
    Column("proposal_digest", Text),
    Column("tool", Text),
    erased(),
)

# Where each intent stands. Settled rows are in neither partial index, so they cost the sweeper nothing.
effects = Table(
    "fivegate_effects",
    metadata,
    Column("id", Text, ForeignKey(_INTENT), primary_key=True),
    Column("system", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("due_at", Time),
    Column("grant_id", Text),
    Column("sends", Integer, nullable=False),
    Column("sent_at", Time),
    Column("asked", Boolean, nullable=False),
    Column("reported", Boolean, nullable=False),
    Column("attention", Text),
    Column("receipt", _Json),
    Column("receipt_id", Text, index=True),
    Column("follow_up", Text),
    Column("settled_at", Time),
    Column("cause", Text),
    Column("ended_at", Time),
    Column("first_sent_at", Time),
    Column("unsent_since", Time),
    Column("read_partition", Integer),
    Column("read_offset", BigInteger),
    Column("entity", Text),
    Column("place", BigInteger),
    Index(
        "ix_fivegate_effects_line",
        "entity",
        "place",
        sqlite_where=text("entity IS NOT NULL AND settled_at IS NULL"),
        postgresql_where=text("entity IS NOT NULL AND settled_at IS NULL"),
    ),
    Index(
        "ix_fivegate_effects_due",
        "system",
        "state",
        "due_at",
        sqlite_where=text("due_at IS NOT NULL"),
        postgresql_where=text("due_at IS NOT NULL"),
    ),
    Index(
        "ix_fivegate_effects_attention",
        "attention",
        sqlite_where=text("attention IS NOT NULL"),
        postgresql_where=text("attention IS NOT NULL"),
    ),
)

# What only one intent may have: an action key, an entity, the right to edit an earlier intent.
holds = Table(
    "fivegate_holds",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, ForeignKey(_INTENT), nullable=False, index=True),
    Column("permanent", Boolean, nullable=False),
)

history = Table(
    "fivegate_history",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("id", Text, ForeignKey(_INTENT), nullable=False, index=True),
    Column("at", Time, nullable=False),
    Column("event", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("detail", _Json, nullable=False),
    erased(),
)

# In these three, an empty tenant or scope stands for none; in `limits`, for any.
accounts = Table(
    "fivegate_accounts",
    metadata,
    Column("budget", Text, primary_key=True),
    Column("tenant", Text, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("period", Text, primary_key=True),
    Column("reserved", BigInteger, nullable=False),
    Column("spent", BigInteger, nullable=False),
    Column("contract_limit", BigInteger),
    Column("ends_at", Time, index=True),
    CheckConstraint("reserved >= 0 AND spent >= 0", name="fivegate_accounts_not_negative"),
)

reservations = Table(
    "fivegate_reservations",
    metadata,
    Column("id", Text, ForeignKey(_INTENT), primary_key=True),
    Column("budget", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("period", Text, nullable=False),
    Column("estimate", BigInteger, nullable=False),
    Column("price", _Json),
)

settlements = Table(
    "fivegate_settlements",
    metadata,
    Column("id", Text, ForeignKey(_INTENT), primary_key=True),
    Column("budget", Text, primary_key=True),
    Column("units", BigInteger, nullable=False),
    Column("basis", Text, nullable=False),
)

# The newest row for a budget, tenant and scope is the one in force.
limits = Table(
    "fivegate_limits",
    metadata,
    Column("number", _Serial, primary_key=True),
    Column("budget", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("units", BigInteger, nullable=False),
    Column("set_by", Text, nullable=False),
    Column("set_at", Time, nullable=False),
    Index("ix_fivegate_limits_place", "budget", "tenant", "scope"),
)

# Finished Kafka writes. Positions have no gaps, and follow the order of commits.
outbox = Table(
    "fivegate_outbox",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("topic", Text, nullable=False),
    Column("key", LargeBinary),
    Column("value", LargeBinary, nullable=False),
    Column("headers", _Json, nullable=False),
    Column("size", Integer, nullable=False),
)

requests = Table(
    "fivegate_requests",
    metadata,
    Column("id", Text, primary_key=True),
    Column("review_key", Text, nullable=False),
    Column("command_digest", Text, nullable=False),
    Column("round", Integer, nullable=False),
    Column("origin", Text, nullable=False),
    Column("tenant", Text),
    Column("contract", Text, nullable=False),
    Column("intent", Text),
    Column("actor", Text),
    Column("person", Text),
    Column("follows", Text),
    Column("reasons", _Json, nullable=False),
    Column("outcome", LargeBinary, nullable=False),
    Column("requested_at", Time, nullable=False, index=True),
    Column("open", Boolean, nullable=False),
    Column("kind", Text, nullable=False, server_default="review"),
    erased(),
    UniqueConstraint("review_key", "command_digest", "round", name="fivegate_requests_once"),
    Index("ix_fivegate_requests_queue", "open", "kind", "requested_at"),
    Index("ix_fivegate_requests_tenant_queue", "open", "kind", "tenant", "requested_at"),
)

# One for each request, so one for each action key, command and round.
decisions = Table(
    "fivegate_decisions",
    metadata,
    Column("request", Text, ForeignKey("fivegate_requests.id"), primary_key=True),
    Column("approved", Boolean, nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("policy", Text, nullable=False),
    Column("decided_at", Time, nullable=False),
    Column("expires_at", Time, nullable=False),
    # For an abstention: the values that the reviewer states, by each claim's path.
    Column("supplied", _Json),
)

# A record of the journal is sent again at most once. If it is rejected again, that is a new record.
replays = Table(
    "fivegate_replays",
    metadata,
    Column("record", Text, primary_key=True),
    Column("operator", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("at", Time, nullable=False, index=True),
    Column("tenant", Text),
    Column("person", Text),
    Column("intent", Text),
    erased(),
)

# Records that were accepted and should not have been. Each keeps its bytes, to outlast the journal.
defects = Table(
    "fivegate_defects",
    metadata,
    Column("record", Text, primary_key=True),
    Column("attempt", Text, nullable=False),
    Column("tenant", Text),
    Column("contract", Text, nullable=False),
    Column("intent", Text),
    Column("release", Text),
    Column("language", Text),
    Column("expected", Text, nullable=False),
    Column("description", Text, nullable=False),
    Column("reporter", Text, nullable=False),
    Column("submission", LargeBinary),
    Column("payload", _Json),
    Column("judged_at", Time, nullable=False),
    Column("reported_at", Time, nullable=False, index=True),
    Column("person", Text),
    erased(),
)

# An agent's tool calls, and what it has been told of each. Only digests: no argument is kept.
calls = Table(
    "fivegate_calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("conversation", Text, nullable=False),
    Column("tool", Text, nullable=False),
    Column("call_id", Text),
    Column("mark", Text, nullable=False),
    Column("intent", Text, nullable=False),
    Column("action_key", Text, nullable=False, index=True),
    Column("awaits", Text),
    Column("told", Text, nullable=False),
    Column("made_at", Time, nullable=False),
    Column("due_at", Time, nullable=False),
    Index("ix_fivegate_calls_id", "conversation", "call_id"),
    Index("ix_fivegate_calls_mark", "conversation", "mark", "made_at"),
    Index("ix_fivegate_calls_told", "conversation", "told", "made_at"),
)

# As in `Erasure`. The `erasures` topic has each too, less its reason.
erasures = Table(
    "fivegate_erasures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("tenant", Text),
    Column("operator", Text, nullable=False),
    Column("at", Time, nullable=False),
    Column("ends", _Json, nullable=False),
    Column("reason", Text),
    Column("noted_at", Time, nullable=False),
    Index("ix_fivegate_erasures_subject", "kind", "subject"),
)

# What is to be erased once it can be. With no erasure, it is for retention.
deferred = Table(
    "fivegate_deferred",
    metadata,
    Column("place", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("erasure", Text),
    Column("stamp", Text, nullable=False),
)

# How far this database has been swept, for each erasure and by age.
sweeps = Table(
    "fivegate_sweeps",
    metadata,
    Column("name", Text, primary_key=True),
    Column("reached", Text, nullable=False),
)
