"""Compares systems, as a trial needs: how often their effects pass, and how long they take."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median

from sqlalchemy import select

from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.values import JsonObject
from fivegate.store.database.schema import effects, intents, requests


@dataclass
class _Tally:
    sent: int = 0
    refused: int = 0
    validated: int = 0
    to_confirm: list[float] = field(default_factory=list)
    to_attach: list[float] = field(default_factory=list)


def compare_systems(ledger: Ledger, since: datetime) -> list[JsonObject]:
    """An effect passes if it is confirmed and, in a chain, if the next contract's checks pass its result."""
    its = intents.c
    sent = (
        select(*its["action_key", "reserved_at"], *effects.c["system", "state", "settled_at", "follow_up"])
        .join_from(intents, effects)
        .where(its.reserved_at >= since, effects.c.sent_at.is_not(None))
    )
    followers = (
        select(its.follows, effects.c.state, effects.c.settled_at)
        .join_from(intents, effects)
        .where(its.reserved_at >= since, its.follows.is_not(None))
    )
    reviewed = select(requests.c.follows).where(
        requests.c.requested_at >= since, requests.c.follows.is_not(None)
    )
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    with ledger.reading() as (connection, _):
        next_steps = connection.execute(followers).all()
        validated = {row.follows for row in next_steps} | set(connection.scalars(reviewed))
        attached = {row.follows: row.settled_at for row in next_steps if row.state == "confirmed"}
        for row in connection.execute(sent):
            tally = tallies[row.system]
            tally.sent += 1
            tally.refused += row.state == "void"
            if row.state != "confirmed":
                continue
            tally.to_confirm.append((row.settled_at - row.reserved_at).total_seconds())
            tally.validated += row.follow_up is None or row.action_key in validated
            if row.action_key in attached:
                tally.to_attach.append((attached[row.action_key] - row.reserved_at).total_seconds())
    return [
        {
            "system": system,
            "sent": tally.sent,
            "refused": tally.refused,
            "confirmed": len(tally.to_confirm),
            "passed": tally.validated,
            "pass_rate": tally.validated / tally.sent,
            "attached": len(tally.to_attach),
            "median_seconds_to_confirm": median(tally.to_confirm) if tally.to_confirm else None,
            "median_seconds_to_attach": median(tally.to_attach) if tally.to_attach else None,
        }
        for system, tally in sorted(tallies.items())
    ]
