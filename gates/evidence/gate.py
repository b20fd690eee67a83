"""Gate 3: does each claim stand in a source that is real, fresh, fit for it, and the person's to read?"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import structs

from fivegate.gates.cel.expressions import show
from fivegate.gates.common import statements
from fivegate.gates.common.claims import Claim, Claims
from fivegate.gates.common.lookups import declared_table
from fivegate.gates.common.trail import listing
from fivegate.gates.evidence.amounts import amounts_in
from fivegate.gates.evidence.matching import Search, TooMuchToSearch, fold
from fivegate.gates.verdict import Judging, Verdict
from fivegate.schemas.contracts.contract import AmountTerms, ClaimTerms
from fivegate.schemas.json_schema.shape import ANYTHING
from fivegate.schemas.mistakes import Mistake, Place, validated
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import BrokenRow, Fetch, Row, RowKey
from fivegate.schemas.records.submission import Envelope, Source
from fivegate.schemas.settings.tables import TableSettings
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
# A producer's clock may run this far ahead of ours.
_LEAST_AGE = -timedelta(minutes=5)
_TOO_MUCH = "too many claims to match against this much text; cite smaller fragments"


class Evidence:
    def __init__(self, claims: Claims, fragments: str | None, tables: Mapping[str, TableSettings]) -> None:
        self._claims, self._fragments = claims, fragments
        self._shared = fragments is not None and _fragment_table(fragments, tables).shared

    def judge(self, record: Record, now: datetime) -> Judging:
        claims = [
            claim
            for claim in self._claims.of(record.payload)
            if (body := claim[2]) is not None and body["status"] == "supported"
        ]
        if record.arrival.replay_of and (statement := statements.cited(record)):
            claims = [claim for claim in claims if pointer(claim[0]) not in statement["paths"]]
        sources: dict[str, Source | BrokenRow] = {
            source.id: source for source in record.envelope.sources or ()
        }
        if self._fragments is not None:
            tenant = None if self._shared else record.envelope.tenant
            cited = {reference for *_, body in claims for reference in _references(body)}
            keys = {each: RowKey(self._fragments, tenant, (each,)) for each in cited - sources.keys()}
            rows = yield keys.values()
            sources |= {reference: _fragment(rows[key]) for reference, key in keys.items() if key in rows}
        verdict = _Examination(record.envelope, now, sources).verdict(claims)
        # No later gate reads the sources.
        verdict.findings = {"envelope": structs.replace(record.envelope, sources=None)}
        return verdict

    def stored(self, tenant: str | None, references: Collection[str], fetch: Fetch) -> list[Source]:
        """Those of the references that are in the table of fragments, as they are now."""
        if self._fragments is None:
            return []
        keys = [RowKey(self._fragments, None if self._shared else tenant, (each,)) for each in references]
        return [source for row in fetch(keys).values() if isinstance(source := _fragment(row), Source)]


class _Examination:
    """One record's claims against its sources. Each source is read once, however often it is cited."""

    __slots__ = ("_amounts", "_cited", "_envelope", "_folded", "_now", "_readable", "_search", "_sources")

    def __init__(self, envelope: Envelope, now: datetime, sources: Mapping[str, Source | BrokenRow]) -> None:
        self._envelope, self._now, self._sources = envelope, now, sources
        self._cited: dict[str, Source] = {}
        self._readable: dict[str, Source | Reason] = {}
        self._folded: dict[str, str] = {}
        self._amounts: dict[tuple[object, ...], set[int]] = {}
        self._search = Search()

    def verdict(self, claims: list[Claim]) -> Verdict:
        reasons: list[Reason] = []
        for place, terms, body in claims:
            try:
                objections = self._objections(place, terms, body)
            except TooMuchToSearch:
                reasons.append(Reason("limit_exceeded", pointer(place), _TOO_MUCH))
                break
            if objections:
                reasons += [replace(objection, path=pointer(place)) for objection in objections]
                if len(reasons) >= MAX_REASONS:
                    break
        fragments = [
            {"id": source.id, "version": source.version, "digest": _digest(source)}
            for source in self._cited.values()
        ]
        return Verdict(listing("fragments", fragments), reasons)

    def _objections(self, place: Place, terms: ClaimTerms, body: Json) -> list[Reason]:
        references = _references(body)
        if not references:
            return [Reason("no_evidence", "", f"{place[-1]} cites no source")]
        objections, kinds, max_age = [], terms.sources, terms.max_age
        for reference in references:
            if (source := self._readable.get(reference)) is None:
                source = self._readable[reference] = self._open(reference)
            if isinstance(source, Reason):
                objections.append(source)
            elif kinds is not None and source.kind not in kinds:
                objections.append(_of_another_class(source, kinds))
            elif max_age is not None and not _LEAST_AGE <= self._now - source.retrieved_at <= max_age:
                objections.append(_stale(source, self._now))
        if objections:
            # Matching now would tell the producer what a forbidden source says.
            return objections
        quote = body.get("quote")
        if quote is not None and not (
            isinstance(quote, str) and self._in_any(references, quote, whole=False)
        ):
            objections.append(Reason("quote_not_found", "", f'"{quote}" is not in {_listed(references)}'))
        if terms.value_in_source or terms.amount:
            for part in parts_of(body["value"]):
                if complaint := self._unmatched(part, terms.amount, references):
                    objections.append(Reason("value_not_in_source", "", complaint))
                    break
        return objections

    def _open(self, reference: str) -> Source | Reason:
        source = self._sources.get(reference)
        if source is None:
            return Reason("unknown_source", "", f"the model was shown no source called '{reference}'")
        if isinstance(source, BrokenRow):
            return Reason("rule_error", "", f"fragment '{reference}': {source.message}")
        self._cited[reference] = source
        if source.tenant is not None and source.tenant != self._envelope.tenant:
            return Reason("source_forbidden", "", f"'{source.id}' belongs to another tenant")
        if source.readers is not None and (person := self._envelope.person) not in source.readers:
            return Reason(
                "source_forbidden", "", f"{person or 'an unnamed person'} may not read '{source.id}'"
            )
        return source

    def _unmatched(self, part: Json, amount: AmountTerms | None, references: list[str]) -> str | None:
        if amount is None or type(part) not in (int, float):
            words = show(part)
            return (
                None
                if self._in_any(references, words, whole=True)
                else f"{words} is not in {_listed(references)}"
            )
        for reference in references:
            if part in self._amounts_in(reference, amount):
                return None
        written = Decimal(repr(part)).scaleb(-amount.scale)
        return f"the amount {written:f} is not in {_listed(references)}, whole and with only one reading"

    def _in_any(self, references: list[str], words: str, *, whole: bool) -> bool:
        words = fold(words)
        for reference in references:
            if (text := self._folded.get(reference)) is None:
                text = self._folded[reference] = fold(self._cited[reference].text or "")
            if self._search.finds(words, text, whole=whole):
                return True
        return False

    def _amounts_in(self, reference: str, terms: AmountTerms) -> set[int]:
        key = (reference, terms.scale, *terms.formats)
        if key not in self._amounts:
            # Not folded: one space can join a number's groups, and any other gap parts two columns.
            self._amounts[key] = amounts_in(self._cited[reference].text or "", terms)
        return self._amounts[key]


def _of_another_class(source: Source, wanted: Sequence[str]) -> Reason:
    message = f"'{source.id}' is of the class {source.kind}, and this needs {' or '.join(wanted)}"
    return Reason("source_class", "", message)


def _stale(source: Source, now: datetime) -> Reason:
    when = "in the future" if source.retrieved_at > now else "too long ago"
    time = format_time(source.retrieved_at.replace(microsecond=0))
    return Reason("source_stale", "", f"'{source.id}' was retrieved {when}, at {time}")


def _references(body: Json) -> list[str]:
    references = body.get("evidence_refs")
    if not isinstance(references, list):
        return []
    if len(references) == 1 and isinstance(references[0], str):
        return references
    return list(dict.fromkeys(map(show, references)))


def _listed(references: list[str]) -> str:
    return "the source " + " or ".join(f"'{reference}'" for reference in references)


def parts_of(value: Json) -> list[Json]:
    """Every part of a value must stand in a source."""
    if isinstance(value, (str, int)):
        return [value]
    if isinstance(value, (dict, list)):
        return [
            part for each in (value.values() if isinstance(value, dict) else value) for part in parts_of(each)
        ]
    return [] if value is None else [ANYTHING.typed(value)]


def _digest(source: Source) -> str | None:
    return source.digest if source.text is None else digest(source.text.encode())


def _fragment(row: Row | BrokenRow) -> Source | BrokenRow:
    if isinstance(row, BrokenRow):
        return row
    try:
        return validated(Source, {name: row.get(name) for name in _FRAGMENT_COLUMNS | _OPTIONAL_COLUMNS})
    except Mistake as mistake:
        return BrokenRow(str(mistake))


def _fragment_table(name: str, tables: Mapping[str, TableSettings]) -> TableSettings:
    table = declared_table(name, tables)
    if table.key != ["id"]:
        raise Mistake(f"the table '{name}' must have the key 'id'")
    for column, kind in (_FRAGMENT_COLUMNS | _OPTIONAL_COLUMNS).items():
        declared = table.columns.get(column, kind if column in _OPTIONAL_COLUMNS else "")
        if declared.removesuffix("?") != kind:
            raise Mistake(f"the table '{name}' needs the column '{column}', as a {kind}")
    return table
