"""Budgets within one turn at the ledger: room is taken with an intent, and settled once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import Connection, select, tuple_

from fivegate.gates.semantics.plan import actual_units
from fivegate.reconcile.ledger.lock import Lock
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
class Account:
    reserved: int = 0
    spent: int = 0
    contract_limit: int | None = None
    ends_at: datetime | None = None
    stored: bool = False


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
        # Settlements wait for their accounts to be read, which takes the lock.
        self._unread: list[tuple[Place, Charge, int]] = []
        self._accounts: dict[Place, Account] = {}
        self._limits: dict[Place, int | None] = {}

    def load(self, places: Iterable[Place]) -> None:
        unread = list({place for place in places if place not in self._accounts})
        if not unread:
            return
        self._lock.take()
        self._accounts |= {place: Account() for place in unread}
        self._limits |= set_limits(self._connection, unread)
        for chunk in batched(unread, _KEYS_A_QUERY):
            for row in self._connection.execute(
                select(accounts).where(tuple_(*accounts.primary_key).in_(chunk))
            ):
                account = Account(row.reserved, row.spent, row.contract_limit, row.ends_at, stored=True)
                self._accounts[Place(*row[:4])] = account
        waiting, self._unread = self._unread, []
        for settlement in waiting:
            self.settle(*settlement)

    def shortfall(self, place: Place, charge: Charge, credit: int) -> str | None:
        """Why there is no room, if there is none. `credit` is about to be released."""
        self.load([place])
        limit, account = lower(self._limits[place], charge["limit"]), self._accounts[place]
        name = f"the budget {place.budget}" + (f" of {place.scope}" if place.scope else "")
        if limit is None:
            return f"{name} has no limit yet, and so no room; set one with `fivegate budget set`"
        left = limit - account.spent - account.reserved + credit
        if charge["amount"] <= left:
            return None
        period = "" if place.period == "lifetime" else f" for {place.period}"
        return f"this needs {charge['amount']}, and {name} has {max(left, 0)} of {limit} left{period}"

    def reserve(self, place: Place, charge: Charge, now: datetime) -> None:
        self.load([place])
        account = self._accounts[place]
        account.reserved += charge["amount"]
        account.contract_limit, account.ends_at = charge["limit"], period_of(charge, now)[1]

    def settle(self, place: Place, charge: Charge, units: int) -> None:
        """An overrun is spent in full, even past the limit."""
        if place not in self._accounts:
            self._unread.append((place, charge, units))
            return
        self._accounts[place].reserved -= charge["amount"]
        self._accounts[place].spent += units

    def changes(self) -> list[Step]:
        """For the turn's end."""
        self.load(place for place, _, _ in self._unread)
        new, changed = [], []
        for place, account in self._accounts.items():
            row = {
                name: getattr(account, name) for name in ("reserved", "spent", "contract_limit", "ends_at")
            }
            if account.stored:
                changed.append(row | place._asdict())
            elif account.reserved or account.spent or account.ends_at or account.contract_limit is not None:
                new.append(row | place._asdict())
        return inserting(self._connection, accounts, new) + updating(self._connection, accounts, changed)


def cost(charge: Charge, usage: Mapping[str, int] | None) -> JsonObject:
    actual = actual_units(charge["actual"], usage, charge["price"])
    return (
        {"units": charge["amount"], "basis": "estimate"}
        if actual is None
        else {"units": actual, "basis": "actual"}
    )
