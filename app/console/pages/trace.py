"""Finding a record, and its timeline."""

from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.queries import After, TheSlice, query_of
from fivegate.console.rendering import download, page
from fivegate.reconcile.journal import defects
from fivegate.reconcile.journal.listing import Cause, listed
from fivegate.reconcile.journal.trace import trace
from fivegate.schemas.records.outcome import OUTCOMES, OutcomeName
from fivegate.schemas.records.record import GateName
from fivegate.schemas.values import JsonObject

pages = APIRouter(prefix="/trace")

Name = Annotated[str, Query(max_length=512)]

_PAGE = 50


@pages.get("")
def show(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    within: TheSlice,
    after: After,
    id: Name = "",
    outcome: Annotated[list[OutcomeName | Literal[""]] | None, Query()] = None,
    gate: Annotated[list[GateName] | None, Query()] = None,
    reason: Name = "",
    field: Name = "",
) -> Response:
    if found := _trace(backend, visitor, id) if id else None:
        if len({each["story"] for each in found["standings"]}) > 1:
            return page(request, "records/namesakes", trace=found)
        return page(request, "records/trace", trace=found, expectations=defects.EXPECTATIONS)
    cause = Cause([*filter(None, outcome or ())], gate or (), reason, field)
    rows, rest = ([], None) if id else listed(backend.journal, within, cause, _PAGE, after)
    asked = {"outcome": cause.outcomes, "gate": gate, "reason": reason, "field": field} | query_of(within)
    return page(
        request,
        "records/search",
        404 if id else 200,
        id=id,
        asked={name: value for name, value in asked.items() if value},
        outcomes=OUTCOMES,
        rows=rows,
        after=after,
        rest=rest,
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
