"""Gate 3: does each claim stand in a source that is real, fresh, fit for it, and the person's to read?"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from fivegate.gates import statements
from fivegate.gates.amounts import amounts_in
from fivegate.gates.claims import Claims
from fivegate.gates.expressions import show
from fivegate.gates.lookups import declared_table
from fivegate.gates.matching import Search, TooMuchToSearch, fold
from fivegate.gates.trail import listing
from fivegate.gates.verdict import PAUSE, Inquiry, Verdict
from fivegate.schemas.contract import AmountTerms, ClaimTerms
from fivegate.schemas.mistakes import Mistake, Place, validated
from fivegate.schemas.outcome import MAX_REASONS, Reason
from fivegate.schemas.record import Record
from fivegate.schemas.shape import ANYTHING
from fivegate.schemas.submission import Envelope, Source
from fivegate.schemas.tables import BrokenRow, Fetch, Row, RowKey, TableSettings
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

    def judge(self, record: Record, now: datetime) -> Inquiry:
        claims = [
            (place, terms, body)
            for place, terms, body in self._claims.of(record.payload)
            if body is not None and body["status"] == "supported"
        ]
        if record.arrival.replay_of and (statement := statements.cited(record)):
            claims = [claim for claim in claims if pointer(claim[0]) not in statement["paths"]]
        sources: dict[str, Source | BrokenRow] = {
            source.id: source for source in record.envelope.sources or ()
        }
        if self._fragments is None:
            yield PAUSE
        else:
            tenant = None if self._shared else record.envelope.tenant
            cited = {reference for *_, body in claims for reference in _references(body)}
            keys = {each: RowKey(self._fragments, tenant, (each,)) for each in cited - sources.keys()}
            rows = yield keys.values()
            sources |= {reference: _fragment(rows[key]) for reference, key in keys.items() if key in rows}
        examination = _Examination(record.envelope, now, sources)
        reasons: list[Reason] = []
        for place, terms, body in claims:
            try:
                objections = examination.objections(place, terms, body)
            except TooMuchToSearch:
                reasons.append(Reason("limit_exceeded", pointer(place), _TOO_MUCH))
                break
            if objections:
                reasons += [replace(objection, path=pointer(place)) for objection in objections]
            if len(reasons) >= MAX_REASONS:
                break
        fragments = [
            {"id": source.id, "version": source.version, "digest": _digest(source)}
            for source in examination.cited.values()
        ]
        return Verdict(listing("fragments", fragments), reasons)

    def stored(self, tenant: str | None, references: Collection[str], fetch: Fetch) -> list[Source]:
        """Those of the references that are in the table of fragments, as they are now."""
        if self._fragments is None:
            return []
        keys = [RowKey(self._fragments, None if self._shared else tenant, (each,)) for each in references]
        return [source for row in fetch(keys).values() if isinstance(source := _fragment(row), Source)]


class _Examination:
    """One record's claims against its sources. Each source is read once, however often it is cited."""

    def __init__(self, envelope: Envelope, now: datetime, sources: Mapping[str, Source | BrokenRow]) -> None:
        self._tenant, self._person, self._now, self._sources = envelope.tenant, envelope.person, now, sources
        self._folded: dict[str, str] = {}
        self._amounts: dict[tuple[object, ...], set[int]] = {}
        self._bars: dict[str, str | None] = {}
        self._search = Search()
        self.cited: dict[str, Source] = {}

    def objections(self, place: Place, terms: ClaimTerms, body: Json) -> list[Reason]:
        references = _references(body)
        if not references:
            return [Reason("no_evidence", "", f"{place[-1]} cites no source")]
        objections = []
        for reference in references:
            if unfit := self._unfit(reference, terms):
                objections.append(unfit)
        if objections:
            # Matching now would tell the producer what a forbidden source says.
            return objections
        quote = body.get("quote")
        if quote is not None:
            words = fold(quote) if isinstance(quote, str) else ""
            if not self._in_any(references, words, self._search.occurs):
                objections.append(Reason("quote_not_found", "", f'"{quote}" is not in {_listed(references)}'))
        for part in parts_of(body["value"]) if terms.value_in_source or terms.amount else ():
            if complaint := self._unmatched(part, terms.amount, references):
                objections.append(Reason("value_not_in_source", "", complaint))
                break
        return objections

    def _unmatched(self, part: Json, amount: AmountTerms | None, references: list[str]) -> str | None:
        if amount is None or type(part) not in (int, float):
            if self._in_any(references, fold(show(part)), self._search.stands):
                return None
            return f"{show(part)} is not in {_listed(references)}"
        for reference in references:
            if part in self._amounts_in(reference, amount):
                return None
        written = Decimal(repr(part)).scaleb(-amount.scale)
        return f"the amount {written:f} is not in {_listed(references)}, whole and with only one reading"

    def _unfit(self, reference: str, terms: ClaimTerms) -> Reason | None:
        source = self._sources.get(reference)
        if source is None:
            return Reason("unknown_source", "", f"the model was shown no source called '{reference}'")
        if isinstance(source, BrokenRow):
            return Reason("rule_error", "", f"fragment '{reference}': {source.message}")
        if reference not in self.cited:
            self.cited[reference], self._bars[reference] = source, self._bar(source)
        if bar := self._bars[reference]:
            return Reason("source_forbidden", "", bar)
        if terms.sources is not None and source.kind not in terms.sources:
            wanted = " or ".join(terms.sources)
            return Reason(
                "source_class", "", f"'{reference}' is of the class {source.kind}, and this needs {wanted}"
            )
        if terms.max_age is not None and not -_CLOCK_SKEW <= self._now - source.retrieved_at <= terms.max_age:
            when = "in the future" if source.retrieved_at > self._now else "too long ago"
            time = format_time(source.retrieved_at.replace(microsecond=0))
            return Reason("source_stale", "", f"'{reference}' was retrieved {when}, at {time}")
        return None

    def _bar(self, source: Source) -> str | None:
        if source.tenant is not None and source.tenant != self._tenant:
            return f"'{source.id}' belongs to another tenant"
        if source.readers is not None and self._person not in source.readers:
            return f"{self._person or 'an unnamed person'} may not read '{source.id}'"
        return None

    def _in_any(self, references: list[str], words: str, search: Callable[[str, str], bool]) -> bool:
        for reference in references:
            if reference not in self._folded:
                self._folded[reference] = fold(self.cited[reference].text or "")
            if search(words, self._folded[reference]):
                return True
        return False

    def _amounts_in(self, reference: str, terms: AmountTerms) -> set[int]:
        key = (reference, terms.scale, *terms.formats)
        if key not in self._amounts:
            # Not folded: one space can join a number's groups, and any other gap parts two columns.
            self._amounts[key] = amounts_in(self.cited[reference].text or "", terms)
        return self._amounts[key]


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
