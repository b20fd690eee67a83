"""Answering an abstention: the reviewer states the missing values, and the gates judge the rest as usual."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.common import statements
from fivegate.gates.semantics.supplied import completed
from fivegate.gates.structure import strict_json
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review import reviews
from fivegate.reconcile.review.reviews import NotAllowed, Request
from fivegate.reconcile.review.visibility import Viewpoint
from fivegate.schemas.records.outcome import Outcome, Reason
from fivegate.schemas.records.rows import Fetch, RowKey, Rows
from fivegate.schemas.values import Json, JsonObject, digest_json

MAX_VALUE = 10_000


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
    return [each["path"] for each in request.reasons if each["code"].startswith("claim_")]


def try_values(
    ledger: Ledger, catalog: Catalog, fetch: Fetch, request: Request, texts: Mapping[str, str], reviewer: str
) -> Preview:
    """Records nothing. A value that the gates would reject is refused here, so that it can be corrected."""
    paths = missing_paths(request) if request.kind == "abstained" else []
    if not paths:
        raise NotAllowed("this request has no missing value to supply")
    if texts.keys() != set(paths) or not all(0 < len(text) <= MAX_VALUE for text in texts.values()):
        raise NotAllowed(f"give a value, of at most {MAX_VALUE} characters, for each of {', '.join(paths)}")
    record, (contract, _) = request.record, reviews.terms_of(catalog, request)
    values = {path: _read(texts[path], path, record.payload, contract) for path in paths}
    statement = {"request": request.id, "reviewer": reviewer, "decided_at": ledger.clock(), "values": values}
    key = statements.key_of(record)

    def fetch_with_statement(keys: Collection[RowKey]) -> Rows:
        return fetch(set(keys) - {key}) | {key: statement}

    result = reviews.judge_again(ledger, catalog, fetch_with_statement, record)
    visible = Viewpoint(reviewer, lambda: catalog, fetch).of(record.arrival, record.payload)
    if isinstance(result, Outcome) and result.outcome != "review":
        reasons = visible.reasons(
            [{"code": each.code, "message": each.message} for each in result.reasons[:3]]
        )
        told = "; ".join(f"{each['code']}: {each['message']}" for each in reasons)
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
    preview = try_values(ledger, catalog, fetch, request, texts, reviewer)
    if shown not in (None, preview.digest):
        raise NotAllowed(reviews.CHANGED)
    _, policy = reviews.terms_of(catalog, request)
    reviews.conclude(
        ledger, policy, request, approved=True, reviewer=reviewer, reason=reason, supplied=preview.values
    )
    return preview


def _read(text: str, path: str, payload: Json, contract: Contract) -> Json:
    """The text itself, where the schema takes it. Otherwise the text is read as JSON."""
    violations = contract.structure.violations(completed(payload, contract.claims, {path: text}))
    if not any(f"{each.path}/".startswith(f"{path}/") for each in violations):
        return text
    try:
        return strict_json.parse(text)
    except strict_json.Flaw:
        return text
