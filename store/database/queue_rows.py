"""A request's rows in the queue's tables, made from its outcome. A search folds its words the same way."""

import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

import orjson
from sqlalchemy import Connection

from fivegate.schemas.records.outcome import Original
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.records.submission import Envelope, action_key
from fivegate.schemas.values import Json, JsonObject, digest_json

# Stands in for none, so that those requests come last in the order of deadlines.
NO_DEADLINE = datetime(9999, 1, 1, tzinfo=UTC)
MAX_SEARCHED = 20_000
PIECE = 3

_ABOUT_A_VALUE = ("quote", "evidence_refs", "status", "reason_code")
# What one keyboard has in place of another's letter, and the Arabic stroke that only stretches a word.
_VARIANTS = {"ي": "ی", "ى": "ی", "ك": "ک", "ة": "ه", "ە": "ه", "ı": "i", "ـ": ""}


def fold(text: str) -> str:
    """Without case, accents, spaces or punctuation, and with the digits of any script as 0 to 9."""
    return "".join(map(_folded, text))


def label_term(name: str, value: str) -> str:
    """No folded text has a #, so no word can be taken for a label."""
    return "#" + digest_json([name, value])[:12]


def rows_of(
    connection: Connection, id: str, kind: str, requested_at: datetime, data: bytes
) -> tuple[JsonObject, JsonObject | None]:
    """Its row of `queue`, and of `request_keys` if it has an intent."""
    outcome = orjson.loads(data)
    envelope, contract = _envelope(outcome, requested_at), outcome["contract"]
    names = [id, outcome["id"], envelope.intent, envelope.supersedes, envelope.person, envelope.actor]
    values = dict.fromkeys(_values([names, outcome["command"], outcome["payload"]]))
    words = " ".join(dict.fromkeys(fold(each) for each in _first(values, MAX_SEARCHED)))
    codes = sorted({each["code"] for each in outcome["reasons"]})
    labels = [("kind", kind), ("tenant", envelope.tenant or ""), *(("reason", code) for code in codes)]
    labels += [("contract", contract), ("contract", contract.partition("@")[0])]
    queued = {
        "request": id,
        "kind": kind,
        "tenant": envelope.tenant,
        "contract": contract,
        "reasons": f" {' '.join(codes)} ",
        "requested_at": requested_at,
        "deadline": min(envelope.deadline or NO_DEADLINE, NO_DEADLINE),
        "words": words,
        "terms": _terms(words, labels) if connection.dialect.name == "postgresql" else None,
    }
    replaces = envelope.supersedes and action_key(envelope.tenant, contract, envelope.supersedes)
    keys = {"request": id, "action_key": envelope.action_key, "replaces": replaces}
    return queued, keys if envelope.action_key else None


def _envelope(outcome: JsonObject, at: datetime) -> Envelope:
    original = Original(**outcome["submission"])
    value = original.envelope.encode() if original.envelope else original.to_bytes()
    return Arrival(Origin(**outcome["origin"]), at, value).read_envelope()


def _values(value: Json) -> Iterator[str]:
    """Of a claim, only its value: a search must not give away a quotation that is withheld."""
    if isinstance(value, dict) and "evidence_refs" in value:
        yield from _values([part for name, part in value.items() if name not in _ABOUT_A_VALUE])
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _values(part)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _first(texts: Iterable[str], room: int) -> Iterator[str]:
    for text in texts:
        if room <= 0:
            return
        yield text[:room]
        room -= len(text)


def _terms(words: str, labels: list[tuple[str, str]]) -> str:
    """Pieces and not words, since many scripts have no spaces, and others join the article to its noun."""
    pieces = {word[start : start + PIECE] for word in words.split() for start in range(len(word))}
    return " ".join(f"'{each}'" for each in (*pieces, *(label_term(*label) for label in labels)))


@lru_cache(maxsize=2**16)
def _folded(character: str) -> str:
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(
        str(int(each)) if each.isdecimal() else _VARIANTS.get(each, each)
        for each in parts
        if unicodedata.category(each)[0] in "LMNS" and not unicodedata.combining(each)
    )
