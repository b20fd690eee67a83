"""Budgets as an operator sees them: the limits that are set, and what is left of each."""

from collections.abc import Collection

from sqlalchemy import func, select

from fivegate.reconcile.ledger.accounts import Place, lower, set_limits
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.values import JsonObject
from fivegate.store.database.connection import as_object
from fivegate.store.database.schema import accounts, limits


def set_limit(
    ledger: Ledger, budget: str, units: int, *, tenant: str | None, scope: str | None, by: str
) -> None:
    """With no tenant or no scope, it is the limit of each that has none of its own."""
    with ledger.turn() as turn:
        turn.append(
            limits,
            budget=budget,
            tenant=tenant or "",
            scope=scope or "",
            units=units,
            set_by=by,
            set_at=turn.now,
        )


def limits_in_force(ledger: Ledger, tenants: Collection[str] | None) -> list[JsonObject]:
    place = limits.c["budget", "tenant", "scope"]
    newest = select(func.max(limits.c.number)).group_by(*place)
    query = (
        select(*place, *limits.c["units", "set_by", "set_at"])
        .where(limits.c.number.in_(newest))
        .order_by(*place)
    )
    if tenants is not None:
        query = query.where(limits.c.tenant.in_([*tenants, ""]))
    with ledger.reading() as (connection, _):
        return [as_object(row) for row in connection.execute(query)]


def balances(
    ledger: Ledger, tenants: Collection[str] | None, budget: str | None, most: int
) -> list[JsonObject]:
    """Periods that are running, or that still hold reservations. The most used come first."""
    column = accounts.c
    query = select(accounts).where(
        column.ends_at.is_(None) | (column.ends_at > ledger.clock()) | (column.reserved > 0)
    )
    if tenants is not None:
        query = query.where(column.tenant.in_(tenants))
    if budget is not None:
        query = query.where(column.budget == budget)
    with ledger.reading() as (connection, _):
        rows = connection.execute(query.order_by((column.reserved + column.spent).desc()).limit(most)).all()
        set_by_operators = set_limits(connection, [Place(*row[:4]) for row in rows])
    found = []
    for row in rows:
        place = Place(*row[:4])
        limit = lower(set_by_operators[place], row.contract_limit)
        left = None if limit is None else limit - row.spent - row.reserved
        found.append(
            place._asdict() | {"limit": limit, "spent": row.spent, "reserved": row.reserved, "left": left}
        )
    return found
