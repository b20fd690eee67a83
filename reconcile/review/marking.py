"""A source as a reviewer sees it: with the passages marked that bear out each claim."""

from collections.abc import Iterator
from datetime import UTC
from itertools import pairwise

from fivegate.gates.cel.expressions import show
from fivegate.gates.common.claims import Claim
from fivegate.gates.evidence.gate import parts_of
from fivegate.gates.evidence.passages import Passages, Span
from fivegate.schemas.records.submission import Source
from fivegate.schemas.values import JsonObject, digest

# Of the claims that cite one source. Each costs a search of it.
_MAX_MARKED = 200
_MAX_PARTS = 10


def marked(source: Source, claims: list[Claim], judged_digest: str | None) -> JsonObject:
    """The text in consecutive pieces, each with the claims that it bears out."""
    text = source.text or ""
    citing = [claim for claim in claims if claim[2] and source.id in (claim[2].get("evidence_refs") or ())]
    passages = Passages(text if citing else "")
    marks = [(span, claim[0]) for claim in citing[:_MAX_MARKED] for span in _spans(passages, claim) if span]
    edges = sorted({0, len(text), *(edge for span, _ in marks for edge in span)})
    pieces = [
        {
            "text": text[start:end],
            "claims": sorted({".".join(map(str, at)) for span, at in marks if span[0] <= start < span[1]}),
        }
        for start, end in pairwise(edges)
    ]
    return {
        "id": source.id,
        "class": source.kind,
        "document": source.document,
        "version": source.version,
        "retrieved_at": source.retrieved_at.astimezone(UTC),
        "digest": source.digest,
        "pieces": pieces,
        "cited_by": [".".join(map(str, place)) for place, *_ in citing],
        "changed": source.text is not None and judged_digest not in (None, digest(text.encode())),
    }


def _spans(passages: Passages, claim: Claim) -> Iterator[Span | None]:
    _, terms, body = claim
    if isinstance(body.get("quote"), str):
        yield passages.find(body["quote"], whole=False)
    for part in parts_of(body.get("value"))[:_MAX_PARTS]:
        if terms.amount and type(part) in (int, float):
            yield passages.find_amount(part, terms.amount)
        else:
            yield passages.find(show(part), whole=True)
