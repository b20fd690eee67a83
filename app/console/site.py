"""The application, behind one guard that every request passes: pages, files and forms alike."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware

from fivegate.console import sessions
from fivegate.console.backend import Backend, TheBackend
from fivegate.console.pages import budgets, defects, effects, overview, replay, review, trace
from fivegate.console.rendering import POLICY, problem
from fivegate.console.sign_in import SIGN_IN, Door, LocalDoor, is_name, own_page
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.errors import FivegateError, describe_bug

_SIGN_OUT = "/sign-out"
_MAX_FORM_BYTES = 2**20
_HEADERS = {
    "content-security-policy": POLICY,
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

log = logging.getLogger(__name__)
session_pages = APIRouter()


def build(backend: Backend, door: Door, port: int) -> FastAPI:
    settings = backend.ledger.settings.console
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(_require_own_form)])
    app.state.backend, app.state.door = backend, door
    for module in (overview, review, trace, defects, replay, effects, budgets):
        app.include_router(module.pages)
    app.include_router(session_pages)
    # In a clone, the installed files are links.
    app.mount("/static", StaticFiles(packages=[("fivegate.console", "static")], follow_symlink=True))
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    app.middleware("http")(_guard)
    is_secure = (settings.url or "").startswith("https:")
    app.add_middleware(
        SessionMiddleware,
        secret_key=door.cookie_secret,
        # Cookies know nothing of ports, and several consoles may share loopback.
        session_cookie="__Host-fivegate" if is_secure else f"fivegate-{port}",
        max_age=int(settings.session.total_seconds()),
        https_only=is_secure,
    )
    return app


async def _guard(request: Request, serve: Callable[[Request], Awaitable[Response]]) -> Response:
    door: Door = request.app.state.door
    ledger = request.app.state.backend.ledger
    try:
        if request.url.path == SIGN_IN and request.method == "GET":
            identity, wanted = await door.admit(request), request.session.get("wanted", "/")
            await run_in_threadpool(sessions.begin, ledger, request.session, identity)
            response: Response = RedirectResponse(own_page(wanted), 303)
        elif await run_in_threadpool(sessions.is_live, ledger, request.session):
            request.state.visitor = door.visitor(request.session)
            _require_plain(request)
            response = await serve(request)
        elif request.url.path == _SIGN_OUT:
            response = problem(request, 200, "You have signed out.")
        elif request.method == "GET" and request.headers.get("sec-fetch-dest", "document") == "document":
            response = await door.turn_away(request)
        else:
            raise HTTPException(401, "You are not signed in, so nothing was done.")
    except Exception as error:
        response = _explain(request, error)
    response.headers.update(_HEADERS)
    return response


def _require_plain(request: Request) -> None:
    if b"%00" in request.scope["raw_path"] + request.scope["query_string"]:
        raise HTTPException(400, "The address holds a NUL character.")
    length = request.headers.get("content-length", "")
    if request.method == "POST" and not (length.isdecimal() and int(length) <= _MAX_FORM_BYTES):
        raise HTTPException(413, f"A form must state its length, of at most {_MAX_FORM_BYTES} bytes.")


async def _require_own_form(request: Request) -> None:
    if request.method == "GET":
        return
    form = await request.form()
    is_ours = secrets.compare_digest(str(form.get("csrf")).encode(), request.session["csrf"].encode())
    if not is_ours or request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "That form did not come from this console, so nothing was done.")
    if any(not isinstance(value, str) or "\0" in value for _, value in form.multi_items()):
        raise HTTPException(400, "A field holds a file or a NUL character.")


def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return problem(request, error.status_code, error.detail)
        case RequestValidationError():
            faults = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
            return problem(request, 400, faults)
        case NotAllowed():
            return problem(request, 409, str(error))
        case FivegateError():
            return problem(request, 503, str(error))
    log.error("Internal error: %s", describe_bug(error))
    return problem(request, 500, "fivegate failed on this page. Its log says where.")


@session_pages.post(_SIGN_OUT)
def sign_out(request: Request, backend: TheBackend) -> Response:
    sessions.end(backend.ledger, request.session)
    return RedirectResponse(_SIGN_OUT, 303)


@session_pages.get(_SIGN_OUT)
def still_signed_in() -> Response:
    return RedirectResponse("/", 303)


@session_pages.post("/act-as")
def act_as(request: Request, name: Annotated[str, Form()], back: Annotated[str, Form()] = "/") -> Response:
    if not isinstance(request.app.state.door, LocalDoor):
        raise HTTPException(404)
    if not is_name(name):
        raise HTTPException(400, "Give a name as the policy knows it.")
    request.session["name"] = name.strip()
    return RedirectResponse(own_page(back), 303)
