"""A question for a person, made from a `review` or `abstained` outcome."""

from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from typing import Literal, Self

import orjson
from sqlalchemy import select

from fivegate.reconcile.erasures import remains
from fivegate.reconcile.erasures.coverage import Erasure
from fivegate.reconcile.erasures.owners import Owner
from fivegate.schemas.records.outcome import Original
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.schemas.records.submission import action_key
from fivegate.schemas.settings.objects import REFERENCE
from fivegate.schemas.values import JsonObject, digest_json, parse_time
from fivegate.store.database.schema import requests

# An asset is a review whose checks looked at something generated.
Kind = Literal["review", "asset", "abstained", "confirm"]
# A confirmation is the person's own to answer, and is in no reviewer's queue.
KINDS: tuple[Kind, ...] = ("review", "asset", "abstained")


@dataclass(frozen=True)
class Request:
    id: str
    review_key: str
    command_digest: str
    round: int
    origin: str
    tenant: str | None
    contract: str
    intent: str | None
    actor: str | None
    person: str | None
    follows: str | None
    reasons: list[JsonObject]
    # The outcome, as it was published.
    outcome: bytes
    requested_at: datetime
    kind: Kind
    open: bool = True
    erased: JsonObject | None = None

    @classmethod
    def of(cls, data: bytes) -> Self:
        outcome = orjson.loads(data)
        record, entry = _record(outcome), outcome["trail"][-1]
        kind: Kind = "asset" if any(name.startswith("asset-") for name in objects_in(record)) else "review"
        key, asked, about = record.review_key, entry.get("request"), digest_json(record.command)
        if outcome["outcome"] == "abstained":
            # There is no command yet, so the question is about these very bytes.
            kind, key, about = "abstained", record.arrival.fingerprint, ""
            asked = {"id": _abstention_id(key), "round": 1}
        elif "confirm" in asked:
            kind, about = "confirm", asked["confirm"]["digest"]
        return cls(
            id=asked["id"],
            review_key=key,
            command_digest=about,
            round=asked["round"],
            origin=str(record.arrival.origin),
            tenant=record.envelope.tenant,
            contract=outcome["contract"],
            intent=record.envelope.intent,
            actor=record.envelope.actor,
            person=record.envelope.person,
            follows=next((each["follows"] for each in outcome["trail"] if "follows" in each), None),
            reasons=outcome["reasons"],
            outcome=data,
            requested_at=parse_time(entry["at"]),
            kind=kind,
        )

    @property
    def record(self) -> Record:
        return _record(orjson.loads(self.outcome))

    @property
    def question(self) -> tuple[str, timedelta]:
        """For a confirmation: its words, and how long the question, and then the answer, holds."""
        asked = orjson.loads(self.outcome)["trail"][-1]["request"]["confirm"]
        return asked.get("message", ""), timedelta(seconds=asked["seconds"])

    @property
    def action_key(self) -> str | None:
        return self.intent and action_key(self.tenant, self.contract, self.intent)

    @property
    def digest(self) -> str:
        """Of the submission's bytes."""
        return str(orjson.loads(self.outcome)["submission"]["digest"])

    @property
    def owner(self) -> Owner:
        outcome = orjson.loads(self.outcome)
        place = self.origin, outcome["replay_of"], outcome["submission"]["digest"]
        return Owner(self.tenant, self.person, self.intent, self.requested_at, *place)

    def without_content(self, erasure: Erasure | None, now: datetime) -> Self:
        outcome = orjson.loads(self.outcome)
        return replace(
            self,
            reasons=remains.of_reasons(self.reasons),
            outcome=orjson.dumps(remains.of_outcome(outcome)),
            open=False,
            erased=remains.mark(erasure, now, **remains.held_by(outcome)),
        )

    def is_from(self, name: str) -> bool:
        return name in (self.actor, self.person)


REQUESTS = select(*requests.c[*(field.name for field in fields(Request))])


def asked_by(outcome: JsonObject) -> tuple[str, Kind] | None:
    """The id of the request that an outcome makes, even if erased. Only `abstained` is sure as its kind."""
    if outcome["outcome"] not in ("review", "abstained"):
        return None
    if outcome["submission"]["whole"]:
        request = Request.of(orjson.dumps(outcome))
        return request.id, request.kind
    if not outcome.get("fingerprint"):
        return None
    if outcome["outcome"] == "abstained":
        return _abstention_id(outcome["fingerprint"]), "abstained"
    return outcome["trail"][-1]["request"]["id"], "review"


def _abstention_id(fingerprint: str) -> str:
    return digest_json(["abstained", fingerprint])[:16]


def objects_in(record: Record) -> list[str]:
    """The references of the stored objects that the semantics gate looked at."""
    rows = (row for entry in record.trail if entry["gate"] == "semantics" for row in entry.get("rows", ()))
    rows = (row for row in rows if "key" in row)
    return [row["key"][0] for row in rows if row["digest"] and REFERENCE.fullmatch(str(row["key"][0]))]


def _record(outcome: JsonObject) -> Record:
    arrival = arrival_in(outcome)
    known = {name: outcome[name] for name in ("action_key", "repairs", "command")}
    return Record(
        arrival,
        remains.envelope_of(outcome) if "fingerprint" in outcome else arrival.read_envelope(),
        **known,
        tool=outcome.get("tool"),
        payload_json=orjson.dumps(outcome["payload"]),
        entries_json=tuple(map(orjson.dumps, outcome["trail"])),
    )


def arrival_in(outcome: JsonObject) -> Arrival:
    original = Original(**outcome["submission"])
    key = None
    if outcome["key"] is not None or outcome["key_base64"] is not None:
        key = Original("", 0, outcome["key"], outcome["key_base64"]).to_bytes()
    return Arrival(
        Origin(**outcome["origin"]),
        parse_time(outcome["trail"][0]["at"]),
        original.to_bytes(),
        key,
        envelope=original.envelope.encode() if original.envelope else None,
        bare=original.bare,
    )
