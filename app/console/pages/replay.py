"""Choosing rejected records, seeing what would change, and sending them again."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.queries import After
from fivegate.console.rendering import done, page
from fivegate.reconcile.journal import replay
from fivegate.reconcile.journal.preview import Previewer
from fivegate.schemas.values import parse_moment

pages = APIRouter(prefix="/replay")

_MOST = 200
# How many are judged for one page, in search of those that would get through.
_PATIENCE = 2000


@pages.get("")
def choose(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    after: After,
    outcome: str = "",
    reason: str = "",
    contract: str = "",
    since: str = "",
    until: str = "",
) -> Response:
    _require_operator(visitor)
    asked = {"outcome": outcome, "reason": reason.strip(), "contract": contract.strip()}
    form = asked | {"since": since or "24h", "until": until}
    values = {"form": form, "outcomes": replay.REPLAYABLE, "after": after}
    if not request.query_params:
        return page(request, "records/replay", preview=None, **values)
    now = backend.ledger.clock()
    try:
        times = parse_moment(form["since"], now), parse_moment(until, now) if until else now
    except ValueError as error:
        return page(request, "records/replay", 400, preview=None, refusal=f"a time {error}", **values)
    selection = replay.Selection(
        *times, visitor.tenants("operator"), outcome or None, asked["reason"], asked["contract"]
    )
    previewer = Previewer(backend.journal, backend.ledger, backend.cluster, backend.catalog(), backend.fetch)
    return page(request, "records/replay", preview=previewer.of(selection, _MOST, after, _PATIENCE), **values)


@pages.post("")
def send(
    request: Request,
    backend: TheBackend,
    visitor: TheVisitor,
    record: Annotated[list[str], Form(default_factory=list)],
    why: Annotated[str, Form()] = "",
) -> Response:
    _require_operator(visitor)
    backend.require_up_to_date()
    tenants = visitor.tenants("operator")
    sent = replay.send(backend.journal, backend.ledger, record, tenants, operator=visitor.name, reason=why)
    earlier = replay.count_sent(backend.ledger, backend.journal, record, tenants) - sent
    told = f"Sent {sent} again." + (f" {earlier} had been sent already." if earlier else "")
    return done(request, told, "/replay")


def _require_operator(visitor: TheVisitor) -> None:
    if not visitor.has("operator"):
        raise HTTPException(403, "Replay needs the operator role.")
