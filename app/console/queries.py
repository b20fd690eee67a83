"""The parts of an address that several lists share: which records, and which page of them."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.reconcile.journal.journal import FILTERS
from fivegate.reconcile.journal.listing import Position, Slice
from fivegate.schemas.values import JsonObject, format_time, parse_moment

Skip = Annotated[int, Query(ge=0, le=10**9)]


def query_of(within: Slice) -> JsonObject:
    """What `TheSlice` would read back."""
    times = {"since": within.since, "until": within.until}
    query: JsonObject = {**within.labels, "without": [name for name, it in within.labels.items() if not it]}
    query |= {name: format_time(time) for name, time in times.items() if time}
    return {name: value for name, value in query.items() if value}


def _slice(request: Request, backend: TheBackend, visitor: TheVisitor) -> Slice:
    query = request.query_params
    labels = {
        name: query.get(name, "") for name in FILTERS if query.get(name) or name in query.getlist("without")
    }

    def moment(name: str) -> datetime | None:
        try:
            return parse_moment(query[name], backend.ledger.clock()) if query.get(name) else None
        except ValueError as error:
            raise HTTPException(400, f"{name} {error}") from None

    return Slice(visitor.tenants(), labels, moment("since"), moment("until"))


def _after(after: str = "") -> Position | None:
    try:
        return Position.parse(after) if after else None
    except ValueError:
        raise HTTPException(400, "after: is no place in this list") from None


TheSlice = Annotated[Slice, Depends(_slice)]
After = Annotated[Position | None, Depends(_after)]
