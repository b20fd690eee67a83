"""The interface to systems of record. `docs/reference/systems.md` shows how to write an adapter."""

from fivegate.reconcile.adapters.interface import (
    Adapter,
    Answer,
    Call,
    Cause,
    Done,
    Held,
    NotSent,
    Receipt,
    Refused,
    Surroundings,
    Unknown,
)

__all__ = [
    "Adapter",
    "Answer",
    "Call",
    "Cause",
    "Done",
    "Held",
    "NotSent",
    "Receipt",
    "Refused",
    "Surroundings",
    "Unknown",
]
