"""The rows that fivegate keeps itself. Gates ask for them as for any other, but no contract can."""

from datetime import datetime
from typing import TypedDict

from fivegate.schemas.values import JsonObject

# By review key: {"decisions": [Decision]}.
DECISIONS = "fivegate decisions"
# By action key: {"digest": the digest of the submission that the confirmed effect made}.
FOLLOW_UPS = "fivegate follow-ups"
# By an arrival's fingerprint: a Statement.
STATEMENTS = "fivegate statements"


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


class Statement(TypedDict):
    """What a reviewer says of the claims on which the model abstained."""

    request: str
    reviewer: str
    decided_at: datetime
    # By the claim's path.
    values: JsonObject
