"""Clients for applications.

`Producer` sends a model's output, `Subscriber` reads what was accepted, and `Tools` guards an agent's calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fivegate.clients.agents.results import Confirmation, ToolResult
from fivegate.clients.attempt import Attempt, NotDelivered
from fivegate.clients.producer import Producer
from fivegate.clients.sources import Sources
from fivegate.clients.submissions import Fields, submission
from fivegate.clients.subscriber import Accepted, Subscriber, Unreadable

if TYPE_CHECKING:
    from fivegate.clients.agents.toolbox import Toolbox
    from fivegate.clients.tools import Tools
    from fivegate.reconcile.review.reviews import NotAllowed

__all__ = [
    "Accepted",
    "Attempt",
    "Confirmation",
    "Fields",
    "NotAllowed",
    "NotDelivered",
    "Producer",
    "Sources",
    "Subscriber",
    "ToolResult",
    "Toolbox",
    "Tools",
    "Unreadable",
    "submission",
]


def __getattr__(name: str) -> Any:
    """`Tools` needs the database's libraries, which are slow to import."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.tools"), name)
