"""The steps from a reservation to its settlement: what is due, who may call, and what each answer means."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, zip_longest

from sqlalchemy import Connection, select

from fivegate.reconcile.adapters import Answer, Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.ledger.closing import confirm, outcome_of, report, void
from fivegate.reconcile.ledger.comparing import differences, held_at
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.states import IN_FLIGHT, SETTLED, UNCONFIRMED, State
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.settings.systems import SystemSettings
from fivegate.schemas.values import Json
from fivegate.store.database.schema import effects

# A call must begin this soon after its grant. The sweeper waits this long, and the timeout, for its answer.
GRANT_LIFE = timedelta(seconds=5)

_SOONEST, _LATEST = timedelta(milliseconds=200), timedelta(minutes=5)


@dataclass(frozen=True)
class System:
    """What the ledger knows of a system of record."""

    name: str
    settings: SystemSettings
    honours_key_for: timedelta | None
    can_be_asked: bool

    @property
    def longest_call(self) -> timedelta:
        return GRANT_LIFE + self.settings.timeout

    def wants_call(self, effect: Effect, now: datetime) -> bool:
        """Otherwise it is to be asked about. Asking comes first, since it can do no harm."""
        return effect.state == "ready" or (
            self.may_repeat(effect, now) and (effect.asked or not self.can_be_asked)
        )

    def may_repeat(self, effect: Effect, now: datetime) -> bool:
        if effect.state != "unknown" or effect.sent_at is None or self.honours_key_for is None:
            return False
        return now + self.longest_call < effect.sent_at + self.honours_key_for


def due(connection: Connection, system: str, now: datetime, most: int, most_new: int) -> list[str]:
    """New and old work take turns, so that a backlog of either holds up neither."""

    def oldest(states: Sequence[State], count: int) -> Sequence[str]:
        conditions = effects.c.system == system, effects.c.state.in_(states), effects.c.due_at <= now
        return connection.scalars(
            select(effects.c.id).where(*conditions).order_by(effects.c.due_at).limit(count)
        ).all()

    both = zip_longest(oldest(UNCONFIRMED + IN_FLIGHT, most), oldest(["ready"], most_new) if most_new else ())
    return [id for id in chain.from_iterable(both) if id][:most]


def take(turn: LedgerTurn, system: System, ids: Sequence[str]) -> list[Effect]:
    """Put off what is due for a while, so that other processes pass it by. This grants nothing."""
    taken = []
    for effect in turn.find(ids).values():
        if effect.due_at is None or effect.due_at > turn.now:
            continue
        if effect.state in IN_FLIGHT:
            turn.move(effect, "lost", cause="no_answer")
        if system.wants_call(effect, turn.now):
            effect.due_at = turn.now + GRANT_LIFE
        elif system.can_be_asked:
            effect.due_at = turn.now + system.longest_call
        else:
            _wait(turn, system, effect)
            continue
        taken.append(effect)
    return taken


def grant(turn: LedgerTurn, system: System, effect: Effect, grant_id: str, judged_again: Json) -> bool:
    """If this is true and the turn commits, exactly one call may be made."""
    if not system.wants_call(effect, turn.now):
        return False
    turn.move(effect, "granted", judged_again=judged_again)
    effect.grant_id, effect.sends, effect.asked = grant_id, effect.sends + 1, False
    effect.sent_at, effect.due_at = effect.sent_at or turn.now, turn.now + system.longest_call
    return True


def withdraw(turn: LedgerTurn, system: System, effect: Effect, outcome: Outcome) -> None:
    """It no longer passes the gates. That stops further calls, but cannot undo one."""
    if effect.state == "ready":
        void(turn, effect, "withdrawn", outcome)
    elif effect.state == "unknown":
        effect.asked = False
        _wait(turn, system, effect)


def hear(turn: LedgerTurn, system: System, effect: Effect, grant_id: str, answer: Answer) -> None:
    if isinstance(answer, Done):
        _hear_receipt(turn, system, effect, answer.receipt)
        return
    if effect.state not in IN_FLIGHT or effect.grant_id != grant_id:
        return
    if isinstance(answer, Refused) and effect.state == "sending":
        code = "superseded" if answer.cause == "superseded" else "refused_by_system"
        outcome = outcome_of(
            turn, effect, "rejected_effect", code, f"{system.name} refused it: {answer.cause}"
        )
        void(turn, effect, "refused", outcome, cause=answer.cause)
        return
    turn.move(
        effect,
        "lost" if isinstance(answer, Unknown) else "not_sent" if isinstance(answer, NotSent) else "refused",
        cause=answer.cause,
    )
    if effect.state == "ready":
        effect.sent_at, effect.due_at = None, turn.now + min(_SOONEST * 2 ** min(effect.sends, 8), _LATEST)
    else:
        _wait(turn, system, effect)
    if isinstance(answer, NotSent) and answer.retry_after and effect.due_at:
        effect.due_at = max(effect.due_at, turn.now + min(answer.retry_after, _LATEST))


def learn(turn: LedgerTurn, system: System, effect: Effect, held: Sequence[Held] | Unknown) -> None:
    """What the system showed when it was asked. That it shows nothing is no proof of anything."""
    if isinstance(held, Unknown) or not held:
        if effect.state in UNCONFIRMED:
            effect.asked = True
            _wait(turn, system, effect)
    elif len(held) > 1:
        ids = [each.receipt.id for each in held[:10]]
        _contradict(turn, effect, "held_twice", f"{system.name} holds it {len(held)} times", receipts=ids)
    elif places := differences(turn.record(effect).command, held[0].fields, system.settings):
        where = ", ".join(place or "/" for place in places[:5])
        message = f"what {system.name} holds differs from the command at {where}"
        theirs = held_at(places[:20], held[0].fields, system.settings)
        _contradict(turn, effect, "held_differently", message, receipts=[held[0].receipt.id], held=theirs)
    elif _agrees(turn, system, effect, held[0].receipt) and effect.state in UNCONFIRMED:
        _keep(effect, held[0].receipt)
        confirm(turn, effect, "found", by="lookup")


def _hear_receipt(turn: LedgerTurn, system: System, effect: Effect, receipt: Receipt) -> None:
    """A receipt counts however late it comes, and a repeated one changes nothing."""
    if not _agrees(turn, system, effect, receipt) or effect.state not in (*IN_FLIGHT, "unknown"):
        return
    turn.move(effect, "done", receipt=receipt.id)
    _keep(effect, receipt)
    if system.can_be_asked:
        effect.due_at = turn.now
    else:
        confirm(turn, effect, "found", by="receipt")


def _agrees(turn: LedgerTurn, system: System, effect: Effect, receipt: Receipt) -> bool:
    if effect.state == "void":
        message = f"{system.name} has a receipt for a command that was settled as not done"
    elif receipt.id is not None and effect.receipt_id not in (None, receipt.id):
        message = f"{system.name} has given two different receipts"
    else:
        return True
    _contradict(turn, effect, "different_receipt", message, receipts=[effect.receipt_id, receipt.id])
    return False


def _contradict(turn: LedgerTurn, effect: Effect, code: str, message: str, **evidence: Json) -> None:
    if effect.state in UNCONFIRMED:
        turn.move(effect, "contradicted", **evidence)
        effect.due_at = None
    elif effect.state in (*SETTLED, "conflict"):
        turn.note(effect, "contradicted", **evidence)
    else:
        # A call is out. The system is asked again once it has answered.
        return
    report(turn, effect, code, message)


def _keep(effect: Effect, receipt: Receipt) -> None:
    """A lookup may say less than the reply did."""
    usage = None if receipt.usage is None else dict(receipt.usage)
    heard, before = {"id": receipt.id, "details": receipt.details, "usage": usage}, effect.receipt or {}
    effect.receipt = {name: before.get(name) or part for name, part in heard.items()}
    effect.receipt_id = effect.receipt["id"]


def _wait(turn: LedgerTurn, system: System, effect: Effect) -> None:
    """Check ever less often, for as long as there is any way to find out."""
    age = turn.now - (effect.sent_at or effect.intent.reserved_at)
    hopeless = not (system.can_be_asked or system.may_repeat(effect, turn.now))
    effect.due_at = None if hopeless else turn.now + min(max(age / 4, _SOONEST), _LATEST)
    if hopeless or age >= system.settings.patience:
        if effect.state == "sent":
            report(turn, effect, "unconfirmed", f"{system.name} took the command, but does not show it")
        else:
            report(turn, effect, "no_answer", f"nobody knows whether {system.name} carried out the command")
    elif effect.due_at is not None:
        effect.due_at = min(effect.due_at, turn.now + system.settings.patience - age)
