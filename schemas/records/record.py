"""A submission on its way through the gates."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias, cast, get_args

import orjson
from msgspec import Struct, msgpack
from msgspec.json import Decoder
from msgspec.structs import replace

from fivegate.schemas.mistakes import checker
from fivegate.schemas.records.plan import Plan
from fivegate.schemas.records.rows import Row, RowKey
from fivegate.schemas.records.submission import Envelope, Source, action_key
from fivegate.schemas.values import Json, JsonObject, digest, digest_json

GateName = Literal["structure", "semantics", "evidence", "policy", "effect"]
GATES: tuple[GateName, ...] = get_args(GateName)

# A batch ends at whichever of these it reaches first.
BATCH_RECORDS = 1000
BATCH_BYTES = 8 * 2**20

JudgedRows: TypeAlias = Mapping[RowKey, Row | None]
pack_rows: Callable[[JudgedRows], bytes] = msgpack.Encoder().encode
_unpack_rows = msgpack.Decoder(JudgedRows).decode


class _SourcesAlone(Struct, gc=False):
    sources: list[Source] | None = None


_skim_sources = Decoder(_SourcesAlone).decode


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a record was first read. This, and not its `id`, is its identity."""

    topic: str
    partition: int
    offset: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"

    def to_json(self) -> JsonObject:
        return {"topic": self.topic, "partition": self.partition, "offset": self.offset}


class Arrival(Struct, frozen=True, omit_defaults=True, gc=False):
    """The bytes of a submission, as they came."""

    origin: Origin
    received_at: datetime
    value: bytes
    key: bytes | None = None
    traceparent: str | None = None
    # The origin of the record that this one repeats after a review. A label, which grants nothing.
    replay_of: str | None = None
    # The envelope in JSON, where `value` is not a JSON submission.
    envelope: bytes | None = None
    # Whether `value` is a response alone, from one of the settings' inputs.
    bare: bool = False

    @property
    def fingerprint(self) -> str:
        """The digest of all that is judged, which for a bare response is more than its bytes."""
        return digest((self.envelope or b"") + self.value)

    def read_envelope(self) -> Envelope:
        """For a record that has passed the structure gate, so unknown fields are a newer release's."""
        # Pydantic's parser refuses the halves of a character that a stream's chunks may hold.
        fields = json.loads(self.envelope or self.value)
        return cast(Envelope, checker(Envelope).validate_python(fields, extra="ignore"))

    def read_sources(self) -> list[Source]:
        """Those of `read_envelope`, in an eighth of the time, since the output is only skipped."""
        try:
            return _skim_sources(self.envelope or self.value).sources or []
        except ValueError:
            # It knows fewer spellings of a time, and no halves of a character.
            return self.read_envelope().sources or []


class Draft(Struct, frozen=True, omit_defaults=True):
    """The command and its plan, or why there is none. Made by the semantics gate, which has the rows at hand.

    It counts for nothing until the policy gate takes it up.
    """

    command: Json = None
    plan: Plan | None = None
    fault: str | None = None


class Split(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a call stands in a response that `each_call` has split."""

    # The whole response's intent, and its action key.
    intent: str
    key: str
    # A digest of the tool and its arguments, and one for each of the response's other calls to that tool.
    mark: str
    beside: tuple[str, ...] = ()
    # The intent that its arguments alone would give, if another tool has the same ones.
    plain_intent: str | None = None


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """An arrival, and what the gates have established about it so far.

    What a gate finds comes back in its verdict, from which the pipeline makes the next record.
    It is stored under these names, so add fields only with defaults, here and in its parts, and rename none.
    """

    arrival: Arrival
    # Between gates it has no sources, since the arrival holds them.
    envelope: Envelope
    action_key: str | None = None
    repairs: Sequence[JsonObject] = []
    # This and the rows end at the policy gate.
    draft: Draft | None = None
    command: Json = None
    # How the command is to be carried out, if the contract names a system of record.
    plan: Plan | None = None
    # These three are encoded once, and decoded only by a gate that reads them.
    payload_json: bytes = b""
    entries_json: tuple[bytes, ...] = ()
    rows_packed: bytes = b""
    # The tool that was called, as `structure.tools` names it. None for an answer in text.
    tool: str | None = None
    split: Split | None = None

    @property
    def payload(self) -> Json:
        return orjson.loads(self.payload_json) if self.payload_json else None

    @property
    def proposal_digest(self) -> str:
        """Of what the model asked for, however it was spelt."""
        return digest_json(self.payload)

    @property
    def trail(self) -> list[JsonObject]:
        return [*map(orjson.loads, self.entries_json)]

    @property
    def rows(self) -> JudgedRows:
        """What the semantics gate looked up, with None for no such row."""
        return _unpack_rows(self.rows_packed) if self.rows_packed else {}

    @property
    def sources(self) -> list[Source]:
        return self.envelope.sources or self.arrival.read_sources()

    def without_sources(self) -> "Record":
        return replace(self, envelope=replace(self.envelope, sources=None))

    @property
    def id(self) -> str:
        return self.envelope.id or str(self.arrival.origin)

    @property
    def plain_key(self) -> str | None:
        """The action key of `split.plain_intent`."""
        intent = self.split.plain_intent if self.split else None
        return intent and action_key(self.envelope.tenant, self.envelope.contract or "", intent)

    @property
    def review_key(self) -> str:
        """What a reviewer's decision is filed under. With no intent, it holds for these very bytes."""
        return self.action_key or self.arrival.fingerprint


class KeyEntry(Struct, frozen=True, omit_defaults=True):
    """Who holds an action key: the first record to pass all five gates, and its command's digest."""

    command_digest: str
    id: str
    origin: Origin
    taken_at: datetime
    tool: str | None = None
    # For a call of a split response: as in `Split`, and the entity that `effect.unique` names.
    mark: str | None = None
    beside: tuple[str, ...] = ()
    entity: str | None = None
    # Such calls share the key of their response's intent, and the latest keeps the others.
    earlier: "tuple[KeyEntry, ...]" = ()


def record_id(origin: str, digest: str) -> str:
    """The bytes keep it unique if a topic is made again, and its offsets start over."""
    return digest_json([origin, digest])[:32]
