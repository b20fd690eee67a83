"""What the ledger knows of a system of record, and so the grounds on which it may call it again."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from fivegate.reconcile.ledger.entries import Effect
from fivegate.schemas.settings.systems import SystemSettings

# A call must begin this soon after its grant. The sweeper waits this long, and the timeout, for its answer.
GRANT_LIFE = timedelta(seconds=5)
# The cause of a recovered effect that the lost ledger may have turned away. It is never sent again.
CONTESTED = "contested"


def longest_call(settings: SystemSettings) -> timedelta:
    return GRANT_LIFE + settings.timeout


@dataclass(frozen=True)
class System:
    """The last four are as in `Adapter`."""

    name: str
    settings: SystemSettings
    honours_key_for: timedelta | None
    can_be_asked: bool
    conclusive_after: timedelta | None = None
    asks_after_calls: bool = False

    @property
    def longest_call(self) -> timedelta:
        return longest_call(self.settings)

    def wants_call(self, effect: Effect, now: datetime) -> bool:
        """Otherwise it is to be asked about. Asking comes first, since it can do no harm."""
        # After a recovery, one that is behind another in its entity's line can be in doubt too.
        if effect.place:
            return False
        return effect.state == "ready" or (
            self.may_repeat(effect, now) and (effect.asked or not self.can_be_asked)
        )

    def may_repeat(self, effect: Effect, now: datetime) -> bool:
        # The system's memory of the key dates from the very first call, even one that had no effect.
        since = effect.first_sent_at or effect.sent_at
        if (
            effect.state != "unknown"
            or since is None
            or self.honours_key_for is None
            or effect.cause == CONTESTED
        ):
            return False
        return now + self.longest_call < since + self.honours_key_for

    def conclusive_from(self, effect: Effect, now: datetime) -> datetime | None:
        """A lookup that begins from then on, and finds nothing, proves that no call had an effect."""
        if effect.state != "unknown" or effect.ended_at is None or effect.receipt or not self.can_be_asked:
            return None
        if effect.cause == CONTESTED:
            return None
        if self.asks_after_calls and self.may_repeat(effect, now):
            return effect.ended_at
        return None if self.conclusive_after is None else effect.ended_at + self.conclusive_after
