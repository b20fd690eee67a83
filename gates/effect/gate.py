"""Gate 5: is this the first time that the intent is carried out?"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import TypeAlias, cast

from msgspec.structs import replace

from fivegate.gates.verdict import Judging, Verdict, rejected
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.own_tables import HOLDERS, Holder
from fivegate.schemas.records.record import KeyEntry, Record
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.values import digest_json, format_time

HolderOf: TypeAlias = Callable[[str], KeyEntry | None]

# An entry must fit in a message. Only `unique` lets one intent have many more calls than a response.
_MAX_EARLIER = 255


def entry_of(record: Record, now: datetime) -> KeyEntry:
    entry = KeyEntry(digest_json(record.command), record.id, record.arrival.origin, now, record.tool)
    if (split := record.split) is None:
        return entry
    return replace(entry, mark=split.mark, beside=split.beside, entity=record.plan and record.plan["entity"])


def judge(record: Record, holder_of: HolderOf, now: datetime, window: timedelta) -> tuple[Verdict, KeyEntry]:
    """By the record's own action key, which takes the entry if the record passes."""
    entry = entry_of(record, now)
    used = {"command_digest": entry.command_digest}
    if record.action_key is None:
        return Verdict(used), entry
    if clash := repeat(record, entry, holder_of):
        return replace(clash, used=used), entry
    if now - record.arrival.received_at > window:
        message = (
            f"it arrived at {format_time(record.arrival.received_at)}, too long ago to rule out a repeat"
        )
        return Verdict(used, [Reason("outside_window", "", message)], "expired"), entry
    return Verdict(used), entry


def repeat(record: Record, entry: KeyEntry, holder_of: HolderOf) -> Verdict | None:
    """Against whoever holds the record's action key."""
    holder = holder_of(record.action_key or "")
    if holder is None and (plain_key := record.plain_key):
        # Release 0.1.0 kept every call under that key, and did not note its tool.
        plain = holder_of(plain_key)
        holder = plain if plain and plain.tool is None else None
    return _clash(entry, takers(holder)) if holder else None


def unless_done(record: Record, verdict: Verdict) -> Judging:
    """For an earlier gate that would stop a record, perhaps for what its own first attempt has changed."""
    key = RowKey(HOLDERS, record.envelope.tenant, (record.action_key or "",))
    first = cast(Holder | None, (yield [key]).get(key))
    asked = record.envelope.person, record.proposal_digest
    if first is None or (first["person"], first["proposal_digest"]) != asked:
        return verdict
    if first["tool"] and record.tool and first["tool"] != record.tool:
        return verdict
    reason = Reason("already_seen", "", f"the same intent and payload as {first['attempt']}")
    repeated = {"id": first["attempt"], "origin": first["origin"]}
    return Verdict({}, [reason], "duplicate", duplicate_of=repeated, receipt=first["receipt"])


def rewording(record: Record, entry: KeyEntry, earlier: Iterable[KeyEntry]) -> Verdict | None:
    """Against the calls that have taken effect under the response's intent, unless each is surely another."""
    rivals = [each for each in earlier if not _are_apart(entry, each, has_system=record.plan is not None)]
    return _clash(entry, rivals) if rivals else None


def takers(holder: KeyEntry | None) -> Sequence[KeyEntry]:
    return (*holder.earlier, replace(holder, earlier=())) if holder else ()


def joining(entry: KeyEntry, holder: KeyEntry | None) -> KeyEntry:
    """What the key of a response's intent holds, once one more of its calls has passed."""
    return replace(entry, earlier=tuple(takers(holder)[-_MAX_EARLIER:]))


def _are_apart(one: KeyEntry, other: KeyEntry, *, has_system: bool) -> bool:
    """Nothing is judged by likeness, so a changed call is a new one only where something shows it."""
    if one.mark is None or other.mark is None or one.mark == other.mark:
        return False
    if one.entity and other.entity:
        return one.entity != other.entity
    if one.tool != other.tool:
        # A system is sent only the command, and would do one thing twice.
        return not has_system or one.command_digest != other.command_digest
    return one.mark in other.beside or other.mark in one.beside


def _clash(entry: KeyEntry, rivals: Sequence[KeyEntry]) -> Verdict:
    for first in rivals:
        if first.command_digest == entry.command_digest and not _tools_differ(entry, first):
            reason = Reason("already_seen", "", f"the same intent and command as {first.id}")
            return Verdict(
                {}, [reason], "duplicate", duplicate_of={"id": first.id, "origin": first.origin.to_json()}
            )
    first = rivals[0]
    if entry.entity and entry.entity == first.entity and entry.mark != first.mark:
        return rejected("not_unique", f"{first.id} already covers the same entity")
    use = f"a call to {first.tool}" if _tools_differ(entry, first) else "another command"
    if entry.mark and first.mark and entry.mark != first.mark and entry.tool == first.tool:
        use += ". If this is one more call, send it in a response with that one, or with a new intent"
    return rejected("key_conflict", f"{first.id} already used this intent, for {use}")


def _tools_differ(one: KeyEntry, other: KeyEntry) -> bool:
    return one.tool is not None and other.tool is not None and one.tool != other.tool
