"""The review queue, and deciding one request."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import done, link, page
from fivegate.reconcile.review import details, missing_values, reviews
from fivegate.reconcile.review.reviews import Kind, NotAllowed

pages = APIRouter(prefix="/review")

_PAGE = 50
_MOST_COUNTED = 1000
_VALUE_FIELD = "value:"


def _asked(id: str, backend: TheBackend, visitor: TheVisitor) -> reviews.Request:
    try:
        asked = reviews.find(backend.ledger, id)
    except NotAllowed:
        raise HTTPException(404) from None
    visitor.require("viewer", asked.tenant)
    return asked


async def _texts(request: Request) -> dict[str, str]:
    """What was typed for each missing value, by its path."""
    fields = (await request.form()).items()
    return {
        name.removeprefix(_VALUE_FIELD): str(text) for name, text in fields if name.startswith(_VALUE_FIELD)
    }


Asked = Annotated[reviews.Request, Depends(_asked)]


@pages.get("")
def queue(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    kind: Kind = "review",
    skip: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    waiting = reviews.waiting(backend.ledger, visitor.tenants(), _PAGE + 1, [kind], skip)
    return page(
        request,
        "review/queue",
        kind=kind,
        waiting=waiting[:_PAGE],
        superseded=details.superseded(backend.ledger, waiting),
        counts=reviews.count_waiting(backend.ledger, visitor.tenants(), _MOST_COUNTED),
        most_counted=_MOST_COUNTED,
        earlier=max(skip - _PAGE, 0) if skip else None,
        later=skip + _PAGE if len(waiting) > _PAGE else None,
    )


@pages.get("/{id}")
def show(request: Request, backend: TheBackend, visitor: TheVisitor, asked: Asked) -> Response:
    return _draw(request, backend, visitor, asked)


@pages.get("/{id}/objects/{reference}")
def picture(backend: TheBackend, asked: Asked, reference: str) -> Response:
    try:
        data, media_type = details.stored_image(backend.ledger, backend.root, asked, reference)
    except NotAllowed as refusal:
        raise HTTPException(404, str(refusal)) from None
    return Response(data, media_type=media_type)


@pages.post("/{id}")
def decide(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    asked: Asked,
    texts: Annotated[dict[str, str], Depends(_texts)],
    action: Annotated[Literal["approve", "deny", "try", "supply"], Form()],
    reason: Annotated[str, Form()] = "",
    shown: Annotated[str, Form()] = "",
) -> Response:
    visitor.require("reviewer", asked.tenant)
    about = (backend.ledger, backend.catalog(), backend.fetch, asked)
    name = asked.intent or asked.id
    try:
        if action == "try":
            preview = missing_values.try_values(*about, texts, visitor.name)
            return _draw(request, backend, visitor, asked, texts=texts, reason=reason, preview=preview)
        backend.require_up_to_date()
        if action == "supply":
            preview = missing_values.supply(*about, texts, reviewer=visitor.name, reason=reason, shown=shown)
            next_step = " Somebody else must now approve it." if preview.doubts else ""
            notice = f"Supplied the values of {name}.{next_step}"
        else:
            if action == "approve" and details.superseded(backend.ledger, [asked]):
                raise NotAllowed("an edit has superseded this intent, so nothing was approved")
            reviews.decide(
                *about, approved=action == "approve", reviewer=visitor.name, reason=reason, shown=shown
            )
            notice = f"{'Approved' if action == 'approve' else 'Denied'} {name}."
    except NotAllowed as refusal:
        asked = reviews.find(backend.ledger, asked.id)
        return _draw(request, backend, visitor, asked, 409, texts=texts, reason=reason, refusal=str(refusal))
    return done(request, notice, link("/review", kind=asked.kind))


def _draw(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    asked: reviews.Request,
    status: int = 200,
    **form: Any,
) -> Response:
    described = details.describe(backend.ledger, asked, backend.viewpoint(visitor.name))
    return page(
        request,
        "review/request",
        status,
        described=described,
        **{"texts": {}, "reason": "", "preview": None, **form},
    )
