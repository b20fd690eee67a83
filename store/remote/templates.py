"""Requests with placeholders. Each value is encoded for its place, and can never leave it."""

import re
from collections.abc import Callable, Mapping
from string import punctuation
from typing import TypeAlias, TypeVar
from urllib.parse import quote, unquote

import orjson

from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.values import Json

T = TypeVar("T")
# For a placeholder's name, how to get its value from a request's subject. Raises `Mistake` for a wrong name.
Names: TypeAlias = Callable[[str], Callable[[T], Json]]

PLACEHOLDER = re.compile(r"\{([^\W\d][\w.-]*)\}")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING_HEADERS = ("connection", "content-length", "transfer-encoding", "accept-encoding")
_SAFE_IN_HEADER = punctuation.replace("%", "")
_SAFE_IN_PART_OF_HEADER = re.sub(r"""["',;\\]""", "", _SAFE_IN_HEADER)


class Unfit(Exception):
    """A value is missing, or cannot stand in its place."""


def text_template(template: str, names: Names[T], encode: Callable[[str], str] = str) -> Callable[[T], str]:
    first, *rest = PLACEHOLDER.split(template)
    parts = [(names(name), after) for name, after in zip(rest[::2], rest[1::2], strict=True)]
    return lambda subject: first + "".join(encode(as_text(each(subject))) + after for each, after in parts)


def url_template(template: str, names: Names[T]) -> Callable[[T], str]:
    if re.search("[{}]", PLACEHOLDER.sub("", template)):
        raise Mistake("has a brace that is no placeholder; write it as %7B or %7D")
    before, mark, after = template.partition("?")
    segments = [_segment_template(segment, names) for segment in before.split("/")]
    query = text_template(mark + after, names, _escape)
    return lambda subject: "/".join(segment(subject) for segment in segments) + query(subject)


def headers_template(templates: Mapping[str, str], names: Names[T]) -> Callable[[T], dict[str, str]]:
    fills = {}
    for name, template in templates.items():
        with at(name):
            if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
                raise Mistake("is not a header that can be set")
            fills[name.lower()] = _header_template(template.strip(), names)
    return lambda subject: {name: fill(subject) for name, fill in fills.items()}


def json_template(template: Json, names: Names[T]) -> Callable[[T], Json]:
    """A string that is one placeholder becomes that value, with its own type."""
    if isinstance(template, str):
        whole = PLACEHOLDER.fullmatch(template)
        return names(whole[1]) if whole else text_template(template, names)
    if isinstance(template, list):
        items = [json_template(item, names) for item in template]
        return lambda subject: [item(subject) for item in items]
    if isinstance(template, dict):
        fields = {}
        for name, value in template.items():
            with at(name):
                fields[name] = json_template(value, names)
        return lambda subject: {name: field(subject) for name, field in fields.items()}
    return lambda _: template


def _segment_template(template: str, names: Names[T]) -> Callable[[T], str]:
    if not PLACEHOLDER.search(template):
        return lambda _: template
    fill = text_template(template, names, _escape)

    def segment(subject: T) -> str:
        # No encoding protects these: proxies decode a path, and then resolve its dots.
        text = fill(subject)
        if not text or {".", ".."} & set(re.split(r"[/\\]", unquote(text))):
            raise Unfit
        return text

    return segment


def _header_template(template: str, names: Names[T]) -> Callable[[T], str]:
    if not (template.isascii() and template.isprintable()):
        raise Mistake("must be one line of ASCII")
    safe = _SAFE_IN_HEADER if PLACEHOLDER.fullmatch(template) else _SAFE_IN_PART_OF_HEADER
    fill = text_template(template, names, lambda text: quote(text, safe=safe))
    return lambda subject: fill(subject).strip()


def _escape(text: str) -> str:
    return quote(text, safe="")


def as_text(value: Json) -> str:
    if value is None or isinstance(value, dict | list):
        raise Unfit
    return value if isinstance(value, str) else orjson.dumps(value).decode()
