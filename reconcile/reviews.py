"""The review queue. A decision is a new record of authority, and the proposal is never touched."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Self

import orjson
from sqlalchemy import select, update

from fivegate.gates.catalog import Catalog, Unusable
from fivegate.gates.pipeline import Fetch, resolve
from fivegate.reconcile.ledger.book import Book
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.errors import FivegateError, describe_bug
from fivegate.schemas.outcome import Original
from fivegate.schemas.record import Arrival, Origin, Record
from fivegate.schemas.submission import MAX_IDENTIFIER
from fivegate.schemas.values import JsonObject, digest_json, parse_time
from fivegate.store.schema import decisions, requests
from fivegate.streams.arrivals import replay_headers
from fivegate.streams.cluster import RESUBMISSIONS

MAX_REASON = 2000

log = logging.getLogger(__name__)


class NotAllowed(FivegateError):
    """A person's decision was not recorded. The message says why."""


@dataclass(frozen=True)
class Request:
    id: str
    review_key: str
    command_digest: str
    round: int
    origin: str
    tenant: str | None
    contract: str
    intent: str | None
    actor: str | None
    person: str | None
    follows: str | None
    reasons: list[JsonObject]
    # The `review` outcome, as it was published.
    outcome: bytes
    requested_at: datetime
    open: bool = True

    @classmethod
    def of(cls, data: bytes) -> Self:
        outcome = orjson.loads(data)
        record, entry = _record(outcome), outcome["trail"][-1]
        return cls(
            id=entry["request"]["id"],
            review_key=record.review_key,
            command_digest=digest_json(record.command),
            round=entry["request"]["round"],
            origin=str(record.arrival.origin),
            tenant=record.envelope.tenant,
            contract=outcome["contract"],
            intent=record.envelope.intent,
            actor=record.envelope.actor,
            person=record.envelope.person,
            follows=next((each["follows"] for each in outcome["trail"] if "follows" in each), None),
            reasons=outcome["reasons"],
            outcome=data,
            requested_at=parse_time(entry["at"]),
        )

    @property
    def record(self) -> Record:
        return _record(orjson.loads(self.outcome))


REQUESTS = select(*requests.c[*(field.name for field in fields(Request))])


def enqueue(book: Book, outcomes: Iterable[bytes]) -> None:
    """Attempts at one command share a request, so a reviewer is asked once."""
    new: dict[str, Request] = {}
    for outcome in outcomes:
        try:
            request = Request.of(outcome)
            new.setdefault(request.id, request)
        except Exception as error:
            log.error("A record among the reviews is no request, and is left out: %s", describe_bug(error))
    known = set(book.connection.scalars(select(requests.c.id).where(requests.c.id.in_(new))))
    for id in new.keys() - known:
        book.append(requests, **vars(new[id]))


def waiting(ledger: Ledger, tenants: Collection[str] | None, most: int) -> list[Request]:
    """Oldest first."""
    query = REQUESTS.where(requests.c.open).order_by(requests.c.requested_at).limit(most)
    with ledger.reading() as (connection, _):
        rows = connection.execute(query if tenants is None else query.where(requests.c.tenant.in_(tenants)))
        return [Request(*row) for row in rows]


def find(ledger: Ledger, id: str) -> Request:
    with ledger.reading() as (connection, _):
        row = connection.execute(REQUESTS.where(requests.c.id == id)).first()
    if row is None:
        raise NotAllowed(f"there is no request {id}; `fivegate review list` shows those that wait")
    return Request(*row)


def decide(
    ledger: Ledger,
    catalog: Catalog,
    fetch: Fetch,
    request: Request,
    *,
    approved: bool,
    reviewer: str,
    reason: str,
) -> None:
    """Record the decision, and send the submission through the gates again."""
    require_signature(reviewer, reason)
    record = request.record
    try:
        contract = catalog.contract(request.contract)
        policy = catalog.policy(contract.terms.policy)
    except Unusable as error:
        raise NotAllowed(str(error)) from None
    variables = contract.view.of(record, ledger.clock()) | {"command": record.command}
    (authority,) = resolve([record], [policy.approval.authority(reviewer, variables)], fetch)
    if authority.reasons:
        raise NotAllowed(authority.reasons[0].message)
    with ledger.turn() as book:
        if earlier := book.connection.execute(
            select(decisions).where(decisions.c.request == request.id)
        ).first():
            raise NotAllowed(
                f"{earlier.reviewer} has already {'approved' if earlier.approved else 'denied'} it"
            )
        book.append(
            decisions,
            request=request.id,
            approved=approved,
            reviewer=reviewer,
            reason=reason,
            policy=f"{policy.name}/{policy.revision}",
            decided_at=book.now,
            expires_at=book.now + policy.approval.expires,
        )
        book.connection.execute(update(requests).where(requests.c.id == request.id).values(open=False))
        book.publish(RESUBMISSIONS, record.arrival.key, record.arrival.value, replay_headers(record.arrival))


def require_signature(name: str, reason: str) -> None:
    if not (name.strip() and len(name) <= MAX_IDENTIFIER and name.isprintable()):
        raise NotAllowed("a decision needs the name of whoever makes it")
    if not reason.strip() or len(reason) > MAX_REASON or "\0" in reason:
        raise NotAllowed(f"a decision needs a reason, of at most {MAX_REASON} characters")


def _record(outcome: JsonObject) -> Record:
    original = Original(**outcome["submission"])
    key = None
    if outcome["key"] is not None or outcome["key_base64"] is not None:
        key = Original("", 0, outcome["key"], outcome["key_base64"]).to_bytes()
    arrival = Arrival(
        Origin(**outcome["origin"]),
        parse_time(outcome["trail"][0]["at"]),
        original.to_bytes(),
        key,
        envelope=original.envelope.encode() if original.envelope else None,
        bare=original.bare,
    )
    envelope = arrival.read_envelope()
    return Record(arrival, envelope, outcome["action_key"], outcome["payload"], command=outcome["command"])
