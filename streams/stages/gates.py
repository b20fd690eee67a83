"""Each gate as a stage of the loop: from Kafka's messages to records, and from verdicts to writes."""

import dataclasses
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from datetime import UTC, datetime

from confluent_kafka import Message
from msgspec import json
from msgspec.structs import replace

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import Pipeline, RowGate
from fivegate.gates.verdict import rejected
from fivegate.schemas.batches import in_parts
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.outcome import (
    BEGINNING_BYTES,
    OUTCOMES,
    REJECTION,
    Original,
    Outcome,
    OutcomeName,
    Reason,
    accepted_json,
)
from fivegate.schemas.records.record import Arrival, GateName, KeyEntry, Record
from fivegate.schemas.records.submission import Envelope
from fivegate.streams.admin.feeds import Feed
from fivegate.streams.admin.registry import Registry
from fivegate.streams.admin.topics import LAYOUT, check_keyed
from fivegate.streams.admin.upgrade import UPGRADED
from fivegate.streams.admin.waiting import Lane
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import COMMANDS, INPUT, PASSED, Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.transactions import Headers, Write
from fivegate.streams.keys.held import Keys, owner
from fivegate.streams.stages.arrivals import arrival_of, headers_of, unpack
from fivegate.streams.stages.lanes import Judge, Lanes
from fivegate.streams.stages.lookups import Asking, Lookups, PostponingPipeline
from fivegate.streams.stages.waiting_room import Judgement
from fivegate.streams.telemetry.judged import Judged

# For Kafka's framing, and for the labels and last trail entry of an outcome.
SLACK_BYTES = 65_536
# An outcome spells the key in JSON, at up to two bytes for one, and has it as its own key too.
_KEY_COPIES = 3
# JSON spends this many bytes on a control character, and no more on any other byte of MessagePack.
_JSON_GROWTH = 6
# People decide on these, and their bytes are then judged again.
_NEEDED_WHOLE = ("review", "abstained")


@dataclass
class GateStage:
    gate: GateName
    cluster: Cluster

    def __post_init__(self) -> None:
        self._room = self.cluster.settings.max_message_bytes - SLACK_BYTES
        self._largest = self.cluster.settings.max_record_bytes - SLACK_BYTES
        self._is_watched = bool(self.cluster.telemetry.listeners)
        self._next_topic = self.cluster.name(PASSED.get(self.gate, COMMANDS))
        self._outcome_topics = {name: self.cluster.name(name) for name in OUTCOMES}

    def assigned(self, partitions: Sequence[int]) -> None:
        pass

    def committed(self) -> None:
        pass

    def belongs(self, record: Record) -> bool:
        return True

    def decode(self, batch: Sequence[Message], pipeline: Pipeline) -> tuple[list[Record], list[Write]]:
        records, writes = [], []
        for message in batch:
            record = wire.decode_if_ours(message.value())
            if record is not None and self.belongs(record):
                records.append(record)
            else:
                writes.append(self._refuse(message, pipeline))
        return records, writes

    def _refuse(self, message: Message, pipeline: Pipeline) -> Write:
        """Whatever is no record of ours still gets an outcome, so that it cannot block its partition."""
        verdict = rejected("internal_error", f"fivegate did not write this to {message.topic()}")
        stranger = Record(arrival_of(message, headers_of(message), pipeline.now), Envelope())
        return self._write(stranger.arrival, pipeline.conclude(self.gate, stranger, verdict))

    def _write(self, arrival: Arrival, result: Record | Outcome) -> Write:
        """Size is measured here, since a write that Kafka refuses would fail its batch for ever."""
        if isinstance(result, Outcome):
            return self._conclude(arrival, result, result.outcome, result.to_json())
        key_bytes = len(arrival.key or b"")
        # With some to spare, so that `accepted` always fits once a key has been taken.
        room = self._room - SLACK_BYTES - _KEY_COPIES * key_bytes
        if len(value := wire.encode(result)) > room:
            value = self._squeezed(value, room)
        # The effect gate adds only its own trail entry, and must pass on whatever has taken a key.
        if _JSON_GROWTH * len(value) <= room or self.gate == "effect" or _fits(result, len(value), room):
            judged = Judged.of(arrival, result) if self._is_watched else None
            return Write(self._next_topic, wire.key_of(result), value, _headers(arrival), -1, None, judged)
        return self._too_large(arrival, result, len(value) + key_bytes)

    def _squeezed(self, value: bytes, room: int) -> bytes:
        is_allowed = len(value) <= self._largest or self.gate == "effect"
        return wire.squeezed(value, room) if len(value) > room and is_allowed else value

    def _conclude(self, arrival: Arrival, result: Record | Outcome, name: OutcomeName, value: bytes) -> Write:
        # The policy gate has seen that `accepted` fits. 0.1.0 made its topics larger, and they stay so.
        room = self._largest if name == "accepted" else self._room
        if (size := len(value) + len(arrival.key or b"")) > room:
            if isinstance(result, Outcome) and result.submission.whole and name not in _NEEDED_WHOLE:
                return self._write(arrival, _cut(arrival, result))
            return self._too_large(arrival, result, size)
        topic = self._outcome_topics[name]
        value, judged = self.cluster.outcomes.encode(topic, value), None
        if self._is_watched:
            judged = replace(Judged.of(arrival, result), outcome=name)
        return Write(topic, arrival.key, value, _headers(arrival), -1, None, judged)

    def _too_large(self, arrival: Arrival, result: Record | Outcome, size: int) -> Write:
        if len(arrival.key or b"") >= SLACK_BYTES:
            arrival = replace(arrival, key=None)
        trail = tuple(json.encode({"gate": entry["gate"], "at": entry["at"]}) for entry in result.trail)
        record = Record(arrival, Judged.of(arrival, result).labels, result.action_key, entries_json=trail)
        reason = Reason(
            "limit_exceeded", "", f"with its key and rows it takes {size} bytes, too many to pass on"
        )
        return self._write(arrival, Outcome.of(record, self.gate, REJECTION[self.gate], [reason], cut=True))


@dataclass
class StructureStage(GateStage):
    registry: Registry
    feed: Feed
    # The stages of a worker's feeds share one registry, and take turns with it.
    turn: threading.Lock

    def process(self, batch: Sequence[Message]) -> list[Write]:
        limit, now = self.cluster.settings.max_submission_bytes, datetime.now(UTC)
        opened = [unpack(self.cluster, self.feed, message, now) for message in batch]
        writes: list[Write] = []
        with self.turn:
            pipeline = Pipeline(self.registry.catalog(), datetime.now(UTC))
            for part in in_parts(opened, (len(unpacked.submission) for _, unpacked in opened)):
                arrivals, unpacked = zip(*part, strict=True)
                results = pipeline.structure(arrivals, limit, None, unpacked)
                if UPGRADED in self.registry.entries:
                    results = [it.without_sources() if isinstance(it, Record) else it for it in results]
                writes += map(self._write, arrivals, results)
        return writes


@dataclass
class RowStage(GateStage):
    gate: RowGate
    registry: Registry
    lookups: Lookups
    fetch_queries: bool
    # For the records that it sets aside, which other threads read.
    reader: Reader

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lanes = Lanes(self.cluster, self.gate, self.reader, self._new_judge)

    def assigned(self, partitions: Sequence[int]) -> None:
        self.lanes.assigned(partitions)

    def process(self, batch: Sequence[Message]) -> list[Write]:
        # One that has nowhere to go, or came under a higher limit, can only wait where it is.
        is_unmatched = self.lanes.unmatched and self.lanes.unmatched & {each.partition() for each in batch}
        stuck = is_unmatched or max(map(len, batch)) > self._room
        asking = Asking(self.lookups, awaited=None if stuck else ())
        judgements = self.judge(batch, asking, self._catalog(), self.registry.catalog)
        if asking.failure:
            raise asking.failure
        return self.lanes.admit(judgements)

    def judge(
        self, batch: Sequence[Message], asking: Asking, catalog: Catalog, newer: Callable[[], Catalog]
    ) -> list[Judgement]:
        """`newer` is asked if a record's contract is not in the catalog."""
        pipeline = PostponingPipeline(catalog, datetime.now(UTC), asks_ledger=not self.cluster.observing)
        judgements = []
        for part in in_parts(batch, map(len, batch), queries=self.fetch_queries):
            decoded = [wire.decode_if_ours(message.value()) for message in part]
            records = [record for record in decoded if record is not None]
            if not {record.envelope.contract for record in records} <= pipeline.catalog.contracts.keys():
                pipeline.catalog = newer()
            results = iter(pipeline.judge_or_postpone(self.gate, records, asking))
            for message, record in zip(part, decoded, strict=True):
                if record is None:
                    judgements.append(Judgement(message, None, None, self._refuse(message, pipeline)))
                    continue
                result = next(results)
                onward = result if isinstance(result, tuple) else self._write(record.arrival, result)
                key = record.action_key if len(message) <= self._room else None
                judgements.append(Judgement(message, key, record.envelope.contract, onward))
        return judgements

    def _catalog(self) -> Catalog:
        # A contract never changes, so only a new one is worth asking the broker for.
        return self.registry.catalog_so_far()

    def _new_judge(self) -> Judge:
        catalog = self.registry.catalog()

        def judge(batch: Sequence[Message], lane: Lane) -> tuple[list[Judgement], Unavailable | None]:
            asking = Asking(self.lookups, awaited=lane)
            return self.judge(batch, asking, catalog, lambda: catalog), asking.failure

        return judge


class PolicyStage(RowStage):
    def _catalog(self) -> Catalog:
        # A policy can be revised.
        return self.registry.catalog()

    def judge(
        self, batch: Sequence[Message], asking: Asking, catalog: Catalog, newer: Callable[[], Catalog]
    ) -> list[Judgement]:
        judgements = super().judge(batch, asking, catalog, newer)
        partitions = self.registry.entries[LAYOUT]["effect"]
        for each in judgements:
            write = each.result
            if isinstance(write, Write) and write.key is not None and write.topic == self._next_topic:
                write.partition = owner(write.key, partitions)
        return judgements


ROW_STAGES = {"semantics": RowStage, "evidence": RowStage, "policy": PolicyStage}


@dataclass
class EffectStage(GateStage):
    registry: Registry
    keys: Keys

    def assigned(self, partitions: Sequence[int]) -> None:
        check_keyed(self.cluster, self.registry.entries[LAYOUT])
        self.keys.invalidate()

    def process(self, batch: Sequence[Message]) -> list[Write]:
        by_partition: defaultdict[int, list[Message]] = defaultdict(list)
        for message in batch:
            by_partition[message.partition() or 0].append(message)
        self.keys.begin(by_partition)
        pipeline = Pipeline(Catalog(), datetime.now(UTC))
        return [write for each in by_partition.items() for write in self._process(pipeline, *each)]

    def committed(self) -> None:
        self.keys.committed()

    def _process(self, pipeline: Pipeline, partition: int, batch: Sequence[Message]) -> list[Write]:
        releases = [wire.decode_release(message.value() or b"") for message in batch]
        released = [release for release in releases if release]
        held = self.keys.held({key for key, _ in released})
        # Releases go first: one is already true, so also for the records before it in the batch.
        changes: dict[str, KeyEntry | None] = {
            key: None for key, origin in released if key in held and held[key].origin == origin
        }
        others = [message for message, release in zip(batch, releases, strict=True) if not release]
        parts = in_parts(others, map(len, others))
        writes = [write for part in parts for write in self._judge(pipeline, part, changes)]
        return writes + self.keys.stage(partition, changes, pipeline.now)

    def _judge(
        self, pipeline: Pipeline, part: Sequence[Message], changes: dict[str, KeyEntry | None]
    ) -> list[Write]:
        """Adds the keys that it takes to `changes`."""
        records, writes = self.decode(part, pipeline)
        if sent_on := [each for each in records if each.split and each.action_key is None]:
            writes += self._judge_among_calls(pipeline, sent_on, changes)
            records = [each for each in records if each.action_key or not each.split]
        keys = {each.action_key for each in records} | {each.plain_key for each in records if each.split}
        held = self._held({key for key in keys if key}, changes)
        results, taken = pipeline.effect(records, held, self.cluster.settings.key_window, whole=False)
        changes |= taken
        for record, result in zip(records, results, strict=True):
            if isinstance(result, Outcome) or (result.plan and not self.cluster.observing):
                writes.append(self._write(record.arrival, result))
            elif result.split:
                # With no ledger to compare a response's calls, they meet in the partition of its intent.
                # A call goes without the key that it has taken, so that no worker finds it its own repeat.
                value = self._squeezed(wire.encode(replace(result, action_key=None)), self._room)
                writes.append(self._send_on(result.split.intent.encode(), value, _headers(record.arrival)))
            else:
                writes.append(self._conclude(record.arrival, result, "accepted", accepted_json(result)))
        return writes

    def _judge_among_calls(
        self, pipeline: Pipeline, sent_on: Sequence[Record], changes: dict[str, KeyEntry | None]
    ) -> list[Write]:
        held = self._held({each.split.key for each in sent_on if each.split}, changes)
        taken: dict[str, KeyEntry] = {}
        writes = []
        for each in sent_on:
            record = replace(each, action_key=each.envelope.action_key)
            result = pipeline.among_calls(record, held, taken)
            if isinstance(result, Record):
                writes.append(self._conclude(record.arrival, result, "accepted", accepted_json(result)))
            else:
                writes.append(self._send_on(wire.key_of(record) or b"", wire.encode_release(record), None))
                writes.append(self._write(record.arrival, result))
        changes |= taken
        return writes

    def _held(self, keys: Set[str], changes: dict[str, KeyEntry | None]) -> dict[str, KeyEntry]:
        held = self.keys.held({key for key in keys if key not in changes})
        return held | {key: entry for key in keys if (entry := changes.get(key))}

    def _send_on(self, intent: bytes, value: bytes, headers: Headers) -> Write:
        """To this gate again, in the partition that has the keys of that intent."""
        partition = owner(intent, self.registry.entries[LAYOUT]["effect"])
        return Write(self.cluster.name(INPUT["effect"]), intent, value, headers, partition)


def _headers(arrival: Arrival) -> Headers:
    return [("traceparent", arrival.traceparent)] if arrival.traceparent else None


def _cut(arrival: Arrival, outcome: Outcome) -> Outcome:
    beginning = dataclasses.replace(Original.of(arrival, BEGINNING_BYTES), whole=False)
    return dataclasses.replace(outcome, submission=beginning)


def _fits(record: Record, encoded_bytes: int, room: int) -> bool:
    """Both as it travels and as it would be published."""
    rest = json.encode([record.repairs, record.command])
    return max(encoded_bytes, sum(map(len, (record.payload_json, *record.entries_json, rest)))) <= room
