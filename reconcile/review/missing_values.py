"""Answering an abstention: the reviewer states the missing values, and the gates judge the rest as usual."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.common import statements
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review import reviews
from fivegate.reconcile.review.inputs import Input
from fivegate.reconcile.review.request import Request
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.reconcile.review.visibility import Viewpoint
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.records.outcome import Outcome, Reason
from fivegate.schemas.records.rows import Fetch, RowKey, Rows
from fivegate.schemas.values import Json, JsonObject, digest_json, pointer

MAX_VALUE = 10_000

_MAX_TEXTS = 1000


@dataclass(frozen=True)
class Preview:
    """What would follow from a statement, as far as its author may see."""

    values: JsonObject
    command: Json
    # Why the policy would still want somebody else's approval.
    doubts: list[Reason]

    @property
    def digest(self) -> str:
        return digest_json([self.values, self.command])


def missing_paths(request: Request) -> list[str]:
    """A refusal has none: there is no payload to complete."""
    reasons = request.reasons if request.kind == "abstained" else []
    return [each["path"] for each in reasons if each["code"].startswith("claim_")]


def boxes(contract: Contract, request: Request, texts: Mapping[str, str]) -> list[JsonObject]:
    """What a form asks for, after `texts` have been typed in it."""
    return [box for each in _inputs(contract, request) for box in each.boxes(texts)]


def try_values(
    ledger: Ledger, catalog: Catalog, fetch: Fetch, request: Request, texts: Mapping[str, str], reviewer: str
) -> Preview:
    """Records nothing. A value that the gates would reject is refused here, so that it can be corrected."""
    reviews.require_content(request)
    record, (contract, _) = request.record, reviews.terms_of(catalog, request)
    reviews.require_authority(ledger, catalog, fetch, request, reviewer, approving=True)
    values = _values(contract, request, texts)
    statement = {"request": request.id, "reviewer": reviewer, "decided_at": ledger.clock(), "values": values}
    key = statements.key_of(record)

    def fetch_with_statement(keys: Collection[RowKey]) -> Rows:
        return fetch(set(keys) - {key}) | {key: statement}

    result = reviews.judge_again(ledger, catalog, fetch_with_statement, record)
    visible = Viewpoint(reviewer, lambda: catalog, fetch).of(record.arrival, record.payload)
    if isinstance(result, Outcome) and result.outcome != "review":
        reasons = visible.reasons([asdict(each) for each in result.reasons[:3]])
        told = "; ".join(
            f"{each['code']}{each['path'] and ' at '}{each['path']}: {each['message']}" for each in reasons
        )
        raise NotAllowed(f"with that it would be {result.outcome} ({told}), so nothing was recorded")
    return Preview(
        values, visible.redacted(result.command), result.reasons if isinstance(result, Outcome) else []
    )


def supply(
    ledger: Ledger,
    catalog: Catalog,
    fetch: Fetch,
    request: Request,
    texts: Mapping[str, str],
    *,
    reviewer: str,
    reason: str,
    shown: str | None = None,
) -> Preview:
    """`shown` is the digest of the preview that the reviewer saw."""
    reviews.require_signature(reviewer, reason)
    reviews.require_content(request)
    contract, policy = reviews.terms_of(catalog, request)
    answer = reviews.Answer(True, reviewer, reason, _values(contract, request, texts))
    is_repeat = reviews.is_recorded(ledger, request, answer)
    preview = try_values(ledger, catalog, fetch, request, texts, reviewer)
    if not is_repeat:
        if shown not in (None, preview.digest):
            raise NotAllowed(reviews.CHANGED)
        reviews.require_current(ledger, request)
        reviews.conclude(ledger, policy, request, answer)
    return preview


def _inputs(contract: Contract, request: Request) -> list[Input]:
    reader, paths = SchemaReader(contract.terms.structure.json_schema), missing_paths(request)
    claims = contract.claims.of(request.record.payload) if paths else []
    return [Input(reader, place) for place, *_ in claims if pointer(place) in paths]


def _values(contract: Contract, request: Request, texts: Mapping[str, str]) -> JsonObject:
    inputs = _inputs(contract, request)
    if not inputs:
        raise NotAllowed("this request has no missing value to supply")
    typed = {path: text for path, text in texts.items() if text}
    if (
        len(typed) > _MAX_TEXTS
        or not all(each.is_given(typed) for each in inputs)
        or any(len(text) > MAX_VALUE for text in typed.values())
    ):
        wanted = ", ".join(each.path for each in inputs)
        raise NotAllowed(f"give a value, of at most {MAX_VALUE} characters, for each of {wanted}")
    if strays := typed.keys() - {path for each in inputs for path in each.paths(typed)}:
        wanted = ", ".join(box["path"] for each in inputs for box in each.boxes({}))
        raise NotAllowed(f"{min(strays)} is not asked for; give a value for each of {wanted}")
    return {each.path: each.value(typed) for each in inputs}
