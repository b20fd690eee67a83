"""Gate 3: does each claim stand in a source that is real, fresh, fit for it, and the person's to read?"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import TypeAlias

from msgspec import Struct, field, structs

from fivegate.gates.cel.expressions import show
from fivegate.gates.common import statements
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.trail import listing
from fivegate.gates.evidence.checks import ClaimCheck
from fivegate.gates.evidence.locales.language import language
from fivegate.gates.evidence.matching import Matching
from fivegate.gates.evidence.search import Passage
from fivegate.gates.evidence.sources import fragment, fragment_table, refusal
from fivegate.gates.evidence.text import Effort, TooMuchToRead
from fivegate.gates.evidence.verbatim import copied
from fivegate.gates.verdict import Findings, Judging, Verdict
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.json_schema.shape import find
from fivegate.schemas.mistakes import Place, at
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import BrokenRow, Fetch, RowKey
from fivegate.schemas.records.submission import Envelope, Source
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Json, JsonObject, digest, pointer

MAX_PASSAGES = 2000

# A claim's place, its check, and what the model wrote there.
_Made: TypeAlias = tuple[Place, ClaimCheck, Json]
# A contract has few places, and every record names them again.
_pointer = lru_cache(4096)(pointer)
_TOO_MUCH = "too many claims to match against this much text; cite smaller fragments"


class Evidence:
    def __init__(self, terms: ContractTerms, claims: Claims, tables: Mapping[str, TableSettings]) -> None:
        for index, tag in enumerate(terms.locales):
            with at("locales", index):
                language(tag)
        self._checks = []
        for claim in claims.fields:
            with at("claims", claim.name):
                self._checks.append(ClaimCheck(claim, terms.locales))
        self._fragments = terms.fragments
        with at("fragments"):
            self._shared = terms.fragments is not None and fragment_table(terms.fragments, tables).shared

    def judge(self, record: Record, now: datetime) -> Judging:
        claims, envelope = self._made(record.payload), record.envelope
        if record.arrival.replay_of and (statement := statements.cited(record)):
            claims = [claim for claim in claims if pointer(claim[0]) not in statement["paths"]]
        own = record.sources if claims else []
        sources: dict[str, Source | BrokenRow] = {source.id: source for source in own}
        if self._fragments is not None:
            cited = {each for _, check, body in claims if check.is_wrapped for each in _references(body)}
            keys = self._keys(envelope.tenant, cited - sources.keys())
            rows = yield keys
            sources |= {str(key.key[0]): fragment(rows[key]) for key in keys if key in rows}
        examination = _Examination(envelope, own, now, sources)
        examination.run(claims)
        used = listing("fragments", [*map(_described, examination.cited.values())])
        used |= listing("found", [*map(_located, examination.found)], MAX_PASSAGES)
        # No later gate reads the sources.
        lighter: Findings = {"envelope": structs.replace(envelope, sources=None)} if envelope.sources else {}
        return Verdict(used, examination.reasons, None, lighter)

    def passages(self, record: Record, sources: Iterable[Source]) -> list[tuple[Place, Passage]]:
        """What bears out each claim and its quote, also for a record that never came this far."""
        examination = _Examination(
            record.envelope, record.sources, record.arrival.received_at, {each.id: each for each in sources}
        )
        examination.run(self._made(record.payload))
        return examination.found + examination.quotes

    def stored(self, tenant: str | None, references: Collection[str], fetch: Fetch) -> list[Source]:
        """Those of the references that are in the table of fragments, as they are now."""
        rows = fetch(self._keys(tenant, references)).values() if self._fragments else ()
        return [source for row in rows if isinstance(source := fragment(row), Source)]

    def _keys(self, tenant: str | None, references: Iterable[str]) -> list[RowKey]:
        return [
            RowKey(self._fragments or "", None if self._shared else tenant, (each,)) for each in references
        ]

    def _made(self, payload: Json) -> list[_Made]:
        made = []
        for check in self._checks:
            for place, body in find(payload, check.path):
                if body is not None and (not check.is_wrapped or body["status"] == "supported"):
                    made.append((place, check, body))
        return made


class _Examination(Struct):
    """One record's claims: what each may cite, and then whether that bears it out."""

    _envelope: Envelope
    _own: list[Source]
    _now: datetime
    _sources: Mapping[str, Source | BrokenRow]
    cited: dict[str, Source] = {}
    reasons: list[Reason] = []
    found: list[tuple[Place, Passage]] = []
    quotes: list[tuple[Place, Passage]] = []
    _allowed: dict[ClaimCheck, tuple[list[Source], list[Reason]]] = {}
    _effort: Effort = field(default_factory=Effort)

    def run(self, claims: list[_Made]) -> None:
        place: Place = ()
        matching = None
        try:
            for place, check, body in claims:
                if len(self.reasons) >= MAX_REASONS:
                    return
                if check.is_wrapped:
                    sources, value, quote = (
                        self._cited_by(place, check, body),
                        body.get("value"),
                        body.get("quote"),
                    )
                else:
                    sources, value, quote = self._allowed_to(place, check), body, None
                if not sources or (quote is None and not check.checks_value):
                    continue
                if not (check.is_one_text and self._is_copied(place, check, value, quote, sources)):
                    matching = matching or Matching(self._effort, self.reasons, self.found, self.quotes)
                    matching.match(place, check, value, quote, sources)
            if matching is not None:
                for (place, unit), items in matching.grouped.items():  # noqa: B007
                    matching.place_together(unit, items)
        except TooMuchToRead:
            self.reasons.append(Reason("limit_exceeded", pointer(place), _TOO_MUCH))

    def _cited_by(self, place: Place, check: ClaimCheck, body: Json) -> list[Source]:
        """None if any is refused, since matching would tell the producer what a forbidden source says."""
        sources, objections = [], []
        for reference in _references(body):
            source = self._sources.get(reference)
            if isinstance(source, Source):
                self.cited[reference] = source
                sources.append(source)
                if objection := refusal(source, check, self._envelope, self._now):
                    objections.append(objection)
            elif source is None:
                objections.append(
                    Reason("unknown_source", "", f"the model was shown no source called '{reference}'")
                )
            else:
                objections.append(Reason("rule_error", "", f"fragment '{reference}': {source.message}"))
        if sources and not objections:
            return sources
        self._refuse(place, check, objections)
        return []

    def _allowed_to(self, place: Place, check: ClaimCheck) -> list[Source]:
        """A plain field cites each of the submission's sources that it may. It fails only with none."""
        if not check.checks_value:
            return []
        if check not in self._allowed:
            own = [each for each in self._own if each.id in self._sources]
            refusals = [refusal(each, check, self._envelope, self._now) for each in own]
            allowed = {each.id: each for each, it in zip(own, refusals, strict=True) if it is None}
            self.cited |= allowed
            self._allowed[check] = [*allowed.values()], [each for each in refusals if each][:3]
        sources, objections = self._allowed[check]
        if not sources:
            self._refuse(place, check, objections)
        return sources

    def _is_copied(
        self, place: Place, check: ClaimCheck, value: Json, quote: Json, sources: list[Source]
    ) -> bool:
        quoted = None
        if quote is not None and not (quoted := copied(quote, sources, self._effort)):
            return False
        if check.checks_value:
            if not (passage := copied(value, sources, self._effort, quoted)):
                return False
            self.found.append((place, passage))
        if quoted:
            self.quotes.append((place, quoted))
        return True

    def _refuse(self, place: Place, check: ClaimCheck, objections: list[Reason]) -> None:
        verb = "cites" if check.is_wrapped else "has"
        objections = objections or [Reason("no_evidence", "", f"{place[-1]} {verb} no source")]
        self.reasons += (replace(each, path=pointer(place)) for each in objections)


def _references(body: Json) -> list[str]:
    references = body.get("evidence_refs")
    if not isinstance(references, list):
        return []
    if len(references) == 1 and isinstance(references[0], str):
        return references
    return list(dict.fromkeys(map(show, references)))


def _described(source: Source) -> dict[str, str | None]:
    its_digest = source.digest if source.text is None else digest(source.text.encode())
    return {"id": source.id, "version": source.version, "digest": its_digest}


def _located(found: tuple[Place, Passage]) -> JsonObject:
    place, it = found
    return {"path": _pointer(place), "source": it.source, "start": it.start, "end": it.end}
