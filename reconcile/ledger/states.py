"""Every change that an effect can go through. There is no other."""

from typing import Literal, TypeAlias

State: TypeAlias = Literal[
    "new",
    "ready",  # Reserved. Certainly not done.
    "sending",  # One call has been granted.
    "sent",  # The system has the command, and has yet to show it done.
    "unknown",  # A call may have had its effect.
    "resending",  # Unknown, and granted another call under a key that the system still honours.
    "conflict",  # The system holds something else, or holds it twice.
    "confirmed",
    "void",  # Certainly never done. Its key and its budget are free again.
]
Event: TypeAlias = Literal[
    "reserved",
    "turned_away",
    "granted",
    "withdrawn",
    "done",
    "refused",
    "not_sent",
    "lost",
    "found",
    "contradicted",
    "operator_confirmed",
    "operator_voided",
    "restored",
    "pending",
    "failed",
    "absent",
    "seen",
    "given_up",
]

TRANSITIONS: dict[State, dict[Event, State]] = {
    "new": {"reserved": "ready", "turned_away": "void"},
    "ready": {
        "granted": "sending",
        "withdrawn": "void",
        "given_up": "void",
        "restored": "unknown",
        # A call that was found absent has landed after all.
        "seen": "unknown",
    },
    "sending": {
        "done": "sent",
        "pending": "sent",
        "refused": "void",
        "not_sent": "ready",
        "lost": "unknown",
        "restored": "unknown",
    },
    "sent": {
        "found": "confirmed",
        "failed": "void",
        "contradicted": "conflict",
        "operator_confirmed": "confirmed",
        "operator_voided": "void",
    },
    "unknown": {
        "granted": "resending",
        "done": "sent",
        "pending": "sent",
        "found": "confirmed",
        "failed": "void",
        "absent": "ready",
        "contradicted": "conflict",
        "operator_confirmed": "confirmed",
        "operator_voided": "void",
    },
    # Whatever this call is told, the earlier one may have had its effect.
    "resending": {
        "done": "sent",
        "pending": "sent",
        "refused": "unknown",
        "not_sent": "unknown",
        "lost": "unknown",
        "restored": "unknown",
    },
    "conflict": {"operator_confirmed": "confirmed", "operator_voided": "void"},
    "confirmed": {},
    "void": {},
}

IN_FLIGHT: tuple[State, ...] = ("sending", "resending")
UNCONFIRMED: tuple[State, ...] = ("sent", "unknown")
SETTLED: tuple[State, ...] = ("confirmed", "void")


def after(state: State, event: Event) -> State:
    if event not in TRANSITIONS[state]:
        raise RuntimeError(f"an effect that is {state} cannot be {event}")
    return TRANSITIONS[state][event]
