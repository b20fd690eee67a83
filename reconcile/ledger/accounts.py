"""Budgets within one turn at the ledger: room is taken with an intent, and settled once.

Turns share accounts, so each writes only what it adds. One that read them without the lock stands for as
long as every answer that it gave would be the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import orjson
from sqlalchemy import (
    Connection,
    Numeric,
    Select,
    Text,
    bindparam,
    cast,
    column,
    func,
    literal_column,
    select,
    tuple_,
)

from fivegate.gates.semantics.plan import actual_units
from fivegate.reconcile.ledger.lock import Lock, insisting, premises
from fivegate.schemas.batches import batched
from fivegate.schemas.records.plan import Charge
from fivegate.schemas.values import JsonObject
from fivegate.store.database.bulk import inserting, updating
from fivegate.store.database.schema import accounts, limits
from fivegate.store.database.script import Step

# PostgreSQL turns a list of rows into nested ORs, and a long one overflows its stack.
_KEYS_A_QUERY = 500


class Place(NamedTuple):
    budget: str
    tenant: str
    scope: str
    period: str


@dataclass(slots=True)
class _Change:
    reserved: int = 0
    spent: int = 0
    # The contract's limit and the period's end, if room has been taken.
    terms: tuple[int | None, datetime | None] | None = None


@dataclass(slots=True)
class _Premise:
    """The limit that an operator has set, and how much may be in use before the turn's own changes."""

    limit: int | None
    least: int = 0
    most: int = 2**64 - 1


def period_of(charge: Charge, now: datetime) -> tuple[str, datetime | None]:
    """The name of the period that `now` falls in, and its end."""
    zone = ZoneInfo(charge["time_zone"])
    today = now.astimezone(zone).date()
    match charge["period"]:
        case "day":
            name, end = today.isoformat(), today + timedelta(days=1)
        case "week":
            name, end = f"{today:%G-W%V}", today + timedelta(days=7 - today.weekday())
        case "month":
            name, end = f"{today:%Y-%m}", date(today.year + today.month // 12, today.month % 12 + 1, 1)
        case "year":
            name, end = str(today.year), date(today.year + 1, 1, 1)
        case "lifetime":
            return "lifetime", None
    return name, datetime.combine(end, time(), zone).astimezone(UTC)


def place_of(charge: Charge, tenant: str | None, reserved_at: datetime) -> Place:
    return Place(charge["budget"], tenant or "", charge["scope"], period_of(charge, reserved_at)[0])


def set_limits(connection: Connection, places: Iterable[Place]) -> dict[Place, int | None]:
    """For each place, the most specific limit that an operator has set."""
    candidates = {
        place: [(place.budget, tenant, scope) for tenant in (place.tenant, "") for scope in (place.scope, "")]
        for place in places
    }
    columns = limits.c["budget", "tenant", "scope"]
    wanted = {candidate for each in candidates.values() for candidate in each}
    newest: dict[tuple[str, ...], int] = {}
    for chunk in batched(wanted, _KEYS_A_QUERY):
        query = select(*columns, limits.c.units).where(tuple_(*columns).in_(chunk)).order_by(limits.c.number)
        newest |= {tuple(row[:3]): row.units for row in connection.execute(query)}
    return {
        place: next((newest[it] for it in each if it in newest), None) for place, each in candidates.items()
    }


def lower(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)


class Accounts:
    def __init__(self, lock: Lock) -> None:
        self._lock, self._connection = lock, lock.connection
        # Reserved and spent, as it was read. None for an account that is not there yet.
        self._used: dict[Place, int | None] = {}
        self._changes: defaultdict[Place, _Change] = defaultdict(_Change)
        self._premises: dict[Place, _Premise] = {}
        self._needs_guard = False

    def load(self, places: Iterable[Place]) -> None:
        """Those in which room may be asked for."""
        if unread := {place for place in places if place not in self._premises}:
            self._needs_guard |= self._lock.head is None
            self._premises |= {
                place: _Premise(it) for place, it in set_limits(self._connection, unread).items()
            }
            self._read(unread)

    def shortfall(self, place: Place, charge: Charge, credit: int) -> str | None:
        """Why there is no room, if there is none. `credit` is about to be released."""
        self.load([place])
        premise, change, used = self._premises[place], self._changes[place], self._used[place] or 0
        limit = lower(premise.limit, charge["limit"])
        name = f"the budget {place.budget}" + (f" of {place.scope}" if place.scope else "")
        if limit is None:
            return f"{name} has no limit yet, and so no room; set one with `fivegate budget set`"
        left = limit - used - change.spent - change.reserved + credit
        if charge["amount"] <= left:
            premise.most = min(premise.most, used + left - charge["amount"])
            return None
        premise.least = premise.most = used
        period = "" if place.period == "lifetime" else f" for {place.period}"
        return f"this needs {charge['amount']}, and {name} has {max(left, 0)} of {limit} left{period}"

    def reserve(self, place: Place, charge: Charge, now: datetime) -> None:
        self._changes[place].reserved += charge["amount"]
        self._changes[place].terms = charge["limit"], period_of(charge, now)[1]

    def settle(self, place: Place, charge: Charge, units: int) -> None:
        """An overrun is spent in full, even past the limit."""
        self._changes[place].reserved -= charge["amount"]
        self._changes[place].spent += units

    def changes(self) -> list[Step]:
        """For the turn's end, under the lock."""
        self._read(self._changes)
        new, taken, settled = [], [], []
        for place, change in self._changes.items():
            row = place._asdict() | {"reserved": change.reserved, "spent": change.spent}
            terms = dict(zip(("contract_limit", "ends_at"), change.terms or (None, None), strict=True))
            has_moved = change.reserved or change.spent
            if self._used[place] is None:
                new += [row | terms] if has_moved or any(it is not None for it in terms.values()) else []
            elif change.terms:
                taken.append(row | terms)
            elif has_moved:
                settled.append(row)
        steps = self._guarding() + inserting(self._connection, accounts, new)
        for rows in (taken, settled):
            steps += updating(self._connection, accounts, rows, adding=("reserved", "spent"))
        return steps

    def _read(self, places: Iterable[Place]) -> None:
        for chunk in batched([place for place in places if place not in self._used], _KEYS_A_QUERY):
            rows = self._connection.execute(_USE, {"places": chunk})
            self._used |= dict.fromkeys(chunk) | {Place(*row[:4]): row.reserved + row.spent for row in rows}

    def _guarding(self) -> list[Step]:
        if not self._needs_guard:
            return []
        rows = [place._asdict() | asdict(premise) for place, premise in self._premises.items()]
        return [Step(_GUARD, {"premises": orjson.dumps(rows).decode()})]


def _guard() -> Select[int]:
    """It fails unless each premise holds. The order of the limits is that of `set_limits`."""
    columns = [column(name, Text) for name in Place._fields] + [
        column(it.name, Numeric) for it in fields(_Premise)
    ]
    given, its = premises(*columns), limits.c
    used = select(cast(accounts.c.reserved, Numeric) + accounts.c.spent).where(
        *(key == given[key.name] for key in accounts.primary_key)
    )
    anyone = literal_column("''", Text)
    limit = (
        select(its.units)
        .where(its.budget == given.budget, *(its[it].in_([given[it], anyone]) for it in ("tenant", "scope")))
        .order_by(its.tenant == anyone, its.scope == anyone, its.number.desc())
        .limit(1)
    )
    has_room = func.coalesce(used.scalar_subquery(), 0).between(given.least, given.most)
    return select(
        insisting(func.bool_and(has_room & limit.scalar_subquery().is_not_distinct_from(given.limit)))
    )


_USE = select(accounts).where(tuple_(*accounts.primary_key).in_(bindparam("places", expanding=True)))
_GUARD = _guard()


def cost(charge: Charge, usage: Mapping[str, int] | None) -> JsonObject:
    actual = actual_units(charge["actual"], usage, charge["price"])
    return (
        {"units": charge["amount"], "basis": "estimate"}
        if actual is None
        else {"units": actual, "basis": "actual"}
    )
