"""Clients for applications: `Producer` sends a model's output, and `Subscriber` reads what was accepted."""

from fivegate.clients.attempt import Attempt, NotDelivered
from fivegate.clients.producer import Producer
from fivegate.clients.sources import Sources
from fivegate.clients.submissions import Fields, submission
from fivegate.clients.subscriber import Accepted, Subscriber, Unreadable

__all__ = [
    "Accepted",
    "Attempt",
    "Fields",
    "NotDelivered",
    "Producer",
    "Sources",
    "Subscriber",
    "Unreadable",
    "submission",
]
