"""What an operator may tell the ledger of effects that nobody can confirm: one at a time, or many."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select

from fivegate.reconcile.ledger.closing import confirm, outcome_of, void
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.states import IN_FLIGHT, SETTLED
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.reconcile.review.reviews import NotAllowed, require_signature, resubmit
from fivegate.schemas.batches import batched
from fivegate.schemas.records.record import record_id
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import JsonObject, digest
from fivegate.store.database.schema import effects, history, intents, replays

# Records can be large, and a turn at the ledger must be short.
_AT_ONCE = 50


@dataclass(frozen=True)
class Selection:
    """Of the effects that need an operator. The times are those of the first call."""

    system: str | None = None
    # Why its last call left it in doubt, or its reason's code.
    cause: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    tenants: Collection[str] | None = None


class Candidate(NamedTuple):
    id: str
    intent: str
    tenant: str | None
    system: str
    state: str
    cause: str
    at: datetime
    receipt_id: str | None
    # Why it cannot be settled so along with others, if it cannot.
    bar: str | None


def settle(
    ledger: Ledger,
    id: str,
    *,
    receipt_id: str | None,
    operator: str,
    reason: str,
    replay: bool = False,
    is_shared: bool = False,
) -> Effect:
    """With `receipt_id`, the operator has seen it done; with None, that it was not and never will be.

    `is_shared` says that the command changed a record which another effect has for its receipt.
    """
    require_signature(operator, reason)
    _require_one_finding(receipt_id is not None, replay)
    if receipt_id is not None and not (0 < len(receipt_id) <= MAX_IDENTIFIER and receipt_id.isprintable()):
        raise NotAllowed(f"the system's id must be 1 to {MAX_IDENTIFIER} printable characters")
    signed: JsonObject = {"operator": operator, "reason": reason}
    with ledger.turn() as turn:
        effect = turn.find([id]).get(id)
        if effect is None:
            raise NotAllowed(f"the ledger has no effect {id}; `fivegate effects` lists them")
        if effect.attention is None:
            raise NotAllowed(f"that effect is {effect.state}, and needs no operator")
        if effect.state in IN_FLIGHT:
            raise NotAllowed("a call for that effect is out; try again once it has been answered")
        if receipt_id is not None:
            _require_its_own(turn, effect, receipt_id, is_shared)
        if effect.state in SETTLED:
            if replay:
                raise NotAllowed(f"that effect is {effect.state} already, and cannot be replayed from here")
            # Its outcome stands. The operator says what has been done about the contradiction.
            turn.note(effect, "acknowledged", **signed, receipt=receipt_id)
            effect.attention = None
        elif receipt_id is None:
            _not_done(turn, effect, signed, replay)
        else:
            _done(turn, effect, signed, receipt_id)
    return effect


def preview(ledger: Ledger, selection: Selection, *, done: bool, most: int) -> list[Candidate]:
    """Oldest first. Those with a bar take only the room that is left, or they would hide the rest."""
    its, at = effects.c, func.coalesce(effects.c.sent_at, intents.c.reserved_at)
    query = (
        select(effects, intents.c.intent, intents.c.tenant, at.label("at"))
        .join_from(effects, intents)
        .where(its.attention.is_not(None))
        .order_by(at, its.id)
    )
    if selection.system:
        query = query.where(its.system == selection.system)
    if cause := selection.cause:
        query = query.where((its.cause == cause) | its.attention.startswith(f"{cause}:", autoescape=True))
    if selection.since:
        query = query.where(at >= selection.since)
    if selection.until:
        query = query.where(at <= selection.until)
    if selection.tenants is not None:
        query = query.where(intents.c.tenant.in_(selection.tenants))
    with ledger.reading() as (connection, _):
        rows, now = connection.execute(query).all(), ledger.clock()
    found = [
        Candidate(
            *(row.id, row.intent, row.tenant, row.system, row.state),
            row.cause if row.cause and row.state in ("sent", "unknown") else row.attention.partition(":")[0],
            row.at,
            row.receipt_id,
            _bar(row.state, row.receipt, row.ended_at, now, done),
        )
        for row in rows
    ]
    chosen = {each.id for each in sorted(found, key=lambda each: each.bar is not None)[:most]}
    return [each for each in found if each.id in chosen]


def settle_many(
    ledger: Ledger,
    ids: Sequence[str],
    tenants: Collection[str] | None,
    *,
    done: bool,
    replay: bool,
    operator: str,
    reason: str,
) -> int:
    """Returns how many it settled. One that has moved on since the preview is passed over."""
    require_signature(operator, reason)
    _require_one_finding(done, replay)
    signed, count = {"operator": operator, "reason": reason}, 0
    for some in batched(ids, _AT_ONCE):
        with ledger.turn() as turn:
            for effect in turn.find(some).values():
                is_theirs = tenants is None or effect.intent.tenant in tenants
                bar = _bar(effect.state, effect.receipt, effect.ended_at, turn.now, done)
                if bar or effect.attention is None or not is_theirs:
                    continue
                if done:
                    _done(turn, effect, signed, effect.receipt_id or "")
                else:
                    _not_done(turn, effect, signed, replay)
                count += 1
    return count


def _bar(
    state: str, receipt: JsonObject | None, ended_at: datetime | None, now: datetime, done: bool
) -> str | None:
    if state in (*SETTLED, "conflict"):
        return "the system contradicts the ledger"
    if state in IN_FLIGHT or (ended_at and ended_at > now):
        return "a call may still be out"
    if done:
        return None if receipt and receipt["id"] else "the system gave no id for it"
    # To free its intent could make a second effect.
    return "the system said that it has the command" if receipt else None


def _require_one_finding(done: bool, replay: bool) -> None:
    if done and replay:
        raise NotAllowed("only an effect that did not happen can be replayed")


def _require_its_own(turn: LedgerTurn, effect: Effect, receipt_id: str, is_shared: bool) -> None:
    """A slip of the clipboard would put another's receipt on an `accepted`."""
    ours = (intents.c.id == receipt_id) | (intents.c.action_key == receipt_id)
    if others := turn.where(ours, intents.c.action_key != effect.intent.action_key):
        raise NotAllowed(f"that is fivegate's id for {_named(others[0], effect)}, and not the system's own")
    details = turn.connection.scalars(select(history.c.detail).where(history.c.id == effect.id))
    given = {effect.receipt_id, *(id for detail in details for id in detail.get("receipts", ()))}
    if is_shared or receipt_id in given:
        return
    same = effects.c.system == effect.system, effects.c.receipt_id == receipt_id, effects.c.id != effect.id
    if others := turn.where(*same):
        raise NotAllowed(
            f"{effect.system} gave the id {receipt_id} for {_named(others[0], effect)}. If this command "
            "changed that same record, say that the id is shared"
        )


def _named(other: Effect, effect: Effect) -> str:
    """An operator may be limited to one tenant."""
    same_tenant = other.intent.tenant == effect.intent.tenant
    return f"another effect, {other.intent.intent}" if same_tenant else "another effect"


def _done(turn: LedgerTurn, effect: Effect, signed: JsonObject, receipt_id: str) -> None:
    if effect.receipt is None or effect.receipt_id not in (None, receipt_id):
        effect.receipt = {"details": {}, "usage": None}
    effect.receipt, effect.receipt_id = effect.receipt | {"id": receipt_id}, receipt_id
    confirm(turn, effect, "operator_confirmed", by="operator", **signed)


def _not_done(turn: LedgerTurn, effect: Effect, signed: JsonObject, replay: bool) -> None:
    message = f"{signed['operator']} found that it did not happen: {signed['reason']}"
    outcome = outcome_of(turn, effect, "rejected_effect", "settled_by_operator", message)
    void(turn, effect, "operator_voided", outcome, **signed)
    if replay:
        # Noted as any replay is, so that `fivegate replay` does not send it once more.
        arrival = turn.record(effect).arrival
        turn.append(
            replays, record=record_id(str(arrival.origin), digest(arrival.value)), at=turn.now, **signed
        )
        resubmit(turn, arrival)
