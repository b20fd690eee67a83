"""Escaped defects: reporting one, and taking it as a test case."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.queries import Skip, TheSlice, query_of
from fivegate.console.rendering import done, download, page
from fivegate.reconcile.journal import defects
from fivegate.reconcile.review.reviews import NotAllowed

pages = APIRouter(prefix="/defects")

_PAGE = 50


@pages.get("")
def show(request: Request, backend: TheBackend, within: TheSlice, skip: Skip = 0) -> Response:
    found = defects.listed(backend.ledger, within, _PAGE + 1, skip)
    return page(
        request,
        "records/defects",
        defects=found[:_PAGE],
        asked=query_of(within),
        skip=skip,
        rest=skip + _PAGE if len(found) > _PAGE else None,
    )


@pages.post("")
def report(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    record: Annotated[str, Form()],
    expected: Annotated[str, Form()],
    description: Annotated[str, Form()],
) -> Response:
    defects.report(
        backend.journal,
        backend.ledger,
        backend.cluster,
        record,
        visitor.tenants(),
        expected=expected,
        reporter=visitor.name,
        description=description,
    )
    return done(request, "The defect has been counted.", "/defects")


@pages.get("/{record}/case")
def case(backend: TheBackend, visitor: TheVisitor, record: str) -> Response:
    try:
        escaped = defects.as_case(backend.ledger, record, visitor.tenants())
    except NotAllowed as refusal:
        raise HTTPException(404, str(refusal)) from None
    if not backend.viewpoint(visitor.name).of(escaped.arrival, escaped.payload).whole:
        raise HTTPException(403, "The case holds a source that you may not read.")
    return download("case.jsonl", orjson.dumps(escaped.case) + b"\n")
