"""The routes for whole submissions: send one, fetch its outcome, or check it with no effect."""

import time
from codecs import BOM_UTF8

import orjson
from fastapi import APIRouter, HTTPException, Request, Response

from fivegate.api.backend import Backend, TheBackend, preferred_wait
from fivegate.api.callers import Caller, is_name
from fivegate.api.courier import Tracked
from fivegate.api.document import described
from fivegate.api.guard import TheCaller
from fivegate.api.ticket import Ticket

_JSON = "application/json"
# Even a client that will not wait is owed an outcome that exists.
_SEARCH_SECONDS = 10
_NO_SUCH = "there is no such submission"

routes = APIRouter(prefix="/v1")


@routes.post("/submissions", openapi_extra=described("Submission", "Outcome", waits=True, is_located=True))
async def submit(request: Request, caller: TheCaller, backend: TheBackend) -> Response:
    """Send a submission through the five gates. With 200 or 202, Kafka has its bytes."""
    deadline = time.monotonic() + preferred_wait(request)
    submission = await _body(request)
    fields = caller.vouch_for(submission)
    tenant, intent = fields["tenant"], fields.get("intent")
    del fields
    ticket, tracked = await backend.courier.forward(
        submission, tenant, intent if is_name(intent) else None, request.headers.get("traceparent")
    )
    await backend.wait(request, [tracked.first], deadline - time.monotonic())
    return _reply(backend, ticket, tracked)


@routes.get(
    "/submissions/{id}", openapi_extra=described(None, "Outcome", 404, 410, waits=True, is_located=True)
)
async def get_outcome(id: str, request: Request, caller: TheCaller, backend: TheBackend) -> Response:
    """Fetch a submission's latest outcome, from any replica."""
    wait = preferred_wait(request)
    deadline, ticket = time.monotonic() + wait, Ticket.read(id)
    if ticket is None or not caller.has(ticket.tenant):
        raise HTTPException(404, _NO_SUCH)
    tracked = backend.courier.track(ticket)
    if search := tracked.search:
        await backend.wait(request, [search], max(wait, _SEARCH_SECONDS))
        if search.done():
            search.result()
    await backend.wait(request, [tracked.first], deadline - time.monotonic())
    return _reply(backend, ticket, tracked, caller)


@routes.post("/check", openapi_extra=described("Submission", "Outcome"))
async def check(request: Request, caller: TheCaller, backend: TheBackend) -> Response:
    """Judge a submission by the first four gates. Nothing is written, so nothing is ever a duplicate."""
    submission = await _body(request)
    caller.vouch_for(submission)
    return Response((await backend.check(submission)).to_json(), media_type=_JSON)


async def _body(request: Request) -> bytes:
    """A byte-order mark belongs to the file that was posted, as for `fivegate send`."""
    return (await request.body()).removeprefix(BOM_UTF8)


def _reply(backend: Backend, ticket: Ticket, tracked: Tracked, stranger: Caller | None = None) -> Response:
    """A `stranger` has only shown a ticket, which anybody can write."""
    id, outcome = str(ticket), tracked.outcome
    headers = {"Location": f"/v1/submissions/{id}"}
    if outcome is None:
        return Response(orjson.dumps({"id": id, "location": headers["Location"]}), 202, headers, _JSON)
    if outcome.outcome != "indeterminate_effect":
        backend.courier.forget(ticket)
    is_its_own = outcome.submission.digest.startswith(ticket.digest.hex())
    if stranger and not (is_its_own and stranger.sees(outcome.tenant, outcome.actor)):
        raise HTTPException(404, _NO_SUCH)
    return Response(outcome.to_json(), 200, headers, _JSON)
