"""From values to HTML. Everything is escaped, and no page has a script."""

import re
import unicodedata
from base64 import b64encode
from collections import Counter
from datetime import UTC, datetime
from hashlib import sha256
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import orjson
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from fivegate.console.sign_in import LocalDoor
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import Json, format_time

# Control characters, and the marks that reorder text, with which a command could read as another.
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_SHOWN = 100_000
_MAX_NOTICE = 400
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))
_TONES = {
    "good": ("accepted", "confirmed", "supported", "passes", "approved", "supplied"),
    "bad": ("conflict", "void", "denied"),
    "wait": ("review", "abstained", "ambiguous", "conflicting", "indeterminate_effect", "unknown"),
}


def tone(name: str | None) -> str:
    if name and name.startswith("rejected"):
        return "bad"
    return next((tone for tone, names in _TONES.items() if name in names), "plain")


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _visible(value: object) -> object:
    if type(value) is not str:
        return "" if value is None else value
    return _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], value)


def _direction(text: str) -> str:
    """By most of its words. A browser goes by the first, and a Persian note often opens with a Latin tag."""
    kinds = Counter(unicodedata.bidirectional(word[0]) for word in text[:1000].split())
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _cut(text: str) -> str:
    extra = len(text) - _MAX_SHOWN
    return (
        text if extra <= 0 else f"{text[:_MAX_SHOWN]}\n… and {extra:,} more characters, which the export has"
    )


def _json(value: Json, *, indent: bool = True) -> str:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z | (orjson.OPT_INDENT_2 if indent else 0)).decode()


def _age(time: datetime) -> str:
    return _duration((datetime.now(UTC) - time).total_seconds())


def _due(time: datetime) -> str:
    seconds = (time - datetime.now(UTC)).total_seconds()
    return f"in {_duration(seconds)}" if seconds > 0 else f"passed {_duration(-seconds)} ago"


def _duration(seconds: float) -> str:
    return next((f"{int(seconds // size)} {unit}" for size, unit in _UNITS if seconds >= size), "0 s")


_TEMPLATES = Environment(
    loader=PackageLoader("fivegate.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(link=link, GATES=GATES)
_TEMPLATES.filters.update(
    tone=tone,
    direction=_direction,
    cut=_cut,
    json=_json,
    age=_age,
    due=_due,
    moment=format_time,
    percent="{:.1%}".format,
    number="{:,}".format,
    words=lambda name: name.replace("_", " "),
    spelt=lambda value: value if isinstance(value, str) else _json(value, indent=False),
)

# Not even the style sheet is open without sign-in, so the page that says so carries its own.
_DOOR_STYLE = _TEMPLATES.get_template("door.css").render()
_DOOR_DIGEST = b64encode(sha256(_DOOR_STYLE.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; style-src 'self' 'sha256-{_DOOR_DIGEST}'; "
    "img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    door = request.app.state.door
    html = _TEMPLATES.get_template(f"{template}.html").render(
        visitor=request.state.visitor,
        csrf=request.session["csrf"],
        here=request.url.path + (f"?{request.url.query}" if request.url.query else ""),
        notice=request.session.pop("notice", None),
        names=door.names if isinstance(door, LocalDoor) else None,
        about=request.session.pop("about", None),
        **{"refusal": None, **values},
    )
    return HTMLResponse(html, status)


def done(request: Request, notice: str, path: str, about: str | None = None) -> Response:
    """After a form: say what happened, on a page that is safe to reload. `about` is where it happened."""
    request.session.update(notice=notice[:_MAX_NOTICE], about=about)
    return RedirectResponse(path, 303)


def download(name: str, data: bytes) -> Response:
    return Response(
        data, media_type="application/json", headers={"content-disposition": f'attachment; filename="{name}"'}
    )


def problem(request: Request, status: int, message: str) -> Response:
    title = {200: "Signed out", 401: "Sign in", 409: "Not done"}.get(
        status, HTTPStatus(status).phrase.capitalize()
    )
    if message == HTTPStatus.NOT_FOUND.phrase:
        message = "There is nothing here, or it belongs to a tenant that you cannot see."
    if getattr(request.state, "visitor", None):
        return page(request, "problem", status, title=title, message=message)
    html = _TEMPLATES.get_template("door.html").render(title=title, message=message, style=_DOOR_STYLE)
    return HTMLResponse(html, status)
