"""Effects that are open or in doubt, and budgets."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import done, page
from fivegate.gates.catalog import Contract
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.operations import budgets, operating
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import MAX_SAFE_INTEGER
from fivegate.streams.encodings import wire

pages = APIRouter()

_MOST = 200


def _effect(id: str, backend: TheBackend, visitor: TheVisitor) -> Effect:
    effect = next((each for each in operating.matching(backend.ledger, id) if each.id == id), None)
    if effect is None:
        raise HTTPException(404)
    visitor.require("viewer", effect.intent.tenant)
    return effect


TheEffect = Annotated[Effect, Depends(_effect)]


@pages.get("/effects")
def listing(request: Request, backend: TheBackend, visitor: TheVisitor) -> Response:
    doubtful = operating.listed(backend.ledger, every_open=False, tenants=visitor.tenants(), most=_MOST)
    underway = operating.underway(backend.ledger, tenants=visitor.tenants(), most=_MOST)
    return page(request, "effects/effects", doubtful=doubtful, underway=underway)


@pages.get("/effects/{id}")
def show(request: Request, backend: TheBackend, visitor: TheVisitor, effect: TheEffect) -> Response:
    return _draw(request, backend, visitor, effect)


@pages.post("/effects/{id}")
def settle(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    effect: TheEffect,
    finding: Annotated[Literal["done", "not-done"], Form()],
    receipt: Annotated[str, Form()] = "",
    reason: Annotated[str, Form()] = "",
) -> Response:
    visitor.require("operator", effect.intent.tenant)
    backend.require_up_to_date()
    receipt_id = receipt.strip() if finding == "done" else None
    try:
        effect = operating.settle(
            backend.ledger, effect.id, receipt_id=receipt_id, operator=visitor.name, reason=reason
        )
    except NotAllowed as refusal:
        return _draw(request, backend, visitor, effect, 409, refusal=str(refusal), reason=reason)
    return done(request, f"{effect.intent.intent} is {effect.state}.", "/effects")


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


def _draw(
    request: Request, backend: TheBackend, visitor: TheVisitor, effect: Effect, status: int = 200, **form: Any
) -> Response:
    account, record = (
        operating.account_of(backend.ledger, effect),
        wire.decode(effect.intent.record),
    )
    sight = backend.viewpoint(visitor.name).of(record.arrival, record.payload)
    account["command"] = sight.redacted(account["command"])
    return page(request, "effects/effect", status, effect=account, **{"reason": "", **form})
