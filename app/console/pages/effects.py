"""Effects that are open or in doubt."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import done, page
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.operations import operating, settling
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.values import parse_moment
from fivegate.streams.encodings import wire

pages = APIRouter()

_MOST, _MOST_SETTLED = 200, 10_000

Finding = Literal["done", "not-done"]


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


@pages.get("/effects/many")
def choose(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    system: str = "",
    cause: str = "",
    since: str = "",
    until: str = "",
    finding: Finding = "not-done",
) -> Response:
    tenants, now = _operated(visitor), backend.ledger.clock()
    form = {"system": system, "cause": cause, "since": since, "until": until, "finding": finding}
    every = settling.preview(
        backend.ledger, settling.Selection(tenants=tenants), done=False, most=_MOST_SETTLED
    )
    values: dict[str, Any] = {"form": form, "candidates": None, "most": _MOST_SETTLED, "shown": _MOST}
    values |= {"systems": sorted({it.system for it in every}), "causes": sorted({it.cause for it in every})}
    try:
        start, end = (parse_moment(each.strip(), now) if each.strip() else None for each in (since, until))
    except ValueError as error:
        return page(request, "effects/effects_many", 400, refusal=f"a time {error}", **values)
    if request.query_params:
        selection = settling.Selection(system, cause, start, end, tenants)
        values["candidates"] = settling.preview(
            backend.ledger, selection, done=finding == "done", most=_MOST_SETTLED
        )
    return page(request, "effects/effects_many", **values)


@pages.post("/effects/many")
def settle_many(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    finding: Annotated[Finding, Form()],
    ids: Annotated[str, Form()] = "",
    replay: Annotated[bool, Form()] = False,
    reason: Annotated[str, Form()] = "",
) -> Response:
    tenants, chosen = _operated(visitor), ids.split()
    backend.require_up_to_date()
    count = settling.settle_many(
        backend.ledger,
        chosen,
        tenants,
        done=finding == "done",
        replay=replay,
        operator=visitor.name,
        reason=reason,
    )
    rest = f" The other {len(chosen) - count:,} had moved on." if count < len(chosen) else ""
    notice = f"Settled {count:,} as {finding.replace('-', ' ')}{', and submitted again' * replay}.{rest}"
    return done(request, notice, "/effects")


@pages.get("/effects/{id}")
def show(request: Request, backend: TheBackend, visitor: TheVisitor, effect: TheEffect) -> Response:
    return _draw(request, backend, visitor, effect)


@pages.post("/effects/{id}")
def settle(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    effect: TheEffect,
    finding: Annotated[Finding, Form()],
    receipt: Annotated[str, Form()] = "",
    shared: Annotated[bool, Form()] = False,
    replay: Annotated[bool, Form()] = False,
    reason: Annotated[str, Form()] = "",
) -> Response:
    visitor.require("operator", effect.intent.tenant)
    backend.require_up_to_date()
    try:
        if finding == "not-done" and receipt.strip():
            raise NotAllowed("an effect that did not happen has no id; clear the id, or choose “It happened”")
        effect = settling.settle(
            backend.ledger,
            effect.id,
            receipt_id=receipt.strip() if finding == "done" else None,
            operator=visitor.name,
            reason=reason,
            replay=replay,
            is_shared=shared,
        )
    except NotAllowed as refusal:
        typed = {"finding": finding, "receipt": receipt, "reason": reason}
        return _draw(request, backend, visitor, effect, 409, refusal=str(refusal), **typed)
    return done(
        request, f"{effect.intent.intent} is {effect.state}{', and submitted again' * replay}.", "/effects"
    )


def _operated(visitor: TheVisitor) -> Collection[str] | None:
    if not visitor.has("operator"):
        raise HTTPException(403, "Settling needs the operator role.")
    return visitor.tenants("operator")


def _draw(
    request: Request, backend: TheBackend, visitor: TheVisitor, effect: Effect, status: int = 200, **form: Any
) -> Response:
    account, record = (
        operating.account_of(backend.ledger, effect),
        wire.decode(effect.intent.record),
    )
    visible = backend.viewpoint(visitor.name).of(record.arrival, record.payload)
    account["command"] = visible.redacted(account["command"])
    return page(request, "effects/effect", status, effect=account, **(_blank(effect) | form))


def _blank(effect: Effect) -> dict[str, Any]:
    return {"finding": None, "receipt": effect.receipt_id, "reason": ""}
