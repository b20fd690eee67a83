"""A source as a reviewer sees it: with the passages marked that bear out each claim."""

from collections.abc import Sequence
from datetime import UTC
from itertools import pairwise

from fivegate.gates.catalog import Contract
from fivegate.gates.evidence.search import Passage
from fivegate.schemas.mistakes import Place
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.submission import Source
from fivegate.schemas.values import JsonObject, digest

_MAX_MARKED = 500


def marked_sources(contract: Contract, record: Record, sources: Sequence[Source]) -> list[JsonObject]:
    claims = contract.claims.of(record.payload) if record.payload_json else []
    passages = contract.evidence.passages(record, sources) if record.payload_json else []
    judged = {each["id"]: each["digest"] for entry in record.trail for each in entry.get("fragments", ())}
    return [
        _marked(
            source,
            passages,
            [place for place, _, body in claims if body and source.id in (body.get("evidence_refs") or ())],
            judged.get(source.id),
        )
        for source in sources
    ]


def _marked(
    source: Source,
    passages: Sequence[tuple[Place, Passage]],
    citing: Sequence[Place],
    judged_digest: str | None,
) -> JsonObject:
    """The text in consecutive pieces, each with the claims that it bears out."""
    text = source.text or ""
    marks = [(_name(place), each) for place, each in passages if each.source == source.id][:_MAX_MARKED]
    edges = sorted({0, len(text), *(edge for _, each in marks for edge in (each.start, each.end))})
    pieces = [
        {
            "text": text[start:end],
            "claims": sorted({name for name, it in marks if it.start <= start < it.end}),
        }
        for start, end in pairwise(edges)
    ]
    return {
        "id": source.id,
        "class": source.kind,
        "document": source.document,
        "version": source.version,
        "retrieved_at": source.retrieved_at and source.retrieved_at.astimezone(UTC),
        "digest": source.digest,
        "pieces": pieces,
        "cited_by": list(dict.fromkeys([*map(_name, citing), *(name for name, _ in marks)])),
        "changed": source.text is not None and judged_digest not in (None, digest(text.encode())),
    }


def _name(place: Place) -> str:
    return ".".join(map(str, place))
