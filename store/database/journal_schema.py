"""The journal's tables. They are a copy of what the topics hold, and no decision to act rests on them."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text

from fivegate.store.database.schema import Time, erased, metadata

# `record` is a digest of the origin and the bytes, which a submission and its outcomes share.
submissions = Table(
    "fivegate_journal_submissions",
    metadata,
    Column("record", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("at", Time, nullable=False, index=True),
    Column("digest", Text, nullable=False),
    Column("attempt", Text, nullable=False, index=True),
    Column("tenant", Text),
    Column("contract", Text),
    Column("intent", Text, index=True),
    Column("action_key", Text),
    Column("replay_of", Text),
    Column("value", LargeBinary, nullable=False),
    # As in `Arrival`.
    Column("envelope", LargeBinary),
    Column("bare", Boolean, nullable=False),
    # Empty for nobody. None where only the bytes can tell: they are broken, or release 0.1.0 stored them.
    Column("person", Text),
    erased(),
)

outcomes = Table(
    "fivegate_journal_outcomes",
    metadata,
    Column("record", Text, primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("at", Time, nullable=False, index=True),
    Column("digest", Text, nullable=False, index=True),
    Column("attempt", Text, nullable=False, index=True),
    Column("tenant", Text),
    Column("contract", Text),
    Column("intent", Text, index=True),
    Column("action_key", Text, index=True),
    Column("replay_of", Text),
    Column("release", Text),
    Column("language", Text),
    Column("gate", Text, nullable=False),
    # The first reason's code, and every reason's, each with a space on both sides.
    Column("reason", Text, nullable=False),
    Column("reasons", Text, nullable=False),
    # The fields that its reasons name, each with a line end on both sides. Null if 0.1.0 stored it.
    Column("fields", Text),
    Column("receipt_id", Text, index=True),
    Column("value", LargeBinary, nullable=False),
    Column("person", Text),
    erased(),
    Index("ix_fivegate_journal_outcomes_kind", "outcome", "at"),
)


def _counts(name: str, *labels: str) -> Table:
    """Outcomes in each minute, hour and day, so that the overview reads none. "" stands for no label."""
    return Table(
        name,
        metadata,
        Column("seconds", Integer, primary_key=True),
        Column("start", Time, primary_key=True),
        # A digest of the other labels, which together can be longer than an index takes.
        Column("labels", Text, primary_key=True),
        *(
            Column(each, Text, nullable=False)
            for each in ("tenant", "contract", "release", "language", *labels)
        ),
        Column("total", BigInteger, nullable=False),
    )


counts = _counts("fivegate_journal_counts", "outcome", "gate", "reason")
field_counts = _counts("fivegate_journal_field_counts", "field")
