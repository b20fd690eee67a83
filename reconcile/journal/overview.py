"""The funnel, outcomes over time, and what fails most beside the period before, from the counts alone."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import BigInteger, Table, cast, func, select

from fivegate.reconcile.journal import defects
from fivegate.reconcile.journal.journal import DAY, FILTERS, HOUR, MINUTE, Journal, floor, of_tenants
from fivegate.reconcile.journal.listing import Slice
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.records.outcome import OUTCOMES, REJECTION
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import JsonObject
from fivegate.store.database.journal_schema import counts, field_counts

Period = Literal["1h", "24h", "7d", "30d"]
# The length of a step, and how many there are. The last is the one that is running.
PERIODS: dict[Period, tuple[int, int]] = {
    "1h": (MINUTE, 60),
    "24h": (HOUR, 24),
    "7d": (DAY, 7),
    "30d": (DAY, 30),
}
Rank = Literal["rejected", "rate"]

_TOP = 10
_MAX_SLICES = 1000
# Their places in the key of a cause.
_CONTRACT, _RELEASE = 3, 4
_NONE: JsonObject = {"total": 0, "rejected": 0, "rate": None}

_Sums = Counter[tuple[Any, ...]]


def bounds(period: Period, now: datetime) -> tuple[datetime, datetime]:
    seconds, steps = PERIODS[period]
    until = floor(now, seconds) + timedelta(seconds=seconds)
    return until - timedelta(seconds=seconds * steps), until


def overview(
    journal: Journal,
    ledger: Ledger,
    tenants: Collection[str] | None,
    period: Period,
    filters: Mapping[str, str],
    rank: Rank = "rejected",
) -> JsonObject:
    seconds, steps = PERIODS[period]
    now, step = ledger.clock(), timedelta(seconds=seconds)
    since, until = bounds(period, now)
    earlier = since - steps * step
    # Half of a period would pass for a quiet one.
    has_before = earlier >= now - journal.retention
    current, before = Slice(tenants, filters, since, until), Slice(tenants, filters, earlier, since)
    # From the days' counts, which are the fewest.
    slices = select(*counts.c[*FILTERS]).where(
        counts.c.seconds == DAY, counts.c.start >= floor(since, DAY), of_tenants(counts, tenants)
    )
    with journal.database.transaction() as connection:

        def summed(table: Table, within: Slice, *names: str) -> _Sums:
            total = cast(func.sum(table.c.total), BigInteger)
            query = select(*table.c[*names], total).where(
                table.c.seconds == seconds, *within.of(table, "start")
            )
            rows = connection.execute(query.group_by(*table.c[*names]).having(total > 0))
            return Counter({tuple(row[:-1]): row[-1] for row in sorted(rows)})

        by_time = summed(counts, current, "start", "outcome")
        causes = summed(counts, current, "outcome", "gate", "reason", "contract", "release")
        fields = summed(field_counts, current, "contract", "field")
        earlier_causes = earlier_fields = None
        if has_before:
            earlier_causes = summed(counts, before, "outcome", "gate", "reason", "contract", "release")
            earlier_fields = summed(field_counts, before, "contract", "field")
        labels = connection.execute(slices.distinct().limit(_MAX_SLICES)).all()
    series: dict[datetime, dict[str, int]] = {since + number * step: {} for number in range(steps)}
    for (start, outcome), total in by_time.items():
        series[start][outcome] = total
    totals, stopped = Counter[str](), Counter[str]()
    for (outcome, gate, *_), total in causes.items():
        totals[outcome] += total
        stopped[gate] += total * (outcome != "accepted")
    return {
        "since": since,
        "until": until,
        "before": earlier if has_before else None,
        "total": totals.total(),
        "outcomes": {name: totals[name] for name in OUTCOMES},
        "escaped": defects.count(ledger, current),
        "funnel": _funnel(totals.total(), stopped),
        "series": [{"start": start, "outcomes": its_own} for start, its_own in series.items()],
        "reasons": _top(("outcome", "code"), _reasons(causes), earlier_causes and _reasons(earlier_causes)),
        "fields": _top(("contract", "field"), fields, earlier_fields),
        "contracts": _ranked(_CONTRACT, causes, earlier_causes, rank),
        "releases": _ranked(_RELEASE, causes, earlier_causes, rank),
        "choices": {
            name: sorted({row[index] for row in labels} - {""}) for index, name in enumerate(FILTERS)
        },
    }


def _reasons(causes: _Sums) -> _Sums:
    reasons: _Sums = Counter()
    for (outcome, _, reason, *_), total in causes.items():
        if outcome != "accepted":
            reasons[outcome, reason] += total
    return reasons


def _top(names: tuple[str, ...], sums: _Sums, before: _Sums | None) -> list[JsonObject]:
    return [
        dict(zip(names, key, strict=True))
        | {"count": total, "before": None if before is None else before[key]}
        for key, total in sums.most_common(_TOP)
    ]


def _ranked(label: int, causes: _Sums, before: _Sums | None, rank: Rank) -> list[JsonObject]:
    """One that has gone since the period before is what changed too, so it is listed."""
    current, earlier = _rates(label, causes), _rates(label, before or Counter())
    rows: list[JsonObject] = [
        {"name": name or None}
        | current.get(name, _NONE)
        | {"before": None if before is None else earlier.get(name, _NONE)}
        for name in sorted(current.keys() | earlier.keys())
    ]
    return sorted(rows, key=lambda row: [-(row[name] or 0) for name in (rank, "rejected", "rate", "total")])[
        :_TOP
    ]


def _rates(label: int, causes: _Sums) -> dict[str, JsonObject]:
    totals, rejected = Counter[str](), Counter[str]()
    for key, total in causes.items():
        totals[key[label]] += total
        rejected[key[label]] += total * (key[0] in REJECTION.values())
    return {
        name: {"total": total, "rejected": rejected[name], "rate": rejected[name] / total}
        for name, total in totals.items()
    }


def _funnel(reached: int, stopped: Counter[str]) -> list[JsonObject]:
    funnel = []
    for gate in GATES:
        funnel.append({"gate": gate, "reached": reached, "stopped": stopped[gate]})
        reached -= stopped[gate]
    return funnel
