"""The review queue, and deciding one request."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from fivegate.console import sessions
from fivegate.console.access import TheVisitor
from fivegate.console.backend import TheBackend
from fivegate.console.rendering import done, link, page
from fivegate.reconcile.review import details, edits, missing_values, queue, reviews
from fivegate.reconcile.review.request import KINDS, Kind
from fivegate.reconcile.review.request import Request as Question
from fivegate.reconcile.review.reviews import AlreadyDone, NotAllowed
from fivegate.schemas.values import JsonObject

pages = APIRouter(prefix="/review")

Action = Literal["approve", "deny", "try", "supply", "withdraw", "close"]
Text = Annotated[str, Query(max_length=queue.MAX_SEARCH)]

_PAGE = 50
_VALUE_FIELD = "value:"


@dataclass(frozen=True)
class Wanted:
    """A search, as it stands in the address. It goes along from one request to the next."""

    kind: Kind | None = None
    q: Text = ""
    contract: Text = ""
    tenant: Text = ""
    reason: Text = ""
    order: queue.Order = "oldest"

    @property
    def query(self) -> JsonObject:
        return vars(self) | {"order": "" if self.order == "oldest" else self.order}

    def search(self, visitor: TheVisitor, *kinds: Kind) -> queue.Search:
        tenants = visitor.among(self.tenant.strip())
        return queue.Search(kinds, tenants, self.q, self.contract.strip(), self.reason.strip(), self.order)


def _asked(id: str, backend: TheBackend, visitor: TheVisitor) -> Question:
    try:
        asked = reviews.find(backend.ledger, id, backend.journal.database)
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


Asked = Annotated[Question, Depends(_asked)]
TheWanted = Annotated[Wanted, Depends()]


@pages.get("")
def waiting(
    request: Request, backend: TheBackend, visitor: TheVisitor, wanted: TheWanted, after: str = ""
) -> Response:
    kind, last = wanted.kind or "review", _asked(after, backend, visitor) if after else None
    found = queue.page(backend.ledger, backend.journal.database, wanted.search(visitor, kind), _PAGE, last)
    uncounted = [each for each in KINDS if each != kind or after]
    matches = found.matches | queue.survey(backend.ledger, wanted.search(visitor, *uncounted), _PAGE)
    rows = matches[kind].rows
    return page(
        request,
        "review/queue",
        wanted=replace(wanted, kind=kind),
        found=found,
        matches=matches,
        superseded=edits.superseded(backend.ledger, found.requests),
        suggestions={
            "contract": {row.contract for row in rows},
            "tenant": {row.tenant for row in rows if row.tenant},
            "reason": {code for row in rows for code in row.reasons.split()},
        },
        after=after,
    )


@pages.get("/{id}")
def show(
    request: Request, backend: TheBackend, visitor: TheVisitor, asked: Asked, wanted: TheWanted
) -> Response:
    ledger, catalog = backend.ledger, backend.catalog()
    described = details.describe(ledger, backend.journal.database, asked, backend.viewpoint(visitor.name))
    draft = sessions.draft_of(ledger, request.session, asked.id)
    texts, refusal, preview = draft.get("texts", {}), draft.get("refusal"), None
    if refusal:
        sessions.keep_draft(ledger, request.session, asked.id, draft | {"refusal": None})
    if draft.get("checked") and asked.open and visitor.may("reviewer", asked.tenant):
        try:
            preview = missing_values.try_values(ledger, catalog, backend.fetch, asked, texts, visitor.name)
        except NotAllowed as error:
            refusal = str(error)
    return page(
        request,
        "review/request",
        409 if refusal else 200,
        described=described,
        is_own=asked.is_from(visitor.name),
        boxes=missing_values.boxes(reviews.terms_of(catalog, asked)[0], asked, texts),
        query=replace(wanted, kind=wanted.kind or asked.kind).query,
        texts=texts,
        reason=draft.get("reason", ""),
        preview=preview,
        refusal=refusal,
    )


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
    wanted: TheWanted,
    texts: Annotated[dict[str, str], Depends(_texts)],
    action: Annotated[Action, Form()],
    why: Annotated[str, Form(alias="reason")] = "",
    shown: Annotated[str, Form()] = "",
) -> Response:
    if action != "withdraw":
        visitor.require("operator" if action == "close" else "reviewer", asked.tenant)
    here = link(f"/review/{asked.id}", **wanted.query)
    draft = {"texts": texts, "reason": why, "checked": action in ("try", "supply")}
    try:
        reviews.require_content(asked)
        if action != "try":
            notice = _carry_out(backend, asked, action, visitor.name, why, texts, shown)
            sessions.keep_draft(backend.ledger, request.session, asked.id, None)
            return done(request, notice, _next(backend, visitor, asked, wanted), about=here)
    except reviews.Erased:
        return RedirectResponse(here, 303)
    except AlreadyDone:
        # Its page says so, with the receipt.
        pass
    except NotAllowed as refusal:
        draft["refusal"] = str(refusal)
    sessions.keep_draft(backend.ledger, request.session, asked.id, draft)
    return RedirectResponse(here, 303)


def _carry_out(
    backend: TheBackend,
    asked: Question,
    action: Action,
    by: str,
    reason: str,
    texts: dict[str, str],
    shown: str,
) -> str:
    """Returns what to tell them."""
    backend.require_up_to_date()
    about, name = (backend.ledger, backend.catalog(), backend.fetch, asked), asked.intent or asked.id
    match action:
        case "withdraw":
            reviews.withdraw(backend.ledger, asked, requester=by, reason=reason)
            return f"Withdrew {name}."
        case "close":
            reviews.close(backend.ledger, asked, operator=by, reason=reason)
            return f"Closed {name}."
        case "supply":
            preview = missing_values.supply(*about, texts, reviewer=by, reason=reason, shown=shown)
            next_step = " Somebody else must now approve it." if preview.doubts else ""
            return f"Supplied the values of {name}.{next_step}"
    reviews.decide(*about, approved=action == "approve", reviewer=by, reason=reason, shown=shown)
    verdict = "Approved" if action == "approve" else "Dismissed" if asked.kind == "abstained" else "Denied"
    return f"{verdict} {name}."


def _next(backend: TheBackend, visitor: TheVisitor, decided: Question, wanted: Wanted) -> str:
    """The next request of the same search. After its last, the list, which has any that were passed over."""
    kind = wanted.kind or decided.kind
    found = queue.page(backend.ledger, backend.journal.database, wanted.search(visitor, kind), 1, decided)
    path = f"/review/{found.requests[0].id}" if found.requests else "/review"
    return link(path, **replace(wanted, kind=kind).query)
