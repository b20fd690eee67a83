"""All that a reviewer is shown of one request. The page and `fivegate review show` both print this."""

from collections.abc import Collection, Iterator
from pathlib import Path

from sqlalchemy import select

from fivegate.gates.catalog import Contract
from fivegate.gates.common import statements
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review import attempts, edits, reviews
from fivegate.reconcile.review.marking import marked_sources
from fivegate.reconcile.review.missing_values import missing_paths
from fivegate.reconcile.review.request import Request, objects_in
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.reconcile.review.visibility import Viewpoint
from fivegate.schemas.mistakes import Place
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import record_id
from fivegate.schemas.values import Json, JsonObject, digest_json, pointer
from fivegate.store.database.connection import Database, as_object
from fivegate.store.database.schema import decisions
from fivegate.store.objects.media import media_type
from fivegate.store.objects.storage import DamagedObject, Objects


def describe(ledger: Ledger, journal: Database | None, request: Request, viewpoint: Viewpoint) -> JsonObject:
    record, catalog = request.record, viewpoint.catalog()
    contract, _ = reviews.terms_of(catalog, request)
    visible = viewpoint.of(record.arrival, record.payload)
    so_far = progress(ledger, journal, request)
    if so_far["result"]:
        so_far["result"]["reasons"] = visible.reasons(so_far["result"]["reasons"])
    names = (
        "id",
        "kind",
        "open",
        "tenant",
        "contract",
        "intent",
        "actor",
        "person",
        "requested_at",
        "reasons",
    )
    return {name: getattr(request, name) for name in (*names, "command_digest")} | {
        "bar": None,
        "changed": False,
        "would_be": None,
        "record": record_id(request.origin, request.digest),
        "attempt": record.id,
        "language": record.envelope.language,
        "description": contract.terms.description,
        "risk": contract.terms.risk,
        "system": contract.terms.effect.system,
        "command": visible.redacted(record.command),
        "fields": []
        if record.payload is None
        else _fields(visible.redacted(record.payload), contract, request),
        "sources": [] if request.erased else marked_sources(contract, record, visible.readable),
        "hidden_sources": len(visible.hidden),
        "trail": record.trail,
        "repairs": record.repairs,
        "statement": statements.cited(record),
        "deadline": record.envelope.deadline,
        "objects": objects_in(record) if request.open and not so_far["superseded"] else [],
        **so_far,
        **(_outlook(ledger, request, viewpoint) if request.open else {}),
    }


def progress(ledger: Ledger, journal: Database | None, request: Request) -> JsonObject:
    """Its decision and what came of that, any other attempt that holds its intent, and its edits."""
    with ledger.reading() as (connection, _):
        row = connection.execute(select(decisions).where(decisions.c.request == request.id)).first()
    decision, result = row and reviews.described(as_object(row), request.kind), None
    if row and (row.approved or request.kind != "abstained"):
        result = attempts.sequel(ledger, journal, request)
        is_forgotten = ledger.clock() - row.decided_at > ledger.settings.console.retention
        if result is None and not is_forgotten:
            result = {"outcome": None, "reasons": [], "receipt": None, "request": None}
    # Once its own record has the intent's key, no other attempt can.
    has_key = (
        row and row.approved and result and result["outcome"] in (None, "accepted", "indeterminate_effect")
    )
    closed = "erased" if request.erased else "already done"
    return {
        "state": decision["verdict"] if decision else "open" if request.open else closed,
        "erased": request.erased,
        "decision": decision,
        "result": result,
        "other_attempt": None if has_key else attempts.other_attempt(ledger, journal, request),
        "superseded": bool(edits.superseded(ledger, [request])),
        **edits.links(ledger, request),
    }


def stored_image(ledger: Ledger, root: Path, request: Request, reference: str) -> tuple[bytes, str]:
    """With its media type. Only while its request waits, and only as it was stored under its tenant."""
    if not (request.open and request.tenant and reference in objects_in(request.record)):
        raise NotAllowed(f"no open request {request.id} has the object {reference}")
    if edits.superseded(ledger, [request]):
        raise NotAllowed("an edit has superseded this intent, so its asset is not shown")
    objects = Objects(ledger.settings.objects, root)
    label = objects.label(request.tenant, reference)
    data = label and objects.verified(request.tenant, reference, label.digest)
    if not data:
        raise DamagedObject(f"the store no longer holds {reference} as it was checked")
    return data, media_type(data)


def _outlook(ledger: Ledger, request: Request, viewpoint: Viewpoint) -> JsonObject:
    """What stands in the way of this reviewer's approval, and what has changed since it was asked for."""
    catalog, bar = viewpoint.catalog(), None
    try:
        reviews.require_authority(ledger, catalog, viewpoint.fetch, request, viewpoint.name, approving=True)
    except NotAllowed as refusal:
        bar = str(refusal)
    if request.kind == "abstained":
        return {"bar": bar}
    now = reviews.judge_again(ledger, catalog, viewpoint.fetch, request.record)
    is_stopped = isinstance(now, Outcome) and now.outcome != "review"
    return {
        "bar": bar,
        "changed": now.command is not None and digest_json(now.command) != request.command_digest,
        "would_be": f"{now.outcome}: {now.reasons[0].code}"
        if isinstance(now, Outcome) and is_stopped
        else None,
    }


def _fields(payload: Json, contract: Contract, request: Request) -> list[JsonObject]:
    """Each claim, and each other value, in the payload's order."""
    claims = {place: body for place, _, body in contract.claims.of(payload)}
    fields, missing = [], missing_paths(request)
    places = dict(_leaves(payload, (), claims)) | claims
    for place, body in places.items():
        field = {
            "path": pointer(place),
            "name": ".".join(map(str, place)),
            "missing": pointer(place) in missing,
        }
        if place not in claims:
            fields.append(field | {"value": body, "status": None})
            continue
        parts = {name: (body or {}).get(name) for name in ("value", "quote", "evidence_refs", "reason_code")}
        status = body["status"] if body else "absent"
        fields.append(field | parts | {"status": status})
    return fields


def _leaves(value: Json, place: Place, claims: Collection[Place]) -> Iterator[tuple[Place, Json]]:
    if place in claims or not (value and isinstance(value, dict | list)):
        yield place, value
        return
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(item, (*place, step), claims)
