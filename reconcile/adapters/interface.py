"""What fivegate asks of a system of record, and the few answers that it understands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json, JsonObject

# Only these reach logs and metrics. A system's own words can quote a payload or a secret.
Cause: TypeAlias = Literal[
    "unreachable",
    "timeout",
    "reply_lost",
    "unauthorised",
    "throttled",
    "server_error",
    "bad_reply",
    "misconfigured",
    "invalid_command",
    "content_policy",
    "declined",
    "superseded",
    "internal_error",
    "pending",
    "unlisted_status",
    "earlier_call",
    "incomplete",
]


@dataclass(frozen=True, slots=True)
class Call:
    """One command, with what identifies it."""

    # The same for every attempt at the intent. The system should store it, so that it can be asked.
    action_key: str
    # The same each time that this command is sent, and new for a retry after a refusal.
    idempotency_key: str
    contract: str
    tenant: str | None
    intent: str
    command: Json
    # W3C Trace Context, for an adapter to pass on if its system takes part in traces.
    traceparent: str | None = None
    # The tool that the model called, if its answer was a call.
    tool: str | None = None


@dataclass(frozen=True, slots=True)
class Receipt:
    """`id` is the system's own. It may be None only where the system can be asked for it."""

    id: str | None
    # A few neutral facts, for the outcome and for the next contract of a chain.
    details: JsonObject = field(default_factory=dict)
    # What the call used up, in the system's own units, if it says.
    usage: Mapping[str, int] | None = None


@dataclass(frozen=True, slots=True)
class Done:
    receipt: Receipt


@dataclass(frozen=True, slots=True)
class Refused:
    """Proof that this call had no effect, and that another would fare no better."""

    cause: Cause = "declined"
    # The system's own words. They go in the outcome's reason, and nowhere else.
    message: str | None = field(default=None, repr=False)
    # Where the system keeps a record of the failure, which a lookup will show.
    receipt: Receipt | None = None


@dataclass(frozen=True, slots=True)
class NotSent:
    """Proof that this call had no effect. A later one may succeed."""

    cause: Cause
    retry_after: timedelta | None = None


@dataclass(frozen=True, slots=True)
class Unknown:
    """The answer whenever there is no proof."""

    cause: Cause
    retry_after: timedelta | None = None
    # Where the system has the command, and does not say that it is done.
    receipt: Receipt | None = None


Answer: TypeAlias = Done | Refused | NotSent | Unknown


@dataclass(frozen=True, slots=True)
class Held:
    """One thing that the system holds under an action key. fivegate compares `fields` with the command."""

    receipt: Receipt
    fields: Json
    # It has a status, and that says so.
    says_done: bool = False
    # It is the record of a failure, and no effect.
    refusal: Refused | None = None


@dataclass(frozen=True, slots=True)
class Surroundings:
    root: Path
    settings: Settings
    # The address of the Kafka cluster in use.
    servers: str
    # For a whole call, however slowly its reply arrives.
    timeout: timedelta
    concurrency: int


class Adapter(Protocol):
    """Installed under the entry point group `fivegate.adapters`. Called from many threads at once.

    It may have two more attributes, each of which lets an empty lookup be proof:

    - `conclusive_after`: this long after a call has ended, it can no longer take effect unseen.
    - `asks_after_calls`: true if a lookup waits for any call that is still at work. It counts only
      while the key is honoured.

    With `receipt_bytes`, its receipts may be larger than 16 KiB.
    """

    # For how long the system makes no second effect for a repeated idempotency key. None: not at all.
    honours_key_for: timedelta | None
    # If not, the receipt is the confirmation.
    can_be_asked: bool

    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        """Check the options, raising `Mistake` for a wrong one. Connect to nothing yet."""

    def send(self, call: Call) -> Answer:
        """Make at most one attempt. An exception counts as `Unknown`."""

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        """Everything that the system holds under the action key. Changes nothing."""

    def close(self) -> None: ...
