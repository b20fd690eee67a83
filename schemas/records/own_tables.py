"""The rows that fivegate keeps itself. Gates ask for them as for any other, but no contract can."""

from datetime import datetime
from typing import TypedDict

from fivegate.schemas.values import JsonObject

# By review key: {"decisions": [Decision], "confirmations": [Question]}.
DECISIONS = "fivegate decisions"
# By action key: {"digest": the digest of the submission that the confirmed effect made}.
FOLLOW_UPS = "fivegate follow-ups"
# By an arrival's fingerprint: a Statement.
STATEMENTS = "fivegate statements"
# By action key: a Holder.
HOLDERS = "fivegate holders"
OWN_TABLES = (DECISIONS, FOLLOW_UPS, STATEMENTS, HOLDERS)


class Decision(TypedDict):
    """A reviewer's answer, with the question that it answers."""

    request: str
    origin: str
    command_digest: str
    round: int
    codes: list[str]
    actor: str | None
    person: str | None
    approved: bool
    reviewer: str
    reason: str
    decided_at: datetime
    expires_at: datetime


class Question(TypedDict):
    """What a person has been asked to confirm. Until they answer, the last three are None."""

    request: str
    origin: str
    command_digest: str
    round: int
    requested_at: datetime
    # A command has been sent on the strength of it, and was not carried out.
    is_spent: bool
    approved: bool | None
    decided_at: datetime | None
    expires_at: datetime | None


class Holder(TypedDict):
    """The attempt that has an intent's key in the ledger. It has a receipt once it is confirmed."""

    attempt: str
    origin: JsonObject | None
    person: str | None
    proposal_digest: str | None
    tool: str | None
    receipt: JsonObject | None


class Statement(TypedDict):
    """What a reviewer says of the claims on which the model abstained."""

    request: str
    reviewer: str
    decided_at: datetime
    # By the claim's path.
    values: JsonObject
