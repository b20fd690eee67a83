"""Gate 3: does each claim stand in a source that is real, fresh, fit for it, and the person's to read?"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial

from pydantic import ValidationError

from fivegate.gates.claims import Claim, Claims
from fivegate.gates.expressions import show
from fivegate.gates.lookups import declared_table
from fivegate.gates.matching import Search, TooMuchToSearch, fold
from fivegate.gates.verdict import Inquiry, Verdict
from fivegate.schemas.mistakes import Mistake, explain
from fivegate.schemas.outcome import MAX_REASONS, Reason
from fivegate.schemas.record import Record
from fivegate.schemas.shape import ANYTHING
from fivegate.schemas.submission import Envelope, Source
from fivegate.schemas.tables import BrokenRow, Row, RowKey, Rows, TableSettings
from fivegate.schemas.values import Json, digest, format_time, pointer

_FRAGMENT_COLUMNS = {
    "id": "string",
    "class": "string",
    "document": "string",
    "version": "string",
    "retrieved_at": "timestamp",
    "text": "string",
}
_OPTIONAL_COLUMNS = {"digest": "string", "readers": "list"}
# How far a producer's clock may run ahead of ours.
_CLOCK_SKEW = timedelta(minutes=5)
_TOO_MUCH = "too many claims to match against this much text; cite smaller fragments"


class Evidence:
    def __init__(self, claims: Claims, fragments: str | None, tables: Mapping[str, TableSettings]) -> None:
        self._claims, self._fragments = claims, fragments
        self._shared = fragments is not None and _fragment_table(fragments, tables).shared

    def ask(self, record: Record, now: datetime) -> Inquiry:
        claims = [
            claim
            for claim in self._claims.of(record.payload)
            if claim.body is not None and claim.body["status"] == "supported"
        ]
        given = {source.id: source for source in record.envelope.sources or ()}
        elsewhere = {}
        if self._fragments is not None:
            tenant = None if self._shared else record.envelope.tenant
            references = {reference for claim in claims for reference in _references(claim)} - given.keys()
            elsewhere = {reference: RowKey(self._fragments, tenant, (reference,)) for reference in references}
        return Inquiry(list(elsewhere.values()), partial(_judge, record, now, claims, given, elsewhere))


def _judge(
    record: Record,
    now: datetime,
    claims: list[Claim],
    given: dict[str, Source],
    elsewhere: dict[str, RowKey],
    rows: Rows,
) -> Verdict:
    stored = {reference: _fragment(rows[key]) for reference, key in elsewhere.items() if key in rows}
    examination = _Examination(record.envelope, now, {**stored, **given})
    reasons: list[Reason] = []
    for claim in claims:
        try:
            objections = examination.objections(claim)
        except TooMuchToSearch:
            reasons.append(Reason("limit_exceeded", pointer(claim.place), _TOO_MUCH))
            break
        if objections:
            reasons += [Reason(code, pointer(claim.place), text) for code, text in objections]
        if len(reasons) >= MAX_REASONS:
            break
    fragments = [
        {"id": source.id, "version": source.version, "digest": _digest(source)}
        for source in examination.cited.values()
    ]
    return Verdict({"fragments": fragments}, reasons)


class _Examination:
    """One record's claims against its sources. Each source is read once, however often it is cited."""

    def __init__(self, envelope: Envelope, now: datetime, sources: Mapping[str, Source | BrokenRow]) -> None:
        self._tenant, self._person, self._now, self._sources = envelope.tenant, envelope.person, now, sources
        self._folded: dict[str, str] = {}
        self._bars: dict[str, str | None] = {}
        self._search = Search()
        self.cited: dict[str, Source] = {}

    def objections(self, claim: Claim) -> list[tuple[str, str]]:
        references = _references(claim)
        if not references:
            return [("no_evidence", f"{claim.place[-1]} cites no source")]
        objections = []
        for reference in references:
            if unfit := self._unfit(reference, claim):
                objections.append(unfit)
        if objections:
            # Matching now would tell the producer what a forbidden source says.
            return objections
        quote = claim.body.get("quote")
        if quote is not None:
            words = fold(quote) if isinstance(quote, str) else ""
            if not any(self._search.occurs(words, self._text(reference)) for reference in references):
                objections.append(("quote_not_found", f'"{quote}" is not in {_listed(references)}'))
        for word in _words(claim.body["value"]) if claim.terms.value_in_source else ():
            words = fold(word)
            if not any(self._search.stands(words, self._text(reference)) for reference in references):
                objections.append(("value_not_in_source", f"{word} is not in {_listed(references)}"))
                break
        return objections

    def _unfit(self, reference: str, claim: Claim) -> tuple[str, str] | None:
        source, terms = self._sources.get(reference), claim.terms
        if source is None:
            return "unknown_source", f"the model was shown no source called '{reference}'"
        if isinstance(source, BrokenRow):
            return "rule_error", f"fragment '{reference}': {source.message}"
        if reference not in self.cited:
            self.cited[reference], self._bars[reference] = source, self._bar(source)
        if bar := self._bars[reference]:
            return "source_forbidden", bar
        if terms.sources is not None and source.kind not in terms.sources:
            wanted = " or ".join(terms.sources)
            return "source_class", f"'{reference}' is of the class {source.kind}, and this needs {wanted}"
        if terms.max_age is not None and not -_CLOCK_SKEW <= self._now - source.retrieved_at <= terms.max_age:
            when = "in the future" if source.retrieved_at > self._now else "too long ago"
            time = format_time(source.retrieved_at.replace(microsecond=0))
            return "source_stale", f"'{reference}' was retrieved {when}, at {time}"
        return None

    def _bar(self, source: Source) -> str | None:
        if source.tenant is not None and source.tenant != self._tenant:
            return f"'{source.id}' belongs to another tenant"
        if source.readers is not None and self._person not in source.readers:
            return f"{self._person or 'an unnamed person'} may not read '{source.id}'"
        return None

    def _text(self, reference: str) -> str:
        if reference not in self._folded:
            self._folded[reference] = fold(self.cited[reference].text or "")
        return self._folded[reference]


def _references(claim: Claim) -> list[str]:
    references = claim.body.get("evidence_refs")
    if not isinstance(references, list):
        return []
    if len(references) == 1 and isinstance(references[0], str):
        return references
    return list(dict.fromkeys(map(show, references)))


def _listed(references: list[str]) -> str:
    return "the source " + " or ".join(f"'{reference}'" for reference in references)


def _words(value: Json) -> Iterator[str]:
    """Every part of a value must stand in a source."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _words(part)
    elif value is not None:
        yield show(ANYTHING.typed(value))


def _digest(source: Source) -> str | None:
    return source.digest if source.text is None else digest(source.text.encode())


def _fragment(row: Row | BrokenRow) -> Source | BrokenRow:
    if isinstance(row, BrokenRow):
        return row
    try:
        return Source.model_validate({name: row.get(name) for name in _FRAGMENT_COLUMNS | _OPTIONAL_COLUMNS})
    except ValidationError as error:
        return BrokenRow(str(next(explain(Source, error))))


def _fragment_table(name: str, tables: Mapping[str, TableSettings]) -> TableSettings:
    table = declared_table(name, tables)
    if table.key != ["id"]:
        raise Mistake(f"the table '{name}' must have the key 'id'")
    for column, kind in (_FRAGMENT_COLUMNS | _OPTIONAL_COLUMNS).items():
        declared = table.columns.get(column, kind if column in _OPTIONAL_COLUMNS else "")
        if declared.removesuffix("?") != kind:
            raise Mistake(f"the table '{name}' needs the column '{column}', as a {kind}")
    return table
