"""The review queue. A decision is a new record of authority, and the proposal is never touched."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal, Self, get_args

import orjson
from msgspec import structs
from sqlalchemy import ColumnElement, func, select, true, update

from fivegate.gates.catalog import Catalog, Contract, Unusable
from fivegate.gates.common import statements
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.gates.policy.gate import Policy
from fivegate.gates.rounds import resolve
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.errors import FivegateError, describe_bug
from fivegate.schemas.records.outcome import Original, Outcome
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.objects import REFERENCE
from fivegate.schemas.values import JsonObject, digest_json, parse_time
from fivegate.store.database.schema import decisions, requests
from fivegate.streams.kafka.cluster import RESUBMISSIONS
from fivegate.streams.stages.arrivals import replay_headers

MAX_REASON = 2000
CHANGED = "the command has changed since it was shown, so nothing was approved"

# An asset is a review whose checks looked at something generated.
Kind = Literal["review", "asset", "abstained"]
KINDS: tuple[Kind, ...] = get_args(Kind)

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
    # The outcome, as it was published.
    outcome: bytes
    requested_at: datetime
    kind: Kind
    open: bool = True

    @classmethod
    def of(cls, data: bytes) -> Self:
        outcome = orjson.loads(data)
        record, entry = _record(outcome), outcome["trail"][-1]
        kind: Kind = "asset" if any(name.startswith("asset-") for name in objects_in(record)) else "review"
        key, asked = record.review_key, entry.get("request")
        if outcome["outcome"] == "abstained":
            # There is no command yet, so the question is about these very bytes.
            kind, key = "abstained", record.arrival.fingerprint
            asked = {"id": digest_json([kind, key])[:16], "round": 1}
        return cls(
            id=asked["id"],
            review_key=key,
            command_digest="" if kind == "abstained" else digest_json(record.command),
            round=asked["round"],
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
            kind=kind,
        )

    @property
    def record(self) -> Record:
        return _record(orjson.loads(self.outcome))


REQUESTS = select(*requests.c[*(field.name for field in fields(Request))])


def enqueue(turn: LedgerTurn, outcomes: Iterable[bytes]) -> None:
    """Attempts at one command share a request, so a reviewer is asked once."""
    new: dict[str, Request] = {}
    for outcome in outcomes:
        try:
            request = Request.of(outcome)
            new.setdefault(request.id, request)
        except Exception as error:
            log.error("A record among the reviews is no request, and is left out: %s", describe_bug(error))
    known = set(turn.connection.scalars(select(requests.c.id).where(requests.c.id.in_(new))))
    for id in new.keys() - known:
        turn.append(requests, **vars(new[id]))


def waiting(
    ledger: Ledger,
    tenants: Collection[str] | None,
    most: int,
    kinds: Sequence[Kind] = ("review", "asset"),
    skip: int = 0,
) -> list[Request]:
    """Oldest first."""
    query = REQUESTS.where(*_open(tenants, kinds)).order_by(requests.c.requested_at, requests.c.id)
    with ledger.reading() as (connection, _):
        return [Request(*row) for row in connection.execute(query.limit(most).offset(skip))]


def count_waiting(ledger: Ledger, tenants: Collection[str] | None, most: int) -> dict[Kind, int]:
    """Counting stops at `most` of a kind, so that a long queue costs no more than a short one."""
    firsts = (
        select(requests.c.kind).where(*_open(tenants, [kind])).order_by(requests.c.requested_at).limit(most)
        for kind in KINDS
    )
    query = select(*(select(func.count()).select_from(each.subquery()).scalar_subquery() for each in firsts))
    with ledger.reading() as (connection, _):
        return dict(zip(KINDS, connection.execute(query).one(), strict=True))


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
    shown: str | None = None,
) -> None:
    """Record the decision, and send the submission through the gates again.

    `shown` is the digest of the command that the reviewer saw. Denying an abstention only closes it.
    """
    require_signature(reviewer, reason)
    _, policy = terms_of(catalog, request)
    if request.kind == "abstained" and approved:
        raise NotAllowed("the model abstained, so there is no command to approve; supply the missing values")
    if request.kind != "abstained":
        require_authority(ledger, catalog, fetch, request, reviewer, approving=approved)
    if approved:
        current = judge_again(ledger, catalog, fetch, request.record).command
        if current is not None and digest_json(current) != request.command_digest:
            raise NotAllowed(f"{CHANGED}. Deny this request, and have the response submitted again")
        if shown not in (None, request.command_digest):
            raise NotAllowed(CHANGED)
    conclude(ledger, policy, request, approved=approved, reviewer=reviewer, reason=reason)


def require_authority(
    ledger: Ledger, catalog: Catalog, fetch: Fetch, request: Request, reviewer: str, *, approving: bool
) -> None:
    record, (contract, policy) = request.record, terms_of(catalog, request)
    variables = contract.view.trusted(record, ledger.clock()) | {"command": record.command}
    author = statements.author(record) if approving else None
    (authority,) = resolve([record], [policy.approval.authority(reviewer, variables, author)], fetch)
    if authority.reasons:
        raise NotAllowed(authority.reasons[0].message)


def judge_again(ledger: Ledger, catalog: Catalog, fetch: Fetch, record: Record) -> Record | Outcome:
    """What semantics, evidence and policy would make of the record's replay, now."""
    arrival = structs.replace(record.arrival, replay_of=str(record.arrival.origin))
    again = structs.replace(record, arrival=arrival, command=None)
    return Pipeline(catalog, ledger.clock()).judge_in_turn(ROW_GATES, [again], fetch)[0]


def conclude(
    ledger: Ledger,
    policy: Policy,
    request: Request,
    *,
    approved: bool,
    reviewer: str,
    reason: str,
    supplied: JsonObject | None = None,
) -> None:
    """For callers that have checked the reviewer's authority."""
    with ledger.turn() as turn:
        if earlier := turn.connection.execute(
            select(decisions).where(decisions.c.request == request.id)
        ).first():
            raise NotAllowed(
                f"{earlier.reviewer} has already {'approved' if earlier.approved else 'denied'} it"
            )
        turn.append(
            decisions,
            request=request.id,
            approved=approved,
            reviewer=reviewer,
            reason=reason,
            policy=f"{policy.name}/{policy.revision}",
            decided_at=turn.now,
            expires_at=turn.now + policy.approval.expires,
            supplied=supplied,
        )
        turn.connection.execute(update(requests).where(requests.c.id == request.id).values(open=False))
        if approved or request.kind != "abstained":
            resubmit(turn, request.record.arrival)


def resubmit(turn: LedgerTurn, arrival: Arrival) -> None:
    turn.publish(RESUBMISSIONS, arrival.key, arrival.value, replay_headers(arrival))


def terms_of(catalog: Catalog, request: Request) -> tuple[Contract, Policy]:
    try:
        contract = catalog.contract(request.contract)
        return contract, catalog.policy(contract.terms.policy)
    except Unusable as error:
        raise NotAllowed(str(error)) from None


def require_signature(name: str, reason: str) -> None:
    if not (name.strip() and len(name) <= MAX_IDENTIFIER and name.isprintable()):
        raise NotAllowed("a decision needs the name of whoever makes it")
    if not reason.strip() or len(reason) > MAX_REASON or "\0" in reason:
        raise NotAllowed(f"a decision needs a reason, of at most {MAX_REASON} characters")


def objects_in(record: Record) -> list[str]:
    """The references of the stored objects that the semantics gate looked at."""
    rows = (row for entry in record.trail if entry["gate"] == "semantics" for row in entry.get("rows", ()))
    return [row["key"][0] for row in rows if row["digest"] and REFERENCE.fullmatch(str(row["key"][0]))]


def _open(tenants: Collection[str] | None, kinds: Sequence[Kind]) -> list[ColumnElement[bool]]:
    conditions = [requests.c.open == true(), requests.c.kind.in_(kinds)]
    return conditions if tenants is None else [*conditions, requests.c.tenant.in_(tenants)]


def _record(outcome: JsonObject) -> Record:
    arrival = arrival_in(outcome)
    known = {name: outcome[name] for name in ("action_key", "repairs", "command")}
    return Record(
        arrival,
        arrival.read_envelope(),
        **known,
        tool=outcome.get("tool"),
        payload_json=orjson.dumps(outcome["payload"]),
        entries_json=tuple(map(orjson.dumps, outcome["trail"])),
    )


def arrival_in(outcome: JsonObject) -> Arrival:
    original = Original(**outcome["submission"])
    key = None
    if outcome["key"] is not None or outcome["key_base64"] is not None:
        key = Original("", 0, outcome["key"], outcome["key_base64"]).to_bytes()
    return Arrival(
        Origin(**outcome["origin"]),
        parse_time(outcome["trail"][0]["at"]),
        original.to_bytes(),
        key,
        envelope=original.envelope.encode() if original.envelope else None,
        bare=original.bare,
    )
