"""Gate 3: does each claim stand in a source that is real, fresh, fit for it, and the person's to read?"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import TypeAlias

from msgspec import structs

from fivegate.gates.cel.expressions import show
from fivegate.gates.common import statements
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.trail import listing
from fivegate.gates.evidence.checks import ClaimCheck
from fivegate.gates.evidence.complaints import complaint, listed
from fivegate.gates.evidence.locales.language import language
from fivegate.gates.evidence.readers.words import TEXT
from fivegate.gates.evidence.search import Passage, Sought
from fivegate.gates.evidence.sources import fragment, fragment_table, refusal
from fivegate.gates.evidence.text import Effort, Text, TooMuchToRead
from fivegate.gates.evidence.together import Units
from fivegate.gates.verdict import Findings, Judging, Verdict
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.json_schema.shape import EACH, find
from fivegate.schemas.mistakes import Place, at
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.rows import BrokenRow, Fetch, RowKey
from fivegate.schemas.records.submission import Envelope, Source
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Json, digest, pointer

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
        for field in claims.fields:
            with at("claims", field.name):
                self._checks.append(ClaimCheck(field, terms.locales))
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
            cited = {
                each for _, check, body in claims if check.field.is_wrapped for each in _references(body)
            }
            keys = self._keys(envelope.tenant, cited - sources.keys())
            rows = yield keys
            sources |= {str(key.key[0]): fragment(rows[key]) for key in keys if key in rows}
        examination = _Examination(envelope, own, now, sources)
        examination.run(claims)
        used = listing("fragments", [_described(each) for each in examination.cited.values()])
        found = [
            {"path": _pointer(place), "source": it.source, "start": it.start, "end": it.end}
            for place, it in examination.found
        ]
        # No later gate reads the sources.
        lighter: Findings = {"envelope": structs.replace(envelope, sources=None)} if envelope.sources else {}
        return Verdict(used | listing("found", found, MAX_PASSAGES), examination.reasons, None, lighter)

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
        return [
            (place, check, body)
            for check in self._checks
            for place, body in find(payload, check.field.path)
            if body is not None and (not check.field.is_wrapped or body["status"] == "supported")
        ]


class _Examination:
    """One record's claims against its sources. Each source is read once, however often it is cited."""

    def __init__(
        self, envelope: Envelope, own: list[Source], now: datetime, sources: Mapping[str, Source | BrokenRow]
    ) -> None:
        self._envelope, self._own, self._now, self._sources = envelope, own, now, sources
        self._effort = Effort()
        self._texts: dict[str, Text] = {}
        self._allowed: dict[ClaimCheck, tuple[list[str], list[Reason]]] = {}
        self._last: dict[ClaimCheck, Passage] = {}
        # By list and unit, and then by item.
        self._grouped: dict[tuple[Place, str], dict[Place, list[Sought]]] = {}
        self.cited: dict[str, Source] = {}
        self.reasons: list[Reason] = []
        self.found: list[tuple[Place, Passage]] = []
        self.quotes: list[tuple[Place, Passage]] = []

    def run(self, claims: list[_Made]) -> None:
        place: Place = ()
        try:
            for place, check, body in claims:
                self._examine(place, check, body)
                if len(self.reasons) >= MAX_REASONS:
                    return
            for (place, unit), items in self._grouped.items():  # noqa: B007
                self._place_together(unit, items)
        except TooMuchToRead:
            self._object(place, "limit_exceeded", _TOO_MUCH)

    def _examine(self, place: Place, check: ClaimCheck, body: Json) -> None:
        terms, is_wrapped = check.terms, check.field.is_wrapped
        if not (is_wrapped or terms.value_in_source):
            return
        references, objections = self._cited_by(check, body) if is_wrapped else self._allowed_to(check)
        if objections or not references:
            # Matching now would tell the producer what a forbidden source says.
            for each in objections or [
                Reason("no_evidence", "", f"{place[-1]} {'cites' if is_wrapped else 'has'} no source")
            ]:
                self.reasons.append(replace(each, path=pointer(place)))
            return
        quote = body.get("quote") if is_wrapped else None
        if quote is None and not terms.value_in_source:
            return
        parts = check.parts(body["value"] if is_wrapped else body) if terms.value_in_source else []
        sought = Sought(place, check, parts, {each: self._text(each) for each in references})
        if quote is not None:
            sought = self._with_quote(sought, quote)
        if terms.together and parts:
            depth = max((index + 1 for index, name in enumerate(check.field.path) if name == EACH), default=0)
            items = self._grouped.setdefault((check.field.path[: max(depth - 1, 0)], terms.together), {})
            items.setdefault(place[:depth], []).append(sought)
        else:
            for passage in self._find(sought):
                self.found.append((place, passage))

    def _cited_by(self, check: ClaimCheck, body: Json) -> tuple[list[str], list[Reason]]:
        references, objections = _references(body), []
        for reference in references:
            source = self._sources.get(reference)
            if isinstance(source, Source):
                self.cited[reference] = source
                if objection := refusal(source, check.terms, self._envelope, self._now):
                    objections.append(objection)
            elif source is None:
                objections.append(
                    Reason("unknown_source", "", f"the model was shown no source called '{reference}'")
                )
            else:
                objections.append(Reason("rule_error", "", f"fragment '{reference}': {source.message}"))
        return references, objections

    def _allowed_to(self, check: ClaimCheck) -> tuple[list[str], list[Reason]]:
        """A plain field cites each of the submission's sources that it may. It fails only with none."""
        if check not in self._allowed:
            own = [each for each in self._own if each.id in self._sources]
            refusals = [refusal(each, check.terms, self._envelope, self._now) for each in own]
            allowed = {each.id: each for each, it in zip(own, refusals, strict=True) if it is None}
            self.cited |= allowed
            self._allowed[check] = [*allowed], [] if allowed else [each for each in refusals if each][:3]
        return self._allowed[check]

    def _text(self, reference: str) -> Text:
        self._effort.spend(1000)
        if (text := self._texts.get(reference)) is None:
            source = self.cited[reference]
            text = self._texts[reference] = Text(source.text or "", self._effort, source.written_on)
        return text

    def _with_quote(self, sought: Sought, quote: Json) -> Sought:
        if isinstance(quote, str) and (words := TEXT.wanted(quote)):
            for source, start in sought.starts(self._last.get(sought.check)):
                text = sought.texts[source]
                if span := TEXT.find(text, words, start, len(text.original)):
                    self.quotes.append((sought.place, passage := Passage(source, *span)))
                    if not sought.parts or sought.check.terms.together:
                        self._last[sought.check] = passage
                    return Sought(sought.place, sought.check, sought.parts, sought.texts, words, passage)
        self._object(
            sought.place, "quote_not_found", f'"{quote}" is not in {listed(sought.texts)}, as whole words'
        )
        return sought

    def _find(self, sought: Sought) -> list[Passage]:
        """A passage for each part. With none, it has said why."""
        passages = []
        for part in sought.parts:
            if not (passage := sought.anywhere(part, self._last.get(sought.check))):
                self._object(sought.place, "value_not_in_source", complaint(sought, part))
                return []
            self._last[sought.check] = passage
            passages.append(passage)
        return passages

    def _place_together(self, unit: str, items: Mapping[Place, list[Sought]]) -> None:
        units = Units(unit)
        for item, claims in items.items():
            if (
                len(self.reasons) < MAX_REASONS
                and not units.place(claims)
                and all([*map(self._find, claims)])
            ):
                names = ", ".join(str(each.place[-1]) for each in claims)
                trouble = "that no other item has" if any(units.fitting(claims)) else "together"
                self._object(
                    item,
                    "value_not_in_source",
                    f"no {unit} of {listed(claims[0].texts)} has its {names} {trouble}",
                )
        for number, claims in enumerate(items.values()):
            for sought, passages in zip(claims, units.found.get(number, ()), strict=False):
                self.found += ((sought.place, each) for each in passages)

    def _object(self, place: Place, code: str, message: str) -> None:
        self.reasons.append(Reason(code, pointer(place), message))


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
