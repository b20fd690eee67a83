"""Each gate as a stage of the loop: from Kafka's messages to records, and from verdicts to writes."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from confluent_kafka import Message

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import Fetch, RowGate, Sitting
from fivegate.gates.verdict import rejected
from fivegate.schemas.batches import batched
from fivegate.schemas.outcome import REJECTION, Outcome, Reason
from fivegate.schemas.record import Arrival, GateName, KeyEntry, Record
from fivegate.schemas.submission import Envelope
from fivegate.streams import wire
from fivegate.streams.arrivals import arrival_of, headers_of, unpack
from fivegate.streams.cluster import COMMANDS, PASSED, Cluster
from fivegate.streams.feeds import Feed
from fivegate.streams.keys import Keys, owner
from fivegate.streams.registry import Registry
from fivegate.streams.topics import LAYOUT, check_layout
from fivegate.streams.transactions import Headers, Write

# For Kafka's framing, and for the labels and last trail entry of an outcome.
SLACK_BYTES = 65_536
# An outcome spells the key in JSON, at up to two bytes for one, and has it as its own key too.
_KEY_COPIES = 3
# Records that are open together stay in the processor's cache. A whole batch of them does not.
OPEN_RECORDS = 32


@dataclass
class GateStage:
    gate: GateName
    cluster: Cluster
    registry: Registry

    def __post_init__(self) -> None:
        self._room = self.cluster.settings.max_message_bytes - SLACK_BYTES
        self._next_topic = self.cluster.name(PASSED.get(self.gate, COMMANDS))

    def assigned(self, partitions: Sequence[int]) -> None:
        pass

    def committed(self) -> None:
        pass

    def belongs(self, record: Record) -> bool:
        return True

    def decode(self, batch: Sequence[Message], sitting: Sitting) -> tuple[list[Record], list[Write]]:
        """Whatever is no record of ours still gets an outcome, so that it cannot block its partition."""
        records, writes = [], []
        published, sources = self.registry.entries.__getitem__, self.gate == "evidence"
        for message in batch:
            try:
                record = wire.decode(message.value() or b"", published, sources=sources)
            except Exception:
                record = None
            if record is not None and self.belongs(record):
                records.append(record)
            else:
                verdict = rejected("internal_error", f"fivegate did not write this to {message.topic()}")
                stranger = Record(arrival_of(message, headers_of(message), sitting.now), Envelope())
                writes.append(self._write(stranger, sitting.conclude(self.gate, stranger, verdict)))
        return records, writes

    def _write(self, before: Record | Arrival, result: Record | Outcome) -> Write:
        """Size is measured here, since a write that Kafka refuses would fail its batch for ever."""
        arrival = before.arrival if isinstance(before, Record) else before
        headers: Headers = [("traceparent", arrival.traceparent)] if arrival.traceparent else None
        key_bytes = len(arrival.key or b"")
        room = self._room
        if (
            self.gate == "effect"
            and isinstance(result, Record)
            and (result.plan is None or self.cluster.observing)
        ):
            result = Outcome.of(result, "effect", "accepted")
        if isinstance(result, Outcome):
            value = result.to_json()
            if len(value) + key_bytes <= room:
                return self._outcome(arrival, result, arrival.key, value, headers)
        else:
            value = wire.encode(result)
            # With room to spare, so that `accepted` always fits once a key has been taken.
            # The effect gate adds only its own trail entry, and must pass on whatever has taken a key.
            if self.gate == "effect" or len(value) + _KEY_COPIES * key_bytes + SLACK_BYTES <= room:
                key = result.action_key.encode() if result.action_key else None
                partition = -1
                if key is not None and self.gate == "policy":
                    partition = owner(key, self.registry.entries[LAYOUT]["effect"])
                return Write(self._next_topic, key, value, headers, partition, None, arrival, result)
        return self._too_large(arrival, result, len(value) + key_bytes)._replace(headers=headers)

    def _too_large(self, arrival: Arrival, result: Record | Outcome, size: int) -> Write:
        labels = result.envelope if isinstance(result, Record) else result
        names = ("id", "contract", "tenant", "actor", "intent", "release", "language", "channel")
        envelope = Envelope.model_construct(**{name: getattr(labels, name) for name in names})
        key = arrival.key if len(arrival.key or b"") < SLACK_BYTES else None
        trail = [{"gate": entry["gate"], "at": entry["at"]} for entry in result.trail]
        record = Record(arrival._replace(key=key), envelope, result.action_key, trail=trail)
        reason = Reason(
            "limit_exceeded", "", f"with its key and rows it takes {size} bytes, too many to pass on"
        )
        outcome = Outcome.of(record, self.gate, REJECTION[self.gate], [reason], cut=True)
        return self._outcome(arrival, outcome, key, outcome.to_json(), None)

    def _outcome(
        self, arrival: Arrival, outcome: Outcome, key: bytes | None, value: bytes, headers: Headers
    ) -> Write:
        topic = self.cluster.name(outcome.outcome)
        return Write(
            topic, key, self.cluster.outcomes.encode(topic, value), headers, -1, None, arrival, outcome
        )


@dataclass
class StructureStage(GateStage):
    feed: Feed
    # The stages of a worker's feeds share one registry, and take turns with it.
    turn: threading.Lock

    def process(self, batch: Sequence[Message]) -> list[Write]:
        limit, now = self.cluster.settings.max_submission_bytes, datetime.now(UTC)
        arrivals = [unpack(self.cluster, self.feed, message, now) for message in batch]
        with self.turn:
            sitting = Sitting(self.registry.catalog(), datetime.now(UTC))
            writes = (
                self._write(arrival, sitting.structure(arrival, limit, unpacked=unpacked))
                for arrival, unpacked in arrivals
            )
            # The first stays whole, for the second validator.
            return [*islice(writes, 1), *map(_lightened, writes)]


@dataclass
class RowStage(GateStage):
    gate: RowGate
    fetch: Fetch
    # A whole batch, where `fetch` makes queries.
    open_records: int

    def process(self, batch: Sequence[Message]) -> list[Write]:
        sitting = Sitting(self.registry.catalog(), datetime.now(UTC))
        writes = []
        for part in batched(batch, self.open_records):
            records, strangers = self.decode(part, sitting)
            writes += strangers
            writes += map(
                _lightened, map(self._write, records, sitting.judge(self.gate, records, self.fetch))
            )
        return writes


@dataclass
class EffectStage(GateStage):
    keys: Keys

    def assigned(self, partitions: Sequence[int]) -> None:
        check_layout(self.cluster, self.registry.entries[LAYOUT])
        self.keys.invalidate()

    def process(self, batch: Sequence[Message]) -> list[Write]:
        # For the schemas of other releases.
        self.registry.catch_up()
        sitting = Sitting(Catalog(), datetime.now(UTC))
        releases = [wire.decode_release(message.value() or b"") for message in batch]
        released = [release for release in releases if release]
        held = self.keys.held({key for key, _ in released})
        # Releases go first: one is already true, so also for the records before it in the batch.
        changes: dict[str, KeyEntry | None] = {
            key: None for key, origin in released if key in held and held[key].origin == origin
        }
        writes = []
        for part in batched([each for each, it in zip(batch, releases, strict=True) if not it], OPEN_RECORDS):
            records, strangers = self.decode(part, sitting)
            keys = {each.action_key for each in records if each.action_key}
            held = self.keys.held({key for key in keys if key not in changes})
            held |= {key: entry for key in keys if (entry := changes.get(key))}
            results, taken = sitting.effect(records, held, self.cluster.settings.key_window)
            changes |= taken
            writes += strangers
            writes += map(_lightened, map(self._write, records, results))
        return writes + self.keys.stage(changes, sitting.now)

    def committed(self) -> None:
        self.keys.committed()


def _lightened(write: Write) -> Write:
    """Once a result is encoded, only telemetry reads it, and only its labels."""
    if (result := write.result) is not None:
        result.payload = result.command = None
        result.trail = []
        if isinstance(result, Record):
            result.rows, result.plan = {}, None
    return write
