"""Effects that are open or in doubt."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import done, page
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.operations import operating
from fivegate.reconcile.review.reviews import NotAllowed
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


def _draw(
    request: Request, backend: TheBackend, visitor: TheVisitor, effect: Effect, status: int = 200, **form: Any
) -> Response:
    account, record = (
        operating.account_of(backend.ledger, effect),
        wire.decode(effect.intent.record),
    )
    visible = backend.viewpoint(visitor.name).of(record.arrival, record.payload)
    account["command"] = visible.redacted(account["command"])
    return page(request, "effects/effect", status, effect=account, **{"reason": "", **form})
