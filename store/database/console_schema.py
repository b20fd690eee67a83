"""What the review queue and the console keep beside the ledger. No decision to act rests on the queue."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Table, Text
from sqlalchemy.dialects.postgresql import TSVECTOR

from fivegate.store.database.schema import Time, metadata, requests

# The open requests, to be searched. A row goes when its request closes. `queue_rows.py` makes them.
queue = Table(
    "fivegate_queue",
    metadata,
    Column("request", Text, ForeignKey(requests.c.id, ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, nullable=False),
    Column("tenant", Text),
    Column("contract", Text, nullable=False),
    # Every reason's code, each with a space on both sides.
    Column("reasons", Text, nullable=False),
    Column("requested_at", Time, nullable=False),
    Column("deadline", Time, nullable=False),
    Column("words", Text, nullable=False),
    # Only PostgreSQL has an index for these, so SQLite stores none.
    Column("terms", Text().with_variant(TSVECTOR, "postgresql")),
    Index("ix_fivegate_queue_age", "kind", "requested_at", "request"),
    Index("ix_fivegate_queue_deadline", "kind", "deadline", "requested_at", "request"),
    # Every search reads the whole of the pending list, so that is kept short.
    Index(
        "ix_fivegate_queue_terms",
        "terms",
        postgresql_using="gin",
        postgresql_with={"gin_pending_list_limit": 256},
    ),
)

# For each request with an intent: its action key, and that of the intent that it edits. Only digests.
request_keys = Table(
    "fivegate_request_keys",
    metadata,
    Column("request", Text, ForeignKey(requests.c.id, ondelete="CASCADE"), primary_key=True),
    Column("action_key", Text, nullable=False, index=True),
    Column("replaces", Text, index=True),
)

# Who is signed in. A cookie counts only while its row is here.
sessions = Table(
    "fivegate_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Time, nullable=False),
    # What they last typed about one request, until they decide it.
    Column("request", Text),
    Column("draft", JSON(none_as_null=True)),
)

# The rows of `limits` that an operator has removed.
removed_limits = Table(
    "fivegate_removed_limits",
    metadata,
    Column("budget", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("units", BigInteger, nullable=False),
    Column("set_by", Text, nullable=False),
    Column("set_at", Time, nullable=False),
    Column("removed_by", Text, nullable=False),
    Column("removed_at", Time, nullable=False),
)
