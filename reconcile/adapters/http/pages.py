"""How a list goes on past its first page."""

import re
from urllib.parse import quote, unquote_plus, urljoin, urlsplit

from fivegate.reconcile.adapters.http.options import Pages
from fivegate.schemas.values import ABSENT, Json, find
from fivegate.store.remote.options import VISIBLE
from fivegate.store.remote.transport import Reply

_NEXT_LINK = re.compile(r'<([^<>]*)>[^<]*?;\s*rel="?(?:[\w-]+ )*next\b', re.IGNORECASE)
# Names under which lists say that there is more, such as has_more, nextPageToken and @odata.nextLink.
_MORE = re.compile(r"next|more|cursor$|continuation|truncated|incomplete", re.IGNORECASE)
_TOTAL = re.compile(r"total_?(count|size|results|items|elements)?|count", re.IGNORECASE)


class Incomplete(Exception):
    """There may be more, and no way to get it."""


def next_page(
    pages: Pages | None, url: str, reply: Reply, document: Json, last_id: str | None, count: int
) -> str | None:
    """None after the last. `count` is how many items there have been so far."""
    link = _NEXT_LINK.search(reply.headers.get("link", ""))
    following: Json = None
    if pages is not None:
        more = ABSENT if pages.more is None else find(document, pages.more)
        if more is False:
            return None
        if pages.next is not None:
            following = find(document, pages.next)
        else:
            following = last_id if pages.parameter else link and link[1]
        if pages.more is not None and (more is not True or following in (None, "", ABSENT)):
            raise Incomplete
    if pages is None or following in (None, "", ABSENT):
        # A misspelt pointer looks just like a last page.
        if link or _hints_at_more(document, count):
            raise Incomplete
        return None
    if type(following) not in (str, int):
        raise Incomplete
    return _with(url, pages.parameter, str(following)) if pages.parameter else _beside(url, str(following))


def _hints_at_more(document: Json, count: int, depth: int = 2) -> bool:
    return isinstance(document, dict) and any(
        (value and _MORE.search(name))
        or (type(value) is int and value > count and _TOTAL.fullmatch(name))
        or (depth and _hints_at_more(value, count, depth - 1))
        for name, value in document.items()
    )


def _with(url: str, name: str, value: str) -> str:
    path, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    return f"{path}?{'&'.join([*kept, f'{quote(name)}=' + quote(value, safe='')])}"


def _beside(url: str, link: str) -> str:
    """Only the settings name hosts, since the credentials go along."""
    try:
        following = urljoin(url, link)
        if VISIBLE.fullmatch(following) and urlsplit(following)[:2] == urlsplit(url)[:2]:
            return following
    except ValueError:
        pass
    raise Incomplete
