"""Content can be erased, once, and nothing else changed. No row is rewritten, and the ledger is not read."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"

_TIME = sa.DateTime(timezone=True)
_MARKED = ("intents", "history", "requests", "defects", "replays", "journal_submissions", "journal_outcomes")
_LABELS = {
    "defects": "person",
    "replays": "tenant person intent",
    "journal_submissions": "person",
    "journal_outcomes": "person",
}
_ONCE = "OLD.erased IS NULL AND NEW.erased IS NOT NULL"
_WITH_INTENT = "EXISTS (SELECT 1 FROM fivegate_intents WHERE id = OLD.id AND erased IS NOT NULL)"
# For each append-only table that holds content: the columns that an erasure changes, and when it may.
_ERASABLE = {
    "intents": (
        ("record", "erased"),
        f"{_ONCE} AND EXISTS (SELECT 1 FROM fivegate_effects WHERE id = OLD.id AND settled_at IS NOT NULL)",
    ),
    "history": (("detail", "erased"), f"{_ONCE} AND {_WITH_INTENT}"),
    "reservations": (("price",), f"NEW.price IS NULL AND {_WITH_INTENT}"),
    "decisions": (
        ("reason", "supplied"),
        "NEW.reason = '(erased)' AND NEW.supplied IS NULL"
        " AND EXISTS (SELECT 1 FROM fivegate_requests WHERE id = OLD.request AND erased IS NOT NULL)",
    ),
}


def upgrade() -> None:
    for table in _MARKED:
        op.add_column(f"fivegate_{table}", sa.Column("erased", sa.JSON()))
    for table, names in _LABELS.items():
        for name in names.split():
            op.add_column(f"fivegate_{table}", sa.Column(name, sa.Text()))
    op.create_index("ix_fivegate_requests_requested_at", "fivegate_requests", ["requested_at"])
    op.create_index("ix_fivegate_replays_at", "fivegate_replays", ["at"])
    _create_tables()
    for table, (columns, condition) in _ERASABLE.items():
        _allow(f"fivegate_{table}", columns, condition)
    # An earlier release would take what is left of a record for all of it, and copy erased ones back.
    op.execute("UPDATE fivegate_head SET oldest_reader = 6")


def _create_tables() -> None:
    op.create_table(
        "fivegate_erasures",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("kind", "subject", "operator")),
        *(sa.Column(name, sa.Text()) for name in ("tenant", "reason")),
        *(sa.Column(name, _TIME, nullable=False) for name in ("at", "noted_at")),
        sa.Column("ends", sa.JSON(), nullable=False),
        sa.Index("ix_fivegate_erasures_subject", "kind", "subject"),
    )
    op.create_table(
        "fivegate_deferred",
        sa.Column("place", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("erasure", sa.Text()),
        sa.Column("stamp", sa.Text(), nullable=False),
    )
    op.create_table(
        "fivegate_sweeps",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("reached", sa.Text(), nullable=False),
    )


def _allow(table: str, columns: tuple[str, ...], condition: str) -> None:
    """A migration that adds a column to one of these tables must add it to the first trigger."""
    connection = op.get_bind()
    names = [each["name"] for each in sa.inspect(connection).get_columns(table)]
    fixed = ", ".join(f'"{name}"' for name in names if name not in columns)
    if connection.dialect.name == "sqlite":
        refusal = "BEGIN SELECT RAISE(ABORT, 'this table is append-only'); END"
        unless_erasing = f"WHEN ({condition}) IS NOT TRUE {refusal}"
        op.execute(f"DROP TRIGGER {table}_fixed")
    else:
        refusal = "EXECUTE FUNCTION fivegate_append_only()"
        unless_erasing = f"FOR EACH ROW EXECUTE FUNCTION {table}_erasing()"
        op.execute(f"DROP TRIGGER {table}_fixed ON {table}")
        op.execute(
            f"CREATE FUNCTION {table}_erasing() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            f"IF {condition} THEN RETURN NEW; END IF; RAISE 'this table is append-only'; END $$"
        )
    op.execute(f"CREATE TRIGGER {table}_fixed BEFORE UPDATE OF {fixed} ON {table} {refusal}")
    op.execute(f"CREATE TRIGGER {table}_erasing BEFORE UPDATE ON {table} {unless_erasing}")
