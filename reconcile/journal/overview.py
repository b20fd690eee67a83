"""The funnel, outcomes over time and the top reasons, from the journal's counts alone."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import BigInteger, cast, func, select

from fivegate.reconcile.journal import defects
from fivegate.reconcile.journal.journal import DAY, HOUR, MINUTE, Journal, floor, of_tenants
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import JsonObject
from fivegate.store.database.journal_schema import counts

Period = Literal["1h", "24h", "7d", "30d"]
# The length of a step, and how many there are. The last is the one that is running.
PERIODS: dict[Period, tuple[int, int]] = {
    "1h": (MINUTE, 60),
    "24h": (HOUR, 24),
    "7d": (DAY, 7),
    "30d": (DAY, 30),
}
FILTERS = ("contract", "release", "tenant", "language")

_TOP_REASONS = 10
_MAX_SLICES = 1000
_TOTAL = cast(func.sum(counts.c.total), BigInteger)


def overview(
    journal: Journal,
    ledger: Ledger,
    tenants: Collection[str] | None,
    period: Period,
    filters: Mapping[str, str],
) -> JsonObject:
    seconds, steps = PERIODS[period]
    last = floor(ledger.clock(), seconds)
    starts = [last - timedelta(seconds=seconds * back) for back in reversed(range(steps))]
    seen = [counts.c.seconds == seconds, counts.c.start.between(starts[0], last), of_tenants(counts, tenants)]
    chosen = [*seen, *(counts.c[name] == value for name, value in filters.items())]
    by_time = select(counts.c.start, counts.c.outcome, _TOTAL).group_by(counts.c.start, counts.c.outcome)
    cause = counts.c.outcome, counts.c.gate, counts.c.reason
    by_cause = select(*cause, _TOTAL).group_by(*cause)
    # From the days' counts, which are the fewest.
    slices = select(*counts.c[*FILTERS]).where(
        counts.c.seconds == DAY, counts.c.start >= floor(starts[0], DAY), of_tenants(counts, tenants)
    )
    series: dict[datetime, dict[str, int]] = {start: {} for start in starts}
    with journal.database.transaction() as connection:
        for start, outcome, total in connection.execute(by_time.where(*chosen)):
            series[start][outcome] = total
        causes = connection.execute(by_cause.where(*chosen)).all()
        labels = connection.execute(slices.distinct().limit(_MAX_SLICES)).all()
    totals, stopped, reasons = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for outcome, gate, reason, total in sorted(causes):
        totals[outcome] += total
        if outcome != "accepted":
            stopped[gate] += total
            reasons[outcome, reason] += total
    return {
        "since": starts[0],
        "total": totals.total(),
        "outcomes": {name: totals[name] for name in OUTCOMES},
        "escaped": defects.count(ledger, tenants, starts[0], filters),
        "funnel": _funnel(totals.total(), stopped),
        "series": [{"start": start, "outcomes": its_own} for start, its_own in series.items()],
        "reasons": [
            {"outcome": outcome, "code": code, "count": total}
            for (outcome, code), total in reasons.most_common(_TOP_REASONS)
        ],
        "choices": {
            name: sorted({row[index] for row in labels} - {""}) for index, name in enumerate(FILTERS)
        },
    }


def _funnel(reached: int, stopped: Counter[str]) -> list[JsonObject]:
    funnel = []
    for gate in GATES:
        funnel.append({"gate": gate, "reached": reached, "stopped": stopped[gate]})
        reached -= stopped[gate]
    return funnel
