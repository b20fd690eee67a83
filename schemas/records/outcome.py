"""The one answer that every record gets."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import orjson

from fivegate.schemas.records.record import Arrival, GateName, Origin, Record
from fivegate.schemas.values import Json, JsonObject, digest

OutcomeName = Literal[
    "accepted",
    "rejected_structure",
    "rejected_semantics",
    "rejected_evidence",
    "rejected_policy",
    "rejected_effect",
    "abstained",
    "expired",
    "review",
    "duplicate",
    "indeterminate_effect",
]
OUTCOMES: tuple[OutcomeName, ...] = get_args(OutcomeName)
REJECTION: dict[GateName, OutcomeName] = {
    "structure": "rejected_structure",
    "semantics": "rejected_semantics",
    "evidence": "rejected_evidence",
    "policy": "rejected_policy",
    "effect": "rejected_effect",
}

MAX_REASONS = 20
MAX_REASON_CHARACTERS = 400
BEGINNING_BYTES = 1024

# JSON spends six bytes on each of these, so text that holds one is smaller in base64.
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
# It spends two on each of these. Only in a large text can that decide whether an outcome fits its topic.
_ESCAPED, _LARGE_BYTES = b'"\\\n\r\t', 2 * 2**20


@dataclass(frozen=True, slots=True)
class Reason:
    code: str
    path: str
    message: str


@dataclass
class Original:
    """The submission's bytes, in `text` or else in `base64`. If not `whole`, only their beginning."""

    digest: str
    length: int
    text: str | None = None
    base64: str | None = None
    whole: bool = False
    # As in `Arrival`. The envelope is kept only with the whole of the bytes.
    envelope: str | None = None
    bare: bool = False

    @classmethod
    def of(cls, arrival: Arrival, keep: int | None = None) -> Self:
        data, kept = arrival.value, arrival.value[:keep]
        text, base64 = _spell(kept) if keep != 0 else (None, None)
        envelope = arrival.envelope.decode(errors="replace") if arrival.envelope and keep is None else None
        return cls(digest(data), len(data), text, base64, len(kept) == len(data), envelope, arrival.bare)

    def to_bytes(self) -> bytes:
        return self.text.encode() if self.text is not None else b64decode(self.base64 or "")


# With no slots, which orjson writes at half the speed.
@dataclass
class Outcome:
    id: str
    outcome: OutcomeName
    gate: GateName
    reasons: list[Reason]
    contract: str | None
    tenant: str | None
    actor: str | None
    intent: str | None
    supersedes: str | None
    release: str | None
    language: str | None
    channel: str | None
    origin: Origin
    replay_of: str | None
    key: str | None
    key_base64: str | None
    payload: Json
    repairs: list[JsonObject]
    trail: list[JsonObject]
    action_key: str | None
    command: Json
    submission: Original
    duplicate_of: JsonObject | None = None
    receipt: JsonObject | None = None
    # Set where the ledger gave the outcome.
    ledger: JsonObject | None = None
    tool: str | None = None
    on_behalf_of: str | None = None

    @staticmethod
    def of(
        record: Record,
        gate: GateName,
        outcome: OutcomeName,
        reasons: Sequence[Reason] = (),
        *,
        cut: bool = False,
    ) -> "Outcome":
        """With `cut`, only the beginning of the submission is kept."""
        # The bytes hold the sources, which readers of `accepted` may not see.
        keep = 0 if outcome == "accepted" else BEGINNING_BYTES if cut else None
        bounded, original = list(map(_bounded, reasons[:MAX_REASONS])), Original.of(record.arrival, keep)
        try:
            payload, trail = record.payload, record.trail
        except orjson.JSONDecodeError:
            # No gate wrote it, and it must not block its partition.
            payload, trail = None, [*_readable(record.entries_json)]
        return _outcome(record, gate, outcome, bounded, payload, trail, original)

    def to_json(self) -> bytes:
        # A copy, since orjson leaves room for many times the length, and a batch would hold it all.
        return bytes(memoryview(orjson.dumps(self)))


def accepted_json(record: Record) -> bytes:
    """`Outcome.of(record, "effect", "accepted").to_json()`, with no parsing of the payload or the trail."""
    payload, trail = orjson.Fragment(record.payload_json), [*map(orjson.Fragment, record.entries_json)]
    return _outcome(
        record, "effect", "accepted", [], payload, trail, Original.of(record.arrival, 0)
    ).to_json()


def _outcome(
    record: Record,
    gate: GateName,
    outcome: OutcomeName,
    reasons: list[Reason],
    payload: Json,
    trail: Json,
    original: Original,
) -> Outcome:
    arrival, envelope = record.arrival, record.envelope
    key, key_base64 = (None, None) if arrival.key is None else _spell(arrival.key)
    return Outcome(
        id=record.id,
        outcome=outcome,
        gate=gate,
        reasons=reasons,
        contract=envelope.contract,
        tenant=envelope.tenant,
        actor=envelope.actor,
        intent=envelope.intent,
        supersedes=envelope.supersedes,
        release=envelope.release,
        language=envelope.language,
        channel=envelope.channel,
        origin=arrival.origin,
        replay_of=arrival.replay_of,
        key=key,
        key_base64=key_base64,
        payload=payload,
        repairs=list(record.repairs),
        trail=trail,
        action_key=record.action_key,
        command=record.command,
        submission=original,
        tool=record.tool,
        on_behalf_of=envelope.on_behalf_of,
    )


def _readable(entries: Iterable[bytes]) -> Iterator[JsonObject]:
    for entry in entries:
        with suppress(orjson.JSONDecodeError):
            yield orjson.loads(entry)


def _spell(data: bytes) -> tuple[str | None, str | None]:
    try:
        if not (_CONTROL.search(data) or (len(data) > _LARGE_BYTES and _grows_by_a_third(data))):
            return data.decode(), None
    except UnicodeDecodeError:
        pass
    return None, b64encode(data).decode()


def _grows_by_a_third(data: bytes) -> bool:
    return 3 * sum(map(data.count, _ESCAPED)) > len(data)


def _bounded(reason: Reason) -> Reason:
    return replace(reason, path=_shorten(reason.path), message=_shorten(reason.message))


def _shorten(text: str) -> str:
    half = MAX_REASON_CHARACTERS // 2
    if len(text) > MAX_REASON_CHARACTERS:
        text = f"{text[:half]}…{text[1 - half :]}"
    # A reason may quote the very half of a surrogate pair that it complains of.
    return text.encode(errors="replace").decode()
