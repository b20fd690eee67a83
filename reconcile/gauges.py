"""What stands in the ledger, as gauges. They come from the database, so they outlast any worker."""

from datetime import datetime
from heapq import nlargest
from typing import TYPE_CHECKING

from sqlalchemy import Connection, func, select

from fivegate.reconcile.ledger.accounts import Place, lower, set_limits
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.store.database.schema import accounts, defects, effects, intents, outbox, requests

if TYPE_CHECKING:
    from fivegate.streams.metering.meter import Meter
    from fivegate.streams.telemetry.metrics import Metrics

MAX_BUDGETS = 100


def watch_ledger(meter: "Meter", ledger: Ledger) -> None:
    it = meter.metrics
    gauges = [it.open_effects, it.oldest_effect, it.indeterminate, it.outbox]
    gauges += [it.reviews, it.oldest_review, it.budgets, it.defects]
    meter.keep_reading(lambda: measure(it, ledger), gauges)


def measure(metrics: "Metrics", ledger: Ledger) -> None:
    with ledger.database.transaction() as connection:
        now = ledger.clock()
        _effects(metrics, connection, now, list(ledger.settings.systems))
        # Many deployments never answer an abstention, and need no alert about its age.
        first = func.min(requests.c.requested_at).filter(requests.c.kind != "abstained")
        waiting = requests.c.open, requests.c.kind != "confirm"
        count, oldest = connection.execute(select(func.count(), first).where(*waiting)).one()
        metrics.reviews.replace({(): count})
        metrics.oldest_review.replace({(): _age(oldest, now)})
        metrics.outbox.replace({(): connection.scalar(select(func.count()).select_from(outbox)) or 0})
        metrics.budgets.replace(_fullest_budgets(connection, now))
        escaped = connection.execute(select(defects.c.contract, func.count()).group_by(defects.c.contract))
        metrics.defects.replace({tuple(contract.split("@")): count for contract, count in escaped})


def _effects(metrics: "Metrics", connection: Connection, now: datetime, systems: list[str]) -> None:
    its = effects.c
    working = connection.execute(
        select(its.system, func.count(), func.min(intents.c.reserved_at))
        .join_from(effects, intents)
        .where(its.due_at.is_not(None), its.attention.is_(None), its.settled_at.is_(None))
        .group_by(its.system)
    ).all()
    in_doubt = connection.execute(
        select(its.system, func.count())
        .where(its.attention.is_not(None), its.settled_at.is_(None))
        .group_by(its.system)
    )
    none: dict[tuple[str, ...], float] = {(system,): 0 for system in systems}
    metrics.open_effects.replace(none | {(system,): count for system, count, _ in working})
    metrics.oldest_effect.replace(none | {(system,): _age(oldest, now) for system, _, oldest in working})
    metrics.indeterminate.replace(none | {(system,): count for system, count in in_doubt})


def _fullest_budgets(connection: Connection, now: datetime) -> dict[tuple[str, ...], float]:
    """A budget with a scope, such as one order, is left out: there is no end of them, and they do fill."""
    its = accounts.c
    running = select(accounts).where(its.scope == "", its.ends_at.is_(None) | (its.ends_at > now))
    rows = {Place(*row[:4]): row for row in connection.execute(running)}
    set_by_operators = set_limits(connection, rows)
    used: dict[tuple[str, ...], float] = {}
    for place, row in rows.items():
        # With no limit there is no room.
        limit = lower(set_by_operators[place], row.contract_limit)
        ratio = (row.spent + row.reserved) / limit if limit else 1
        used[place.budget, place.tenant] = max(ratio, used.get((place.budget, place.tenant), 0))
    return dict(nlargest(MAX_BUDGETS, used.items(), key=lambda item: item[1]))


def _age(since: datetime | None, now: datetime) -> float:
    return max((now - since).total_seconds(), 0) if since else 0
