"""Gate 5: is this the first time that the intent is carried out?"""

from datetime import datetime, timedelta

from fivegate.gates.verdict import Verdict
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.record import KeyEntry, Record
from fivegate.schemas.values import digest_json, format_time


def judge(record: Record, holder: KeyEntry | None, now: datetime, window: timedelta) -> Verdict:
    """`holder` is whoever has the record's action key, if anyone does."""
    command_digest = digest_json(record.command)
    used = {"command_digest": command_digest}
    if record.action_key is None:
        return Verdict(used)
    if holder is not None:
        if holder.command_digest == command_digest:
            reason = Reason("already_seen", "", f"the same intent and command as {holder.id}")
            return Verdict(used, [reason], "duplicate")
        reason = Reason("key_conflict", "", f"{holder.id} already used this intent, for another command")
        return Verdict(used, [reason])
    if now - record.arrival.received_at > window:
        message = (
            f"it arrived at {format_time(record.arrival.received_at)}, too long ago to rule out a repeat"
        )
        return Verdict(used, [Reason("outside_window", "", message)], "expired")
    return Verdict(used)
