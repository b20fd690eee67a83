"""Budgets as an operator sees them: the limits that are set, and what is left of each."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, delete, func, select

from fivegate.gates.catalog import Contract
from fivegate.gates.cel.expressions import Scope, evaluator
from fivegate.reconcile.ledger.accounts import Place, lower, set_limits
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.values import JsonObject
from fivegate.store.database.bulk import insert_all
from fivegate.store.database.connection import as_object
from fivegate.store.database.console_schema import removed_limits
from fivegate.store.database.schema import accounts, limits

_SET = ("budget", "tenant", "scope", "units", "set_by", "set_at")


@dataclass(frozen=True)
class Selection:
    """None stands for all."""

    tenants: Collection[str] | None = None
    budget: str | None = None
    scope: str | None = None

    def of(self, table: Table, *also: str) -> Iterator[ColumnElement[bool]]:
        """`also` is taken for any tenant or scope."""
        if self.tenants is not None:
            yield table.c.tenant.in_([*self.tenants, *also])
        if self.budget is not None:
            yield table.c.budget == self.budget
        if self.scope is not None:
            yield table.c.scope.in_([self.scope, *also])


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


def remove_limit(ledger: Ledger, budget: str, *, tenant: str | None, scope: str | None, by: str) -> bool:
    """Returns whether one was set for just that tenant and scope."""
    its_own = limits.c.budget == budget, limits.c.tenant == (tenant or ""), limits.c.scope == (scope or "")
    with ledger.turn() as turn:
        rows = turn.connection.execute(delete(limits).where(*its_own).returning(*limits.c[*_SET])).all()
        signed = {"removed_by": by, "removed_at": turn.now}
        insert_all(turn.connection, removed_limits, [as_object(row) | signed for row in rows])
    return bool(rows)


def limit_in_force(
    ledger: Ledger, contracts: Iterable[Contract], budget: str, *, tenant: str | None, scope: str | None
) -> str:
    """In words, since each contract that shares a budget may have a limit of its own."""
    place = Place(budget, tenant or "", scope or "", "")
    narrower = select(limits.c.number).where(
        *Selection([tenant] if tenant else None, budget, scope or None).of(limits),
        (limits.c.tenant != place.tenant) | (limits.c.scope != place.scope),
    )
    with ledger.reading() as (connection, _):
        units, has_exceptions = set_limits(connection, [place])[place], connection.scalar(narrower.limit(1))
    names: dict[str, list[str]] = {}
    for contract in contracts:
        if terms := contract.terms.effect.budgets.get(budget):
            names.setdefault(_with_own(units, terms.limit), []).append(contract.terms.name)
    told = "; ".join(f"{it} under {', '.join(its)}" for it, its in names.items())
    if len(names) <= 1:
        told = next(iter(names), _with_own(units, None))
    whose = (tenant or "each tenant") + (f" and {scope}" if scope else "")
    exceptions = " Limits that are set for one tenant or scope still come first." if has_exceptions else ""
    return f"For {whose}, the limit of {budget} is {told}.{exceptions}"


def set_by_operators(
    ledger: Ledger, selection: Selection, most: int | None = None, skip: int = 0
) -> list[JsonObject]:
    place = limits.c["budget", "tenant", "scope"]
    newest = select(func.max(limits.c.number)).group_by(*place)
    query = select(*limits.c[*_SET]).where(limits.c.number.in_(newest), *selection.of(limits, ""))
    with ledger.reading() as (connection, _):
        return [as_object(row) for row in connection.execute(query.order_by(*place).limit(most).offset(skip))]


def balances(ledger: Ledger, selection: Selection, most: int, skip: int = 0) -> list[JsonObject]:
    """Periods that are running, or that still hold reservations. The most used come first."""
    column = accounts.c
    is_running = column.ends_at.is_(None) | (column.ends_at > ledger.clock()) | (column.reserved > 0)
    query = select(accounts).where(is_running, *selection.of(accounts))
    query = query.order_by((column.reserved + column.spent).desc(), *accounts.primary_key)
    with ledger.reading() as (connection, _):
        rows = connection.execute(query.limit(most).offset(skip)).all()
        operators = set_limits(connection, [Place(*row[:4]) for row in rows])
    found = []
    for row in rows:
        place = Place(*row[:4])
        limit = lower(operators[place], row.contract_limit)
        left = None if limit is None else limit - row.spent - row.reserved
        found.append(
            place._asdict() | {"limit": limit, "spent": row.spent, "reserved": row.reserved, "left": left}
        )
    return found


def _with_own(units: int | None, expression: str | None) -> str:
    """The lower of an operator's limit and a contract's."""
    if expression is None:
        return "not set, so there is no room" if units is None else f"{units:,}"
    own = _constant(expression)
    if own is None:
        return f"the contract's own, {expression}" + ("" if units is None else f", and at most {units:,}")
    if units is not None and units <= own:
        return f"{units:,}"
    return f"{own:,} (the contract's own{'' if units is None else ', which cannot be raised here'})"


def _constant(expression: str) -> int | None:
    """None for one that is worked out for each command."""
    try:
        (value,) = evaluator([Scope({}).compile(expression)])({})
    except Mistake:
        return None
    return value if type(value) is int else None
