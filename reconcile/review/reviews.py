"""Deciding requests. A decision is a new record of authority, and the proposal is never touched."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta

from msgspec import structs
from sqlalchemy import Connection, delete, select

from fivegate.gates.catalog import Catalog, Contract, Unusable
from fivegate.gates.common import statements
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.gates.policy.gate import Policy
from fivegate.gates.rounds import resolve
from fivegate.reconcile.erasures.coverage import Coverage
from fivegate.reconcile.erasures.deferred import IMAGES, REVIEWS, defer, images_in
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.reconcile.review import attempts, edits, queue
from fivegate.reconcile.review.request import KINDS, REQUESTS, Kind, Request
from fivegate.schemas.errors import FivegateError, describe_bug
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Arrival, Record
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import JsonObject, digest_json
from fivegate.store.database.bulk import insert_all
from fivegate.store.database.connection import Database
from fivegate.store.database.console_schema import request_keys
from fivegate.store.database.schema import decisions, requests
from fivegate.streams.kafka.cluster import RESUBMISSIONS
from fivegate.streams.stages.arrivals import replay_headers

MAX_REASON = 2000
CHANGED = "the command has changed since it was shown, so nothing was approved"
OWN = "nobody may decide their own request"

# A denial that rests on no policy. `decisions.policy` then says whose right it was.
_ENDINGS = {"requester": "withdrawn", "operator": "closed"}

log = logging.getLogger(__name__)


class NotAllowed(FivegateError):
    """A person's decision was not recorded. The message says why."""


class AlreadyDone(NotAllowed):
    """Another attempt has carried out the intent, so there is nothing to decide."""


class Lapsed(NotAllowed):
    """A confirmation came too late."""


class Erased(Lapsed):
    def __init__(self) -> None:
        super().__init__("the request has been erased, so there is nothing to decide")


@dataclass(frozen=True)
class Answer:
    approved: bool
    reviewer: str
    reason: str
    supplied: JsonObject | None = None


def enqueue(turn: LedgerTurn, outcomes: Iterable[bytes]) -> None:
    """Attempts at one command share a request, so a reviewer is asked once."""
    asked = []
    for outcome in outcomes:
        try:
            asked.append(Request.of(outcome))
        except Exception as error:
            log.error("A record among the reviews is no request, and is left out: %s", describe_bug(error))
    new: dict[str, Request] = {}
    for request in sorted(_sifted(turn, asked), key=lambda each: not each.open):
        new.setdefault(request.id, request)
    query = select(*requests.c["id", "open", "requested_at"], decisions.c.request.label("decided"))
    for known in turn.connection.execute(query.outerjoin(decisions).where(requests.c.id.in_(new))).all():
        if known.open or known.decided or new[known.id].requested_at <= known.requested_at:
            del new[known.id]
            continue
        # It was closed as done, but with no system of record an intent can be used again in time.
        turn.connection.execute(delete(request_keys).where(request_keys.c.request == known.id))
        turn.connection.execute(delete(requests).where(requests.c.id == known.id))
    insert_all(turn.connection, requests, [vars(each) for each in new.values()])
    queue.add(turn.connection, (each for each in new.values() if each.open and each.kind in KINDS))


def _sifted(turn: LedgerTurn, asked: list[Request]) -> Iterator[Request]:
    """One that an erasure covers comes closed, and without its content."""
    coverage, retention = Coverage(turn.connection), turn.settings.retention
    for request in asked:
        if coverage and (erasure := coverage.of([request.owner])[0]):
            defer(
                turn.connection, IMAGES, dict.fromkeys(images_in(request.tenant, [request.outcome]), erasure)
            )
            request = request.without_content(erasure, turn.now)
        elif retention and request.requested_at < turn.now - retention:
            # The sweep by age has passed its time.
            defer(turn.connection, REVIEWS, {request.id: None})
        yield request


def waiting(
    ledger: Ledger, tenants: Collection[str] | None, most: int, kinds: Sequence[Kind] = ("review", "asset")
) -> list[Request]:
    """Oldest first."""
    return queue.page(ledger, None, queue.Search(kinds, tenants), most).requests


def find(ledger: Ledger, id: str, journal: Database | None = None) -> Request:
    """As it stands now: closed, if its intent has been carried out meanwhile."""
    queue.close_done(ledger, journal, [id])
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
    if request.kind == "confirm":
        confirm(ledger, request, person=reviewer, approved=approved)
        return
    answer = Answer(approved, reviewer, reason)
    if is_recorded(ledger, request, answer):
        return
    _, policy = terms_of(catalog, request)
    if request.kind == "abstained" and approved:
        raise NotAllowed("the model abstained, so there is no command to approve; supply the missing values")
    require_authority(ledger, catalog, fetch, request, reviewer, approving=approved)
    if approved:
        require_current(ledger, request)
        current = judge_again(ledger, catalog, fetch, request.record).command
        if current is not None and digest_json(current) != request.command_digest:
            raise NotAllowed(f"{CHANGED}. Deny this request, and have the response submitted again")
        if shown not in (None, request.command_digest):
            raise NotAllowed(CHANGED)
    conclude(ledger, policy, request, answer)


def confirm(ledger: Ledger, request: Request, *, person: str, approved: bool) -> bool:
    """Record the person's own answer, and send the submission again. Returns whether the answer is new."""
    _require_person(request, person)
    answer, (_, lasts) = Answer(approved, person, "confirmed" if approved else "declined"), request.question
    if is_recorded(ledger, request, answer):
        return False
    if approved and ledger.clock() >= request.requested_at + lasts:
        raise Lapsed("the question has expired, so nothing was confirmed")
    return _record(ledger, request, answer, "person", lasts)


def withdraw(ledger: Ledger, request: Request, *, requester: str, reason: str) -> None:
    """It counts as a denial, so that whoever waits for the decision hears of it."""
    if request.kind == "abstained":
        raise NotAllowed("an abstention cannot be withdrawn; somebody else can dismiss it")
    if not request.is_from(requester):
        raise NotAllowed(f"only whoever asked may withdraw a request, and {requester} did not")
    _end(ledger, request, "requester", requester, reason)


def close(ledger: Ledger, request: Request, *, operator: str, reason: str) -> None:
    """As `withdraw`, for callers that know `operator` to be one. It needs no contract that still loads."""
    if request.kind == "abstained" and request.is_from(operator):
        raise NotAllowed(OWN)
    _end(ledger, request, "operator", operator, reason)


def is_recorded(ledger: Ledger, request: Request, answer: Answer) -> bool:
    """Whether this very answer stands already, as after a double click. Raises if none can be given."""
    with ledger.reading() as (connection, _):
        return _is_recorded(connection, request, answer)


def require_authority(
    ledger: Ledger, catalog: Catalog, fetch: Fetch, request: Request, reviewer: str, *, approving: bool
) -> None:
    """An abstention has no command for the policy to judge yet."""
    if request.kind == "abstained":
        if request.is_from(reviewer):
            raise NotAllowed(OWN)
        return
    if request.kind == "confirm":
        _require_person(request, reviewer)
        return
    record, (contract, policy) = request.record, terms_of(catalog, request)
    variables = contract.view.trusted(record, ledger.clock()) | {"command": record.command}
    author = statements.author(record) if approving else None
    (authority,) = resolve([record], [policy.approval.authority(reviewer, variables, author)], fetch)
    if authority.reasons:
        raise NotAllowed(authority.reasons[0].message)


def require_content(request: Request) -> None:
    if request.erased:
        raise Erased


def require_current(ledger: Ledger, request: Request) -> None:
    if edits.superseded(ledger, [request]):
        raise NotAllowed("an edit has superseded this intent, so nothing was approved")


def judge_again(ledger: Ledger, catalog: Catalog, fetch: Fetch, record: Record) -> Record | Outcome:
    """What semantics, evidence and policy would make of the record's replay, now."""
    arrival = structs.replace(record.arrival, replay_of=str(record.arrival.origin))
    again = structs.replace(record, arrival=arrival, command=None)
    return Pipeline(catalog, ledger.clock()).judge_in_turn(ROW_GATES, [again], fetch)[0]


def conclude(ledger: Ledger, policy: Policy, request: Request, answer: Answer) -> None:
    """For callers that have checked the reviewer's authority."""
    _record(ledger, request, answer, f"{policy.name}/{policy.revision}", policy.approval.expires)


def described(decision: JsonObject, kind: Kind) -> JsonObject:
    """A row of `decisions`, with a word for what was done."""
    if ending := _ENDINGS.get(decision["policy"]):
        return decision | {"verdict": ending, "reason": decision["reason"].removeprefix(f"{ending}: ")}
    verdicts = ("dismissed", "supplied") if kind == "abstained" else ("denied", "approved")
    return decision | {"verdict": verdicts[decision["approved"]]}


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


def _require_person(request: Request, name: str) -> None:
    if request.kind != "confirm" or name != request.person:
        raise NotAllowed("only the person for whom a command was asked may confirm it")


def _end(ledger: Ledger, request: Request, right: str, name: str, reason: str) -> None:
    require_signature(name, reason)
    _record(ledger, request, Answer(False, name, f"{_ENDINGS[right]}: {reason}"), right, timedelta())


def _record(ledger: Ledger, request: Request, answer: Answer, policy: str, lasts: timedelta) -> bool:
    with ledger.turn() as turn:
        if _is_recorded(turn.connection, request, answer):
            return False
        times = {"decided_at": turn.now, "expires_at": turn.now + lasts}
        turn.append(decisions, request=request.id, policy=policy, **asdict(answer), **times)
        queue.remove(turn.connection, [request.id])
        if answer.approved or request.kind != "abstained":
            resubmit(turn, request.record.arrival)
    return True


def _is_recorded(connection: Connection, request: Request, answer: Answer) -> bool:
    if connection.scalar(select(requests.c.erased).where(requests.c.id == request.id)):
        raise Erased
    if row := connection.execute(select(decisions).where(decisions.c.request == request.id)).first():
        if Answer(row.approved, row.reviewer, row.reason, row.supplied) == answer:
            return True
        verdict = described(row._asdict(), request.kind)["verdict"]
        raise NotAllowed(f"{row.reviewer} has already {verdict} it")
    holder = attempts.holder(connection, request)
    if holder and holder.state == "confirmed":
        raise AlreadyDone(f"already done: {holder.attempt} carried out this intent, as {holder.receipt}")
    if holder:
        raise NotAllowed(
            f"{holder.attempt}, another attempt at this intent, is being carried out, and no decision here "
            "would stop it; wait until it is settled"
        )
    if not connection.scalar(select(requests.c.open).where(requests.c.id == request.id)):
        raise AlreadyDone("already done: another attempt at this intent has been accepted")
    return False
