"""Budgets, and their limits."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.queries import Skip
from fivegate.console.rendering import done, page
from fivegate.gates.catalog import Contract
from fivegate.reconcile.operations import budgets
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import MAX_SAFE_INTEGER

pages = APIRouter()

_PAGE = 50

Label = Annotated[str, Form(max_length=MAX_IDENTIFIER)]


@pages.get("/budgets")
def balances(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    budget: str = "",
    tenant: str = "",
    scope: str = "",
    skip: Skip = 0,
    skip_limits: Skip = 0,
) -> Response:
    asked = {"budget": budget, "tenant": tenant.strip(), "scope": scope.strip()}
    selection = budgets.Selection(visitor.among(asked["tenant"]), budget or None, asked["scope"] or None)
    return page(
        request,
        "effects/budgets",
        balances=budgets.balances(backend.ledger, selection, _PAGE + 1, skip),
        limits=budgets.set_by_operators(backend.ledger, selection, _PAGE + 1, skip_limits),
        budgets=_budget_names(backend),
        asked=asked,
        skip=skip,
        skip_limits=skip_limits,
        most=_PAGE,
    )


@pages.post("/budgets")
def set_limit(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    budget: Label,
    units: Annotated[int, Form(ge=0, le=MAX_SAFE_INTEGER)],
    tenant: Label = "",
    scope: Label = "",
) -> Response:
    _require_operator(visitor, tenant)
    if budget not in _budget_names(backend):
        raise NotAllowed(f"no contract has a budget '{budget}'")
    budgets.set_limit(backend.ledger, budget, units, tenant=tenant, scope=scope, by=visitor.name)
    return _tell_limit(request, backend, budget, tenant, scope)


@pages.post("/budgets/remove")
def remove_limit(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    budget: Label,
    tenant: Label = "",
    scope: Label = "",
) -> Response:
    _require_operator(visitor, tenant)
    budgets.remove_limit(backend.ledger, budget, tenant=tenant, scope=scope, by=visitor.name)
    return _tell_limit(request, backend, budget, tenant, scope)


def _require_operator(visitor: TheVisitor, tenant: str) -> None:
    if not visitor.may("operator", tenant or None):
        raise HTTPException(403, f"This needs the operator role for {tenant or 'all tenants'}.")


def _tell_limit(request: Request, backend: TheBackend, budget: str, tenant: str, scope: str) -> Response:
    told = budgets.limit_in_force(backend.ledger, _contracts(backend), budget, tenant=tenant, scope=scope)
    return done(request, told, f"/budgets?{request.url.query}".rstrip("?"))


def _contracts(backend: TheBackend) -> list[Contract]:
    return [each for each in backend.catalog().contracts.values() if isinstance(each, Contract)]


def _budget_names(backend: TheBackend) -> list[str]:
    return sorted({name for contract in _contracts(backend) for name in contract.terms.effect.budgets})
