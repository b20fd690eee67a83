"""The queue's search, the links between edits, sessions, removed limits, and the fields that fail."""

from datetime import datetime

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR

from fivegate.store.database.bulk import insert_all
from fivegate.store.database.queue_rows import rows_of
from fivegate.store.database.schema import Time

revision = "4"
down_revision = "3"

_AT_ONCE = 200


def upgrade() -> None:
    queue = op.create_table(
        "fivegate_queue",
        _request(),
        *_texts("kind contract reasons words"),
        sa.Column("tenant", sa.Text()),
        *_times("requested_at deadline"),
        sa.Column("terms", sa.Text().with_variant(TSVECTOR, "postgresql")),
    )
    keys = op.create_table(
        "fivegate_request_keys", _request(), *_texts("action_key"), sa.Column("replaces", sa.Text())
    )
    _carry_over(queue, keys)
    op.create_index("ix_fivegate_queue_age", queue.name, ["kind", "requested_at", "request"])
    op.create_index("ix_fivegate_queue_deadline", queue.name, ["kind", "deadline", "requested_at", "request"])
    op.create_index(
        "ix_fivegate_queue_terms",
        queue.name,
        ["terms"],
        postgresql_using="gin",
        postgresql_with={"gin_pending_list_limit": 256},
    )
    for column in ("action_key", "replaces"):
        op.create_index(f"ix_{keys.name}_{column}", keys.name, [column])
    op.create_table(
        "fivegate_sessions",
        sa.Column("id", sa.Text(), primary_key=True),
        *_times("expires_at"),
        sa.Column("request", sa.Text()),
        sa.Column("draft", sa.JSON()),
    )
    op.create_table(
        "fivegate_removed_limits",
        *_texts("budget tenant scope set_by removed_by"),
        sa.Column("units", sa.BigInteger(), nullable=False),
        *_times("set_at removed_at"),
    )
    op.add_column("fivegate_journal_outcomes", sa.Column("fields", sa.Text()))
    op.create_table(
        "fivegate_journal_field_counts",
        sa.Column("seconds", sa.Integer(), nullable=False),
        *_times("start"),
        *_texts("labels tenant contract release language field"),
        sa.Column("total", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seconds", "start", "labels"),
    )


def _carry_over(queue: sa.Table, keys: sa.Table) -> None:
    names = ("id", "kind", "outcome", "open")
    requests = sa.table("fivegate_requests", *map(sa.column, names), sa.column("requested_at", Time))
    connection, last = op.get_bind(), ""
    query = sa.select(requests).order_by(requests.c.id).limit(_AT_ONCE)
    while found := connection.execute(query.where(requests.c.id > last)).all():
        rows = [(it.open, *rows_of(connection, it.id, it.kind, it.requested_at, it.outcome)) for it in found]
        insert_all(connection, queue, [queued for is_open, queued, _ in rows if is_open])
        insert_all(connection, keys, [its_keys for *_, its_keys in rows if its_keys])
        last = found[-1].id


def _request() -> sa.Column[str]:
    reference = sa.ForeignKey("fivegate_requests.id", ondelete="CASCADE")
    return sa.Column("request", sa.Text(), reference, primary_key=True)


def _texts(names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names.split()]


def _times(names: str) -> list[sa.Column[datetime]]:
    return [sa.Column(name, Time, nullable=False) for name in names.split()]
