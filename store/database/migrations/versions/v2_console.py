"""The journal, abstentions in the review queue, escaped defects and replays."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("fivegate_requests", sa.Column("kind", sa.Text(), nullable=False, server_default="review"))
    op.add_column("fivegate_decisions", sa.Column("supplied", sa.JSON()))
    op.drop_index("ix_fivegate_requests_queue", "fivegate_requests")
    op.create_index("ix_fivegate_requests_queue", "fivegate_requests", ["open", "kind", "requested_at"])
    op.create_index(
        "ix_fivegate_requests_tenant_queue", "fivegate_requests", ["open", "kind", "tenant", "requested_at"]
    )
    # An earlier release would take an abstention for a review, and let a value's author approve it.
    op.execute("UPDATE fivegate_head SET oldest_reader = 2")
    _create(
        "fivegate_replays",
        ["record"],
        _texts("record operator reason"),
        sa.Column("at", _TIME, nullable=False),
    )
    _create(
        "fivegate_defects",
        ["record"],
        _texts("record attempt contract expected description reporter", "tenant intent release language"),
        sa.Column("submission", sa.LargeBinary()),
        sa.Column("payload", sa.JSON()),
        sa.Column("judged_at", _TIME, nullable=False),
        sa.Column("reported_at", _TIME, nullable=False),
        indexed="reported_at",
    )
    _create(
        "fivegate_journal_submissions",
        ["record"],
        _texts("record origin digest attempt", "tenant contract intent action_key replay_of"),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.Column("envelope", sa.LargeBinary()),
        sa.Column("bare", sa.Boolean(), nullable=False),
        indexed="at attempt intent",
    )
    _create(
        "fivegate_journal_outcomes",
        ["record", "outcome"],
        _texts(
            "record outcome origin digest attempt gate reason reasons",
            "tenant contract intent action_key replay_of release language receipt_id",
        ),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        indexed="at digest attempt intent action_key receipt_id",
    )
    op.create_index("ix_fivegate_journal_outcomes_kind", "fivegate_journal_outcomes", ["outcome", "at"])
    _create(
        "fivegate_journal_counts",
        ["seconds", "start", "labels"],
        _texts("labels tenant contract release language outcome gate reason"),
        sa.Column("seconds", sa.Integer(), nullable=False),
        sa.Column("start", _TIME, nullable=False),
        sa.Column("total", sa.BigInteger(), nullable=False),
    )


def _texts(needed: str, optional: str = "") -> list[sa.Column[Any]]:
    return [
        sa.Column(name, sa.Text(), nullable=name in optional.split())
        for name in f"{needed} {optional}".split()
    ]


def _create(
    table: str, key: list[str], texts: list[sa.Column[Any]], *others: sa.Column[Any], indexed: str = ""
) -> None:
    op.create_table(table, *texts, *others, sa.PrimaryKeyConstraint(*key))
    for column in indexed.split():
        op.create_index(f"ix_{table}_{column}", table, [column])
