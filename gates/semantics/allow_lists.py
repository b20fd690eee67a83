"""URLs and paths that must lie under an allowed one. What two parsers could read differently is refused."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from fivegate.gates.common.claims import Claims
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.json_schema.shape import FieldPath, find, parse_path
from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.values import Json, pointer

_URL_CHARACTER = r"(?:[\w.~!$&'()*+,;=:@/-]|%[0-9a-f]{2})"
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*+)://(?P<host>(?:\*\.)?[a-z0-9-]++(?:\.[a-z0-9-]++)*+)(?::(?P<port>\d{1,5}))?"
    rf"(?P<path>/{_URL_CHARACTER}*+)?(?P<rest>[?#](?:{_URL_CHARACTER}|[?#\[\]])*+)?",
    re.ASCII | re.IGNORECASE,
)
_PORTS = {"http": 80, "https": 443}
# Separators, a drive or stream on Windows, a second round of decoding, and control characters.
_NOT_IN_A_PATH = re.compile(r"[/\\:%\x00-\x1f\x7f-\x9f]")
_NOT_IN_A_URL = re.compile(r"[/\\%\x00-\x1f\x7f-\x9f]")


class _Location(NamedTuple):
    # A URL's scheme and port, or whether a path is absolute.
    root: tuple[str, int | None] | bool
    host: str
    segments: list[str]

    def holds(self, other: "_Location") -> bool:
        is_host = other.host.endswith(self.host[1:]) if "*" in self.host else other.host == self.host
        return is_host and other.root == self.root and other.segments[: len(self.segments)] == self.segments


class _Field(NamedTuple):
    path: FieldPath
    read: Callable[[str], _Location | None]
    allowed: list[_Location]
    reason: Reason


class AllowLists:
    def __init__(self, terms: ContractTerms, claims: Claims) -> None:
        self._claims, self._fields = claims, []
        for key, lists, read, reason, example in (
            ("urls", terms.urls, _url, Reason("url_not_allowed", "", "URL"), "https://example.com/manuals/"),
            ("paths", terms.paths, _path, Reason("path_not_allowed", "", "path"), "reports/2027/"),
        ):
            for name, texts in lists.items():
                with at(key, name):
                    path = parse_path(name)
                    if (shape := claims.value_shape.at(path)).items and not shape.others:
                        raise Mistake(f"is a list; name its items, as {name}[*]")
                    allowed = [_allowed(text, read, example) for text in texts]
                message = f"must be a plain {reason.message} under {' or '.join(texts)}"
                self._fields.append(_Field(path, read, allowed, replace(reason, message=message)))

    def breaches(self, value: Json) -> Iterator[Reason]:
        """`value` is the payload with each claim replaced by its value. Null leads nowhere, and passes."""
        for path, read, allowed, reason in self._fields:
            for place, text in find(value, path):
                found = read(text) if isinstance(text, str) else None
                if text is not None and not (
                    found and "*" not in found.host and any(each.holds(found) for each in allowed)
                ):
                    yield replace(reason, path=pointer(self._claims.in_payload(path, place)))


def _allowed(text: str, read: Callable[[str], _Location | None], example: str) -> _Location:
    location = read(text)
    if location is None or "?" in text or "#" in text or any("*" in each for each in location.segments):
        raise Mistake(f"'{text}' must be the plain beginning of what is allowed, such as {example}")
    return location


def _url(text: str) -> _Location | None:
    if not (match := _URL.fullmatch(text)):
        return None
    scheme = match["scheme"].lower()
    try:
        segments = [unquote(each, errors="strict") for each in _split((match["path"] or "")[1:])]
    except UnicodeDecodeError:
        return None
    if not all(_is_plain(each, _NOT_IN_A_URL) for each in segments):
        return None
    port = int(match["port"]) if match["port"] else _PORTS.get(scheme)
    return _Location((scheme, port), match["host"].lower(), segments)


def _path(text: str) -> _Location | None:
    segments = _split(text.removeprefix("/"))
    is_plain = text and all(_is_plain(each, _NOT_IN_A_PATH) for each in segments)
    return _Location(text.startswith("/"), "", segments) if is_plain else None


def _split(text: str) -> list[str]:
    return text.removesuffix("/").split("/") if text else []


def _is_plain(segment: str, forbidden: re.Pattern[str]) -> bool:
    """Some servers read `..;x` as `..`, Windows drops a trailing space, and others fold full-width dots."""
    # One by one, since a run of combining marks would take quadratic time. None joins a forbidden character.
    folded = segment if segment.isascii() else "".join(unicodedata.normalize("NFKC", c) for c in segment)
    return bool(folded.partition(";")[0].strip(". ")) and not forbidden.search(folded)
