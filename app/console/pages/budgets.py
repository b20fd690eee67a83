"""Budgets, and their limits."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import done, page
from fivegate.gates.catalog import Contract
from fivegate.reconcile.operations import budgets
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import MAX_SAFE_INTEGER

pages = APIRouter()

_MOST = 200


@pages.get("/budgets")
def balances(request: Request, backend: TheBackend, visitor: TheVisitor) -> Response:
    return page(
        request,
        "effects/budgets",
        balances=budgets.balances(backend.ledger, visitor.tenants(), None, _MOST),
        limits=budgets.limits_in_force(backend.ledger, visitor.tenants()),
        budgets=_budget_names(backend),
    )


@pages.post("/budgets")
def set_limit(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    budget: Annotated[str, Form()],
    units: Annotated[int, Form(ge=0, le=MAX_SAFE_INTEGER)],
    tenant: Annotated[str, Form(max_length=MAX_IDENTIFIER)] = "",
    scope: Annotated[str, Form(max_length=MAX_IDENTIFIER)] = "",
) -> Response:
    if not visitor.may("operator", tenant or None):
        raise HTTPException(403, f"This needs the operator role for {tenant or 'all tenants'}.")
    if budget not in _budget_names(backend):
        raise NotAllowed(f"no contract has a budget '{budget}'")
    budgets.set_limit(backend.ledger, budget, units, tenant=tenant, scope=scope, by=visitor.name)
    return done(request, f"The limit of {budget} is {units:,}, for {tenant or 'each tenant'}.", "/budgets")


def _budget_names(backend: TheBackend) -> list[str]:
    contracts = [each for each in backend.catalog().contracts.values() if isinstance(each, Contract)]
    return sorted({name for contract in contracts for name in contract.terms.effect.budgets})
