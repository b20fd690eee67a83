"""Values that a reviewer supplies where the model abstained. The statement is those claims' evidence."""

from fivegate.schemas.records.own_tables import STATEMENTS
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.values import JsonObject


def key_of(record: Record) -> RowKey:
    """A statement holds for the very bytes that its author saw."""
    return RowKey(STATEMENTS, record.envelope.tenant, (record.arrival.fingerprint,))


def cited(record: Record) -> JsonObject | None:
    """The statement that the semantics gate applied, if it did."""
    return next((entry["statement"] for entry in record.trail if "statement" in entry), None)


def author(record: Record) -> str | None:
    return statement["reviewer"] if (statement := cited(record)) else None
