"""What a body says beyond its HTTP status: how the effect stands, and why it was refused."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias

from fivegate.reconcile.adapters.http.options import BodyStatus, Refusal
from fivegate.reconcile.adapters.interface import Unknown
from fivegate.schemas.values import Json, find
from fivegate.store.remote.transport import TURNED_AWAY, Reply

Meaning: TypeAlias = Literal["done", "refused", "pending", "unlisted_status"]

_FAILED = re.compile(r"(\w+_)?(fail(ed|ure)?|error(ed)?|rejected|declined|denied|refused|aborted|cancell?ed)")
_PENDING = re.compile(r"(\w+_)?pending(_\w+)?|processing|queued|in_?progress|requires_\w+")
_CODE_FIELDS = ("type", "code", "errorCode", "error_code", "error", "title")


def meaning_of(document: Json, status: BodyStatus | None, sent: Callable[[], Json]) -> Meaning | None:
    """None if the document says nothing, and no setting says that it should. `sent` gives the body."""
    if status is not None:
        word = find(document, status.at)
        lists: dict[Meaning, list[Json]] = {
            "done": status.done,
            "refused": status.refused,
            "pending": status.pending,
        }
        listed = (name for name, words in lists.items() if repr(word) in map(repr, words))
        return next(listed, "unlisted_status")
    word = find(document, "/status")
    if not isinstance(word, str):
        return None
    is_doubtful = says_failed(document) or _PENDING.fullmatch(_plain(word))
    # Never a refusal: it may be a record's ordinary state. Nor a doubt, if the request set that very status.
    return "unlisted_status" if is_doubtful and word != find(sent(), "/status") else "done"


def says_failed(document: Json) -> bool:
    word = find(document, "/status")
    return isinstance(word, str) and bool(_FAILED.fullmatch(_plain(word)))


def speaks_of_an_earlier_call(document: Json, refusal: Refusal) -> bool:
    """Such an error refuses this call only, while another with its key may have had its effect."""
    if refusal.code is not None and str(find(document, refusal.code)) in map(str, refusal.unknown):
        return True
    errors = find(document, "/errors")
    parts = [document, find(document, "/error"), *(errors if isinstance(errors, list) else ())]
    codes = (part.get(name) for part in parts if isinstance(part, dict) for name in _CODE_FIELDS)
    # Stripe, Square and the IETF's draft name the key. Adyen has a number.
    return str(find(document, "/errorCode")) == "704" or any(
        isinstance(code, str) and "idempoten" in code.lower() for code in codes
    )


def why_refused(document: Json, refusal: Refusal, secrets: Iterable[str]) -> str | None:
    found = (find(document, place) for place in refusal.message)
    text = next((each for each in found if isinstance(each, str) and each.strip()), None)
    for secret in secrets:
        text = text and text.replace(secret, "…")
    return text


def unusable(reply: Reply) -> Unknown:
    """For a status that has no other meaning."""
    cause = TURNED_AWAY.get(reply.status, "server_error" if reply.status >= 500 else "bad_reply")
    return Unknown(cause, reply.retry_after)


def _plain(word: str) -> str:
    return re.sub(r"[ -]", "_", word[:100].strip().lower())
