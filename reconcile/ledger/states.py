"""Every change that an effect can go through. There is no other."""

from typing import Literal, TypeAlias

State: TypeAlias = Literal[
    "new",
    "ready",  # Reserved. Certainly not done.
    "sending",  # One call has been granted.
    "sent",  # The system said that it is done, and has yet to show it.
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
]

TRANSITIONS: dict[State, dict[Event, State]] = {
    "new": {"reserved": "ready", "turned_away": "void"},
    "ready": {"granted": "sending", "withdrawn": "void", "restored": "unknown"},
    "sending": {
        "done": "sent",
        "refused": "void",
        "not_sent": "ready",
        "lost": "unknown",
        "restored": "unknown",
    },
    "sent": {
        "found": "confirmed",
        "contradicted": "conflict",
        "operator_confirmed": "confirmed",
        "operator_voided": "void",
    },
    "unknown": {
        "granted": "resending",
        "done": "sent",
        "found": "confirmed",
        "contradicted": "conflict",
        "operator_confirmed": "confirmed",
        "operator_voided": "void",
    },
    # Whatever this call is told, the earlier one may have had its effect.
    "resending": {
        "done": "sent",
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
