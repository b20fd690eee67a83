"""The steps from a reservation to its settlement: who may call, and what each answer means."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from fivegate.reconcile.adapters import Answer, Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.adapters.comparing import differences, held_at
from fivegate.reconcile.ledger.closing import confirm, outcome_of, report, void
from fivegate.reconcile.ledger.entities import NOT_DUE
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.states import IN_FLIGHT, SETTLED, UNCONFIRMED, Event
from fivegate.reconcile.ledger.system import CONTESTED, System
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.values import Json

# These are never one command's own fault, however often it meets them.
OUTAGES = ("unreachable", "throttled", "interrupted", "restored")

_SOONEST, _LATEST = timedelta(milliseconds=200), timedelta(minutes=5)
# For how long a settled effect is checked for a call that was given up, and lands after all.
_WATCH = timedelta(days=1)
_LONG_AGO = datetime.fromtimestamp(0, UTC)


def take(turn: LedgerTurn, system: System, ids: Sequence[str]) -> list[Effect]:
    """Those that are still due. One to be asked about is put off, so that other processes pass it by."""
    taken = []
    for effect in turn.find(ids).values():
        if effect.due_at is None or effect.due_at > turn.now:
            continue
        if effect.state in IN_FLIGHT:
            turn.move(effect, "lost", cause="interrupted")
            effect.cause, effect.ended_at = "interrupted", effect.due_at
        elif effect.state == "unknown" and effect.ended_at is None:
            # An earlier release did not note it.
            effect.ended_at = turn.now + system.longest_call
        if system.wants_call(effect, turn.now):
            taken.append(effect)
        elif system.can_be_asked and (effect.state not in SETTLED or system.conclusive_after):
            effect.due_at = turn.now + system.longest_call
            taken.append(effect)
        else:
            _wait(turn, system, effect)
    return taken


def grant(turn: LedgerTurn, system: System, effect: Effect, grant_id: str, judged_again: Json) -> bool:
    """If this is true and the turn commits, exactly one call may be made."""
    if not system.wants_call(effect, turn.now):
        return False
    turn.move(effect, "granted", judged_again=judged_again)
    effect.grant_id, effect.sends, effect.asked = grant_id, effect.sends + 1, False
    effect.sent_at, effect.due_at = effect.sent_at or turn.now, turn.now + system.longest_call
    return True


def put_off(turn: LedgerTurn, system: System, effect: Effect, *, briefly: bool = False) -> None:
    """It wants a call, and gets none just now. `briefly` is for one whose verdict is on its way."""
    if effect.state == "ready" or briefly:
        effect.due_at = turn.now + _SOONEST
    elif effect.state == "unknown":
        effect.asked = False
        _wait(turn, system, effect)


def withdraw(turn: LedgerTurn, system: System, effect: Effect, outcome: Outcome) -> None:
    """It no longer passes the gates. That stops further calls, but cannot undo one."""
    if effect.state == "ready":
        void(turn, effect, "withdrawn", outcome)
    else:
        put_off(turn, system, effect)


def hear(
    turn: LedgerTurn,
    system: System,
    effect: Effect,
    grant_id: str,
    answer: Answer,
    taken_at: datetime | None = None,
) -> None:
    """`taken_at` is when the latest call began that the system took, for any command."""
    if isinstance(answer, Done):
        _hear_receipt(turn, system, effect, answer.receipt)
        return
    is_awaited = effect.state in IN_FLIGHT and effect.grant_id == grant_id
    if isinstance(answer, Unknown):
        _hear_unknown(turn, system, effect, answer, is_awaited)
    elif not is_awaited:
        return
    elif isinstance(answer, Refused):
        _hear_refusal(turn, system, effect, answer)
    else:
        _hear_not_sent(turn, system, effect, answer, taken_at)


def learn(
    turn: LedgerTurn,
    system: System,
    effect: Effect,
    held: Sequence[Held] | Unknown,
    asked_at: datetime | None = None,
    taken_at: datetime | None = None,
) -> None:
    """What the system showed to a lookup that began at `asked_at`."""
    if isinstance(held, Unknown):
        if held.receipt:
            _note_pending(turn, system, effect, held.cause, held.receipt)
    elif made := [each for each in held if each.refusal is None]:
        _judge_holdings(turn, system, effect, made)
    elif failure := _own_failure(turn, effect, held):
        _keep(effect, failure.receipt)
        _refuse(turn, system, effect, "failed", failure.refusal or Refused())
    elif asked_at and (moment := system.conclusive_from(effect, turn.now)) and asked_at >= moment:
        is_first = effect.first_sent_at is None
        turn.move(effect, "absent")
        # An effect that 0.1.0 recovered has no time of sending, so its key is taken as long forgotten.
        effect.first_sent_at = effect.first_sent_at or effect.sent_at or _LONG_AGO
        _try_again(turn, system, effect, taken_at, at_once=is_first)
    if effect.state in UNCONFIRMED:
        effect.asked = True
    if effect.state in (*UNCONFIRMED, *SETTLED):
        _wait(turn, system, effect)


def _hear_receipt(turn: LedgerTurn, system: System, effect: Effect, receipt: Receipt) -> None:
    """A receipt counts however late it comes, and a repeated one changes nothing."""
    _doubt_again(turn, effect)
    if not _agrees(turn, system, effect, receipt) or effect.state not in (*IN_FLIGHT, "unknown"):
        return
    turn.move(effect, "done", receipt=receipt.id)
    _keep(effect, receipt)
    effect.cause = None
    if system.can_be_asked:
        effect.due_at = turn.now
    else:
        confirm(turn, effect, "found", by="receipt")


def _hear_unknown(
    turn: LedgerTurn, system: System, effect: Effect, answer: Unknown, is_awaited: bool
) -> None:
    if is_awaited and not (answer.receipt and system.can_be_asked):
        turn.move(effect, "lost", cause=answer.cause)
        # What the system has said of the command still stands.
        effect.cause = effect.cause if effect.receipt else answer.cause
    _doubt_again(turn, effect)
    if answer.receipt:
        _note_pending(turn, system, effect, answer.cause, answer.receipt)
    if effect.state == "unknown":
        # Also for a call that had been given up: it has ended only now.
        effect.ended_at = max(turn.now, effect.ended_at or turn.now)
    if effect.state in UNCONFIRMED and (is_awaited or answer.receipt):
        _wait(turn, system, effect)


def _hear_refusal(turn: LedgerTurn, system: System, effect: Effect, answer: Refused) -> None:
    if effect.state == "sending":
        if answer.receipt:
            _keep(effect, answer.receipt)
        _refuse(turn, system, effect, "refused", answer)
        return
    turn.move(effect, "refused", cause=answer.cause)
    # Under an honoured key there is one record for all the calls, and that has failed.
    if answer.receipt and answer.receipt.id and effect.receipt_id in (None, answer.receipt.id):
        _keep(effect, answer.receipt)
        _refuse(turn, system, effect, "failed", answer)
    else:
        _wait(turn, system, effect)


def _hear_not_sent(
    turn: LedgerTurn, system: System, effect: Effect, answer: NotSent, taken_at: datetime | None
) -> None:
    turn.move(effect, "not_sent", cause=answer.cause)
    if effect.state == "ready":
        effect.cause = answer.cause
        _try_again(turn, system, effect, taken_at)
    else:
        _wait(turn, system, effect)
    if answer.retry_after and effect.due_at:
        effect.due_at = max(effect.due_at, turn.now + min(answer.retry_after, _LATEST))


def _try_again(
    turn: LedgerTurn, system: System, effect: Effect, taken_at: datetime | None, *, at_once: bool = False
) -> None:
    """No call has had an effect. Its time runs out only between two failures that were its own."""
    limit = system.settings.give_up_after
    if effect.cause not in OUTAGES and taken_at and effect.ended_at and taken_at > effect.ended_at:
        effect.unsent_since = effect.unsent_since or turn.now
        if turn.now - effect.unsent_since >= limit:
            message = f"{system.name} took other commands, but never this one: {effect.cause}"
            outcome = outcome_of(turn, effect, "rejected_effect", "not_taken", message)
            void(turn, effect, "given_up", outcome, cause=effect.cause)
            return
    effect.sent_at, effect.ended_at, effect.attention = None, turn.now, None
    later = turn.now + min(_SOONEST * 2 ** min(effect.sends, 8), limit / 4)
    # It takes its old place in the queue, so that a system which still fails costs no further command.
    effect.due_at = NOT_DUE if effect.place else effect.intent.reserved_at if at_once else later


def _refuse(turn: LedgerTurn, system: System, effect: Effect, event: Event, refusal: Refused) -> None:
    code = "superseded" if refusal.cause == "superseded" else "refused_by_system"
    message = f"{system.name} refused it: {refusal.message or refusal.cause}"
    void(turn, effect, event, outcome_of(turn, effect, "rejected_effect", code, message), cause=refusal.cause)


def _note_pending(turn: LedgerTurn, system: System, effect: Effect, cause: str, receipt: Receipt) -> None:
    """The system has the command, so its absence can never be concluded."""
    _doubt_again(turn, effect)
    # This may be old news of a record that has failed since.
    if effect.state == "void" and (effect.receipt_id == receipt.id or _is_retried(turn, effect)):
        return
    if not _agrees(turn, system, effect, receipt) or effect.state not in (*IN_FLIGHT, *UNCONFIRMED):
        return
    _keep(effect, receipt)
    effect.cause = cause
    if system.can_be_asked and effect.state != "sent":
        turn.move(effect, "pending", receipt=receipt.id, cause=cause)


def _judge_holdings(turn: LedgerTurn, system: System, effect: Effect, held: Sequence[Held]) -> None:
    _doubt_again(turn, effect)
    first = held[0]
    if len(held) > 1:
        ids = [each.receipt.id for each in held[:10]]
        _contradict(turn, effect, "held_twice", f"{system.name} holds it {len(held)} times", receipts=ids)
    elif effect.state in SETTLED:
        # People may have changed the record since, so its fields are not compared again.
        if not (effect.state == "void" and _is_retried(turn, effect)):
            _agrees(turn, system, effect, first.receipt)
    elif places := differences(turn.record(effect).command, first.fields, system.settings):
        where = ", ".join(place or "/" for place in places[:5])
        message = f"what {system.name} holds differs from the command at {where}"
        theirs = held_at(places[:20], first.fields, system.settings)
        _contradict(turn, effect, "held_differently", message, receipts=[first.receipt.id], held=theirs)
    elif _agrees(turn, system, effect, first.receipt) and effect.state in UNCONFIRMED:
        _keep(effect, first.receipt)
        # A record that exists may still be the one whose reply said that it had failed.
        if first.says_done or effect.cause != "unlisted_status":
            confirm(turn, effect, "found", by="lookup")


def _own_failure(turn: LedgerTurn, effect: Effect, failures: Sequence[Held]) -> Held | None:
    """An earlier attempt at the intent has the same action key, and its failure says nothing of this one."""
    if not failures or effect.state not in UNCONFIRMED:
        return None
    if effect.receipt_id is not None:
        return next((each for each in failures if each.receipt.id == effect.receipt_id), None)
    theirs = [
        each.receipt_id
        for each in _other_attempts(turn, effect)
        if each.intent.reserved_at <= effect.intent.reserved_at
    ]
    if None in theirs or effect.first_sent_at:
        return None
    return next((each for each in failures if each.receipt.id not in theirs), None)


def _other_attempts(turn: LedgerTurn, effect: Effect) -> list[Effect]:
    key = effect.intent.action_key
    return [each for each in turn.attempts([key])[key] if each is not effect]


def _is_retried(turn: LedgerTurn, effect: Effect) -> bool:
    """Then one record under the action key is the retry's."""
    return any(each.state != "void" for each in _other_attempts(turn, effect))


def _doubt_again(turn: LedgerTurn, effect: Effect) -> None:
    """A call that was given up has shown itself, in time to stop the next."""
    if effect.state == "ready" and effect.first_sent_at:
        turn.move(effect, "seen")
        effect.sent_at, effect.due_at = effect.ended_at, turn.now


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
    elif effect.state in (*SETTLED, "conflict"):
        turn.note(effect, "contradicted", **evidence)
    else:
        # A call is out. The system is asked again once it has answered.
        return
    effect.due_at = None
    report(turn, effect, code, message)


def _keep(effect: Effect, receipt: Receipt) -> None:
    """A lookup may say less than the reply did."""
    usage = None if receipt.usage is None else dict(receipt.usage)
    heard, before = {"id": receipt.id, "details": receipt.details, "usage": usage}, effect.receipt or {}
    effect.receipt = {name: before.get(name) or part for name, part in heard.items()}
    effect.receipt_id = effect.receipt["id"]


def _wait(turn: LedgerTurn, system: System, effect: Effect) -> None:
    """Check ever less often, for as long as there is any way to find out."""
    if effect.settled_at is not None:
        age = turn.now - effect.settled_at
        pause = system.conclusive_after if effect.due_at and age < _WATCH else None
        effect.due_at = None if pause is None else turn.now + max(pause, age / 2)
        return
    since = effect.sent_at or effect.intent.reserved_at
    if effect.cause in ("restored", CONTESTED) and effect.ended_at:
        # Its `sent_at` is only a bound. Patience runs from the recovery.
        since = effect.ended_at - system.longest_call
    age = turn.now - since
    hopeless = not (system.can_be_asked or system.may_repeat(effect, turn.now))
    is_overdue = hopeless or age >= system.settings.patience
    if is_overdue:
        report(turn, effect, *_doubt(system, effect))
    times = [turn.now + min(max(age / 4, _SOONEST), _LATEST)]
    times += [] if is_overdue else [turn.now + system.settings.patience - age]
    if (moment := system.conclusive_from(effect, turn.now)) and moment > turn.now:
        times.append(moment)
    effect.due_at = None if hopeless else min(times)


def _doubt(system: System, effect: Effect) -> tuple[str, str]:
    name = system.name
    if effect.cause == "pending":
        return "unconfirmed", f"{name} has the command, and says that it is pending"
    if effect.cause == "unlisted_status":
        return "unconfirmed", (
            f"{name} has the command, with a status that may mean that it failed or is pending. Say what "
            f"each means in systems.{name}.status: "
            "{at: /status, done: [...], refused: [...], pending: [...]}"
        )
    if effect.state == "sent":
        return "unconfirmed", f"{name} took the command, but does not show it"
    return "no_answer", f"nobody knows whether {name} carried out the command"
