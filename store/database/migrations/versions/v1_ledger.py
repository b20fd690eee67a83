"""The ledger, budgets and reviews."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NEVER_UPDATED = ("intents", "history", "reservations", "settlements", "limits", "decisions")


def upgrade() -> None:
    _create_tables()
    columns = "id, oldest_reader, writes, outbox_end, restored"
    op.execute(f"INSERT INTO fivegate_head ({columns}) VALUES (1, 1, 0, 0, false)")
    if op.get_bind().dialect.name == "sqlite":
        action = "BEGIN SELECT RAISE(ABORT, 'this table is append-only'); END"
    else:
        op.execute(
            "CREATE FUNCTION fivegate_append_only() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE 'this table is append-only'; END $$"
        )
        action = "EXECUTE FUNCTION fivegate_append_only()"
    for name in _NEVER_UPDATED:
        op.execute(f"CREATE TRIGGER fivegate_{name}_fixed BEFORE UPDATE ON fivegate_{name} {action}")


def _create_tables() -> None:
    op.create_table(
        "fivegate_accounts",
        sa.Column("budget", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("reserved", sa.BigInteger(), nullable=False),
        sa.Column("spent", sa.BigInteger(), nullable=False),
        sa.Column("contract_limit", sa.BigInteger()),
        sa.Column("ends_at", sa.DateTime(timezone=True)),
        sa.CheckConstraint("reserved >= 0 AND spent >= 0", name="fivegate_accounts_not_negative"),
        sa.PrimaryKeyConstraint("budget", "tenant", "scope", "period"),
    )
    op.create_index("ix_fivegate_accounts_ends_at", "fivegate_accounts", ["ends_at"])
    op.create_table(
        "fivegate_head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("oldest_reader", sa.Integer(), nullable=False),
        sa.Column("prefix", sa.Text()),
        sa.Column("writes", sa.BigInteger(), nullable=False),
        sa.Column("written_at", sa.DateTime(timezone=True)),
        sa.Column("outbox_end", sa.BigInteger(), nullable=False),
        sa.Column("restored", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "fivegate_intents",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("action_key", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("contract", sa.Text(), nullable=False),
        sa.Column("intent", sa.Text(), nullable=False),
        sa.Column("person", sa.Text()),
        sa.Column("supersedes", sa.Text()),
        sa.Column("follows", sa.Text()),
        sa.Column("command_digest", sa.Text(), nullable=False),
        sa.Column("adapter", sa.Text(), nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("reserved_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_fivegate_intents_action_key", "fivegate_intents", ["action_key"])
    op.create_index("ix_fivegate_intents_intent", "fivegate_intents", ["intent"])
    op.create_index("ix_fivegate_intents_reserved_at", "fivegate_intents", ["reserved_at"])
    op.create_table(
        "fivegate_limits",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("budget", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("units", sa.BigInteger(), nullable=False),
        sa.Column("set_by", sa.Text(), nullable=False),
        sa.Column("set_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_fivegate_limits_place", "fivegate_limits", ["budget", "tenant", "scope"])
    op.create_table(
        "fivegate_outbox",
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("key", sa.LargeBinary()),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.Column("headers", sa.JSON(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("position"),
    )
    op.create_table(
        "fivegate_progress",
        sa.Column("topic_id", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("topic_id", "partition"),
    )
    op.create_table(
        "fivegate_requests",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("review_key", sa.Text(), nullable=False),
        sa.Column("command_digest", sa.Text(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text()),
        sa.Column("contract", sa.Text(), nullable=False),
        sa.Column("intent", sa.Text()),
        sa.Column("actor", sa.Text()),
        sa.Column("person", sa.Text()),
        sa.Column("follows", sa.Text()),
        sa.Column("reasons", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.LargeBinary(), nullable=False),
        sa.Column("requested_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("review_key", "command_digest", "round", name="fivegate_requests_once"),
    )
    op.create_index("ix_fivegate_requests_queue", "fivegate_requests", ["open", "requested_at"])
    op.create_table(
        "fivegate_decisions",
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("approved", sa.Boolean(), nullable=False),
        sa.Column("reviewer", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("policy", sa.Text(), nullable=False),
        sa.Column("decided_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["request"], ["fivegate_requests.id"]),
        sa.PrimaryKeyConstraint("request"),
    )
    op.create_table(
        "fivegate_effects",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("system", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.Column("grant_id", sa.Text()),
        sa.Column("sends", sa.Integer(), nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True)),
        sa.Column("asked", sa.Boolean(), nullable=False),
        sa.Column("reported", sa.Boolean(), nullable=False),
        sa.Column("attention", sa.Text()),
        sa.Column("receipt", sa.JSON()),
        sa.Column("receipt_id", sa.Text()),
        sa.Column("follow_up", sa.Text()),
        sa.Column("settled_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["id"], ["fivegate_intents.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "ix_fivegate_effects_attention",
        "fivegate_effects",
        ["attention"],
        sqlite_where=sa.text("attention IS NOT NULL"),
        postgresql_where=sa.text("attention IS NOT NULL"),
    )
    op.create_index(
        "ix_fivegate_effects_due",
        "fivegate_effects",
        ["system", "state", "due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("ix_fivegate_effects_receipt_id", "fivegate_effects", ["receipt_id"])
    op.create_table(
        "fivegate_history",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("detail", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["fivegate_intents.id"]),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_fivegate_history_id", "fivegate_history", ["id"])
    op.create_table(
        "fivegate_holds",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("permanent", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["holder"], ["fivegate_intents.id"]),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index("ix_fivegate_holds_holder", "fivegate_holds", ["holder"])
    op.create_table(
        "fivegate_reservations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("budget", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("estimate", sa.BigInteger(), nullable=False),
        sa.Column("price", sa.JSON()),
        sa.ForeignKeyConstraint(["id"], ["fivegate_intents.id"]),
        sa.PrimaryKeyConstraint("id", "budget"),
    )
    op.create_table(
        "fivegate_settlements",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("budget", sa.Text(), nullable=False),
        sa.Column("units", sa.BigInteger(), nullable=False),
        sa.Column("basis", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["fivegate_intents.id"]),
        sa.PrimaryKeyConstraint("id", "budget"),
    )
