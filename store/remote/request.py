"""A whole request as a template: its URL, its headers, and a body in JSON or as a form."""

from collections.abc import Iterator, Mapping
from typing import Generic, NamedTuple
from urllib.parse import urlencode

import orjson

from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.values import Json, JsonObject
from fivegate.store.remote import templates
from fivegate.store.remote.templates import Names, T, Unfit

_FORM = "application/x-www-form-urlencoded"


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class RequestTemplate(Generic[T]):
    """The body is a form if the content type says so. `add` has fields to add to it."""

    def __init__(
        self,
        names: Names[T],
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: Json = None,
        add: JsonObject | None = None,
    ) -> None:
        self._method = method
        kind = next((value for name, value in headers.items() if name.lower() == "content-type"), "")
        self._is_form = kind.partition(";")[0].strip().lower() == _FORM
        with at("url"):
            self._url = templates.url_template(url, names)
        with at("headers"):
            typed = {} if body is None else {"content-type": "application/json"}
            self._headers = templates.headers_template({**typed, **headers}, names)
        with at("body"):
            self._body = None if body is None else templates.json_template(body, names)
            is_placeholder = isinstance(body, str) and templates.PLACEHOLDER.fullmatch(body)
            if self._is_form and body is not None and not is_placeholder:
                _require_form(body)
        with at("add"):
            self._add = templates.json_template(add or {}, names)
            if self._is_form:
                _require_form(add or {})

    def fill(self, subject: T) -> Request:
        """Raises `Unfit`."""
        body = None
        if self._body is not None:
            body = (_form if self._is_form else orjson.dumps)(self.document(subject))
        return Request(self._method, self._url(subject), self._headers(subject), body)

    def document(self, subject: T) -> Json:
        """The body, before it is encoded."""
        body, added = self._body(subject) if self._body else None, self._add(subject)
        if not added:
            return body
        if not isinstance(body, dict) or any(body.get(name, value) != value for name, value in added.items()):
            raise Unfit
        return body | added


def _require_form(template: Json) -> None:
    try:
        _form(template)
    except Unfit:
        raise Mistake("must be a mapping, for a form; write a[b] as a: {b: ...}") from None


def _form(document: Json) -> bytes:
    """Nested as in `metadata[key]=v` and `items[0]=v`. A null is left out."""
    if not isinstance(document, dict):
        raise Unfit
    return urlencode([*_fields(document, "")]).encode()


def _fields(value: Json, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            # Servers decode a name before they read its brackets, so it could reach into another field.
            if name == "" or {"[", "]"} & {*str(name)}:
                raise Unfit
            yield from _fields(part, f"{path}[{name}]" if path else str(name))
    elif value is not None:
        yield path, templates.as_text(value)
