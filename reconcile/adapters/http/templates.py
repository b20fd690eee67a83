"""Requests with placeholders. Each value is encoded for its place, and can never leave it."""

import re
from collections.abc import Callable, Mapping
from string import punctuation
from typing import TypeAlias
from urllib.parse import quote, unquote

import orjson

from fivegate.reconcile.adapters.interface import Call
from fivegate.reconcile.adapters.placeholders import Placeholder, Unfit
from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.values import Json

Fill: TypeAlias = Callable[[Call], Json]

PLACEHOLDER = re.compile(r"\{([^\W\d][\w.-]*)\}")

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING_HEADERS = ("connection", "content-length", "transfer-encoding", "accept-encoding")
_SAFE_IN_HEADER = punctuation.replace("%", "")
_SAFE_IN_PART_OF_HEADER = re.sub(r"""["',;\\]""", "", _SAFE_IN_HEADER)


def text_template(template: str, encode: Callable[[str], str] = str) -> Callable[[Call], str]:
    first, *rest = PLACEHOLDER.split(template)
    parts = [(Placeholder(name), after) for name, after in zip(rest[::2], rest[1::2], strict=True)]
    return lambda call: first + "".join(encode(_as_text(each.of(call))) + after for each, after in parts)


def url_template(template: str) -> Callable[[Call], str]:
    if re.search("[{}]", PLACEHOLDER.sub("", template)):
        raise Mistake("has a brace that is no placeholder; write it as %7B or %7D")
    before, mark, after = template.partition("?")
    segments = [_segment_template(segment) for segment in before.split("/")]
    query = text_template(mark + after, _escape)
    return lambda call: "/".join(segment(call) for segment in segments) + query(call)


def headers_template(templates: Mapping[str, str]) -> Callable[[Call], dict[str, str]]:
    fills = {}
    for name, template in templates.items():
        with at(name):
            if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
                raise Mistake("is not a header that can be set")
            fills[name.lower()] = _header_template(template.strip())
    return lambda call: {name: fill(call) for name, fill in fills.items()}


def json_template(template: Json) -> Fill:
    """A string that is one placeholder becomes that value, with its own type."""
    if isinstance(template, str):
        whole = PLACEHOLDER.fullmatch(template)
        return Placeholder(whole[1]).of if whole else text_template(template)
    if isinstance(template, list):
        items = [json_template(item) for item in template]
        return lambda call: [item(call) for item in items]
    if isinstance(template, dict):
        fields = {}
        for name, value in template.items():
            with at(name):
                fields[name] = json_template(value)
        return lambda call: {name: field(call) for name, field in fields.items()}
    return lambda _: template


def _segment_template(template: str) -> Callable[[Call], str]:
    if not PLACEHOLDER.search(template):
        return lambda _: template
    fill = text_template(template, _escape)

    def segment(call: Call) -> str:
        # No encoding protects these: proxies decode a path, and then resolve its dots.
        text = fill(call)
        if not text or {".", ".."} & set(re.split(r"[/\\]", unquote(text))):
            raise Unfit
        return text

    return segment


def _header_template(template: str) -> Callable[[Call], str]:
    if not (template.isascii() and template.isprintable()):
        raise Mistake("must be one line of ASCII")
    safe = _SAFE_IN_HEADER if PLACEHOLDER.fullmatch(template) else _SAFE_IN_PART_OF_HEADER
    fill = text_template(template, lambda text: quote(text, safe=safe))
    return lambda call: fill(call).strip()


def _escape(text: str) -> str:
    return quote(text, safe="")


def _as_text(value: Json) -> str:
    if value is None or isinstance(value, dict | list):
        raise Unfit
    return value if isinstance(value, str) else orjson.dumps(value).decode()
