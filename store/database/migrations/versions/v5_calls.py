"""Agents' calls: what each conversation has been told, and each entity's line of commands."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

_TIME = sa.DateTime(timezone=True)
_IN_LINE = sa.text("entity IS NOT NULL AND settled_at IS NULL")


def upgrade() -> None:
    op.add_column("fivegate_intents", sa.Column("origin", sa.JSON(none_as_null=True)))
    op.add_column("fivegate_intents", sa.Column("proposal_digest", sa.Text()))
    op.add_column("fivegate_intents", sa.Column("tool", sa.Text()))
    op.add_column("fivegate_effects", sa.Column("entity", sa.Text()))
    op.add_column("fivegate_effects", sa.Column("place", sa.BigInteger()))
    op.create_index(
        "ix_fivegate_effects_line",
        "fivegate_effects",
        ["entity", "place"],
        sqlite_where=_IN_LINE,
        postgresql_where=_IN_LINE,
    )
    op.create_table(
        "fivegate_calls",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("call_id", sa.Text()),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("intent", sa.Text(), nullable=False),
        sa.Column("action_key", sa.Text(), nullable=False, index=True),
        sa.Column("awaits", sa.Text()),
        sa.Column("told", sa.Text(), nullable=False),
        sa.Column("made_at", _TIME, nullable=False),
        sa.Column("due_at", _TIME, nullable=False),
        sa.Index("ix_fivegate_calls_id", "conversation", "call_id"),
        sa.Index("ix_fivegate_calls_mark", "conversation", "mark", "made_at"),
        sa.Index("ix_fivegate_calls_told", "conversation", "told", "made_at"),
    )
