"""Finding a record, and its timeline."""

from typing import Annotated

import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import download, page
from fivegate.reconcile.journal import defects
from fivegate.reconcile.journal.trace import recent, trace
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.values import JsonObject

pages = APIRouter(prefix="/trace")

Name = Annotated[str, Query(max_length=512)]

_RECENT = 50


@pages.get("")
def show(
    request: Request, backend: TheBackend, visitor: TheVisitor, id: Name = "", outcome: Name = ""
) -> Response:
    found = _trace(backend, visitor, id) if id else None
    if found:
        return page(request, "records/trace", trace=found, expectations=defects.EXPECTATIONS)
    latest = recent(backend.journal, visitor.tenants(), outcome or None, _RECENT)
    return page(
        request,
        "records/search",
        404 if id else 200,
        id=id,
        outcome=outcome,
        outcomes=OUTCOMES,
        latest=latest,
    )


@pages.get("/export")
def export(backend: TheBackend, visitor: TheVisitor, id: Name) -> Response:
    if not (found := _trace(backend, visitor, id)):
        raise HTTPException(404)
    return download("trace.json", orjson.dumps(found, option=orjson.OPT_UTC_Z | orjson.OPT_INDENT_2))


def _trace(backend: TheBackend, visitor: TheVisitor, name: str) -> JsonObject | None:
    found = trace(backend.journal, backend.ledger, name, visitor.tenants(), backend.viewpoint(visitor.name))
    if not found["records"] and name != name.strip():
        return _trace(backend, visitor, name.strip())
    return found if found["records"] else None
