"""What one person may see of a record's sources, and of the model's quotations from them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.structure.envelope import open_envelope
from fivegate.schemas.records.record import Arrival
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.records.submission import Source
from fivegate.schemas.values import Json, JsonObject

WITHHELD = "(withheld)"
_TELLING = ("quote_not_found", "value_not_in_source")


@dataclass(frozen=True)
class VisibleSources:
    readable: list[Source]
    hidden: set[str]
    # Whether the submission's bytes hold nothing that is hidden.
    whole: bool

    def redacted(self, value: Json) -> Json:
        if not self.hidden or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return [self.redacted(item) for item in value]
        kept = {name: self.redacted(item) for name, item in value.items()}
        return kept | {"quote": WITHHELD} if value.get("quote") and self.hidden & _cited(value) else kept

    def reasons(self, reasons: list[JsonObject]) -> list[JsonObject]:
        """A quotation that was nearly right gives its source away, and so does what was read instead."""
        return [
            each | {"message": WITHHELD} if self.hidden and each["code"] in _TELLING else each
            for each in reasons
        ]


@dataclass(frozen=True)
class Viewpoint:
    """`catalog` is asked only if a payload cites something that its submission does not hold."""

    name: str
    catalog: Callable[[], Catalog]
    fetch: Fetch

    def of(self, arrival: Arrival | None, payload: Json) -> VisibleSources:
        references = set(references_in(payload))
        if arrival is None:
            return VisibleSources([], references, whole=False)
        envelope, _, faults = open_envelope(arrival.envelope or arrival.value)
        if any(fault.path != "/output" for fault in faults):
            # Nobody can tell who may read its sources. A bare response has none.
            return VisibleSources([], references, whole=arrival.bare)
        sources = list(envelope.sources or ())
        if elsewhere := references - {source.id for source in sources}:
            contract = self.catalog().contracts.get(envelope.contract or "")
            if isinstance(contract, Contract):
                sources += contract.evidence.stored(envelope.tenant, elsewhere, self.fetch)
        hidden = {
            source.id
            for source in sources
            if source.tenant not in (None, envelope.tenant)
            or (source.readers is not None and self.name not in source.readers)
        }
        return VisibleSources([each for each in sources if each.id not in hidden], hidden, whole=not hidden)


def _cited(claim: JsonObject) -> set[str]:
    references = claim.get("evidence_refs")
    return {each for each in references if isinstance(each, str)} if isinstance(references, list) else set()


def references_in(value: Json) -> Iterator[str]:
    children: Collection[Json] = value if isinstance(value, list) else ()
    if isinstance(value, dict):
        yield from _cited(value)
        children = value.values()
    for child in children:
        yield from references_in(child)
