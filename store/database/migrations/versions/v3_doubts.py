"""What lets an effect settle itself: why and since when it is in doubt, and where its command was read."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    for column in (
        sa.Column("cause", sa.Text()),
        sa.Column("ended_at", _TIME),
        sa.Column("first_sent_at", _TIME),
        sa.Column("unsent_since", _TIME),
        sa.Column("read_partition", sa.Integer()),
        sa.Column("read_offset", sa.BigInteger()),
    ):
        op.add_column("fivegate_effects", column)
    # So that an operator can choose by cause among the effects that are in doubt already.
    op.execute(
        """
        UPDATE fivegate_effects SET cause = (
            SELECT CASE
                WHEN event = 'restored' THEN 'restored'
                WHEN detail ->> 'cause' = 'no_answer' THEN 'interrupted'
                ELSE detail ->> 'cause'
            END
            FROM fivegate_history h WHERE h.id = fivegate_effects.id AND event IN ('lost', 'restored')
            ORDER BY number DESC LIMIT 1
        ) WHERE state = 'unknown'
        """.replace("detail ->> 'cause'", _cause())
    )
    # An earlier release sends before its offsets are committed, and does not note when a call ended.
    op.execute("UPDATE fivegate_head SET oldest_reader = 3")


def _cause() -> str:
    """SQLite has the operator only from 3.38."""
    return (
        "json_extract(detail, '$.cause')" if op.get_bind().dialect.name == "sqlite" else "detail ->> 'cause'"
    )
