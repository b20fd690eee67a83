"""Whether a claim may cite a source: is it real, fresh, of the right class, and the person's to read?"""

from collections.abc import Mapping
from datetime import datetime, timedelta

from fivegate.gates.common.lookups import declared_table
from fivegate.gates.evidence.checks import ClaimCheck
from fivegate.schemas.mistakes import Mistake, validated
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.rows import BrokenRow, Row
from fivegate.schemas.records.submission import Envelope, Source
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import format_time

_COLUMNS = {"id": "string", "class": "string", "text": "string"}
_OPTIONAL_COLUMNS = {
    "document": "string",
    "version": "string",
    "retrieved_at": "timestamp",
    "digest": "string",
    "readers": "list",
    # Not a timestamp, which would lose its zone, and so perhaps its day.
    "written_at": "date",
}
# A producer's clock may run this far ahead of ours.
_LEAST_AGE = -timedelta(minutes=5)


def refusal(source: Source, check: ClaimCheck, envelope: Envelope, now: datetime) -> Reason | None:
    if source.tenant is not None and source.tenant != envelope.tenant:
        return Reason("source_forbidden", "", f"'{source.id}' belongs to another tenant")
    if source.readers is not None and (person := envelope.person) not in source.readers:
        return Reason("source_forbidden", "", f"{person or 'an unnamed person'} may not read '{source.id}'")
    if check.classes is not None and source.kind not in check.classes:
        message = f"'{source.id}' is of the class {source.kind}, and this needs {' or '.join(check.classes)}"
        return Reason("source_class", "", message)
    if check.max_age is None:
        return None
    if source.retrieved_at is None:
        return Reason("source_stale", "", f"'{source.id}' has no retrieved_at, so its age is unknown")
    if _LEAST_AGE <= now - source.retrieved_at <= check.max_age:
        return None
    when = "in the future" if source.retrieved_at > now else "too long ago"
    time = format_time(source.retrieved_at.replace(microsecond=0))
    return Reason("source_stale", "", f"'{source.id}' was retrieved {when}, at {time}")


def fragment(row: Row | BrokenRow) -> Source | BrokenRow:
    if isinstance(row, BrokenRow):
        return row
    try:
        return validated(Source, {name: row.get(name) for name in _COLUMNS | _OPTIONAL_COLUMNS})
    except Mistake as mistake:
        return BrokenRow(str(mistake))


def fragment_table(name: str, tables: Mapping[str, TableSettings]) -> TableSettings:
    table = declared_table(name, tables)
    if table.key != ["id"]:
        raise Mistake(f"the table '{name}' must have the key 'id'")
    for column, kind in (_COLUMNS | _OPTIONAL_COLUMNS).items():
        declared = table.columns.get(column, kind if column in _OPTIONAL_COLUMNS else "").removesuffix("?")
        if declared != kind and (column, declared) != ("written_at", "string"):
            raise Mistake(f"the table '{name}' needs the column '{column}', as a {kind}")
    return table
