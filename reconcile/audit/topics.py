"""Takes notes of the topics."""

import time
from collections.abc import Iterable, Iterator, Mapping

import orjson
from confluent_kafka import Message
from confluent_kafka.admin import ConfigResource, OffsetSpec

from fivegate.reconcile.audit.notes import Notes
from fivegate.schemas.batches import batched
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES, Record
from fivegate.schemas.values import JsonObject
from fivegate.streams.admin import waiting
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.admin.registry import Registry
from fivegate.streams.admin.topics import committed_offsets, own_topics
from fivegate.streams.encodings import wire
from fivegate.streams.kafka import identity
from fivegate.streams.kafka.cluster import COMMANDS, INPUT, REQUEST_SECONDS, Cluster, Partition, kafka_faults
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of

Offsets = dict[Partition, int]

# Long enough for Kafka to abort the transaction of a dead worker.
_PATIENCE_SECONDS = 45
_CHUNK = 200


class TopicNotes:
    """Reads nothing that was written before `since`, but for the records that are on their way."""

    def __init__(self, cluster: Cluster, reader: Reader, notes: Notes, since: int) -> None:
        self._cluster, self._reader, self._notes, self._since = cluster, reader, notes, since
        self._outcomes = cluster.partitions(OUTCOMES)
        self._registry = Registry(cluster, reader)
        self._feeds = feeds(cluster)
        # How origins spell each topic.
        self._spelt: dict[str, str] = {}

    def note_identities(self) -> None:
        in_use = {*map(self._cluster.name, own_topics(self._cluster)), *self._cluster.settings.inputs}
        recorded = {it: its for it, its in identity.read_identities(self._cluster).items() if it in in_use}
        replaced = identity.replaced(self._cluster, {it: its.topic_id for it, its in recorded.items()})
        self._notes.add("replaced", ([topic] for topic in replaced))
        for topic, its in recorded.items():
            self._spelt[topic] = its._replace(generation=its.generation + (topic in replaced)).mark(topic)

    def taken(self) -> Offsets:
        """How far the structure gate has consumed its inputs."""
        offsets: Offsets = {}
        for feed in self._feeds:
            offsets |= committed_offsets(self._cluster, feed.group)
        return offsets

    def note_travelling(self) -> None:
        """From the first gate to the last, so that a record which moves meanwhile is met further on."""
        for group, topic in [*((gate, INPUT[gate]) for gate in GATES[1:]), ("reconcile", COMMANDS)]:
            partitions = self._cluster.partitions([topic])
            committed = committed_offsets(self._cluster, group)
            starts = {
                each: max(first, committed.get(each, 0)) for each, first in self._firsts(partitions).items()
            }
            records = self._records(self._read(starts, self._cluster.offsets(partitions)))
            self._notes.add("travelling", ([str(record.arrival.origin)] for record, _ in records))
            self._note_waiting(group)

    def _note_waiting(self, gate: str) -> None:
        partitions = waiting.partitions_of(self._cluster, gate)
        while partitions:
            tallies, ends = waiting.read_tallies(self._cluster, self._reader, partitions, _PATIENCE_SECONDS)
            starts = waiting.starts_of(tallies)
            records = self._records(it for _, it in waiting.still_waiting(self._read(starts, ends), tallies))
            self._notes.add("waiting", ([str(record.arrival.origin)] for record, _ in records))
            # One may have changed lanes meanwhile, and been trimmed from its old place unread.
            trimmed = [each for each, first in self._firsts(starts).items() if first > starts[each]]
            later, _ = waiting.read_tallies(self._cluster, self._reader, trimmed, _PATIENCE_SECONDS)
            partitions = [each for each in trimmed if waiting.starts_of(later).get(each) != starts[each]]

    def note_commands(self) -> None:
        partitions = self._cluster.partitions([COMMANDS])
        records = self._records(self._read(self._starts(partitions), self._cluster.offsets(partitions)))
        self._notes.add("commands", ((str(each.arrival.origin), each.action_key, at) for each, at in records))

    def outcome_ends(self) -> Offsets:
        return self._cluster.offsets(self._outcomes)

    def note_outcomes(self, early_ends: Offsets) -> None:
        ends, systems = self.outcome_ends(), self._systems()
        for chunk in batched(self._read(self._starts(self._outcomes), ends), _CHUNK):
            rows, intents = [], []
            for message in chunk:
                outcome = self._outcome(message)
                place, name = (
                    [outcome["origin"][part] for part in ("topic", "partition", "offset")],
                    outcome["outcome"],
                )
                origin, ledger, key = (
                    "{}:{}:{}".format(*place),
                    outcome["ledger"] or {},
                    outcome["action_key"],
                )
                early = offset_of(message) < early_ends.get(partition_of(message), 0)
                receipt_id = (outcome["receipt"] or {}).get("id")
                settled = ledger.get("id"), ledger.get("settles_indeterminate"), receipt_id
                rows.append((origin, *place, name, message.timestamp()[1], early, key, *settled))
                if key and (system := systems.get(outcome["contract"])):
                    call = (
                        *(outcome[part] for part in ("contract", "tenant", "intent")),
                        orjson.dumps(outcome["command"]),
                    )
                    intents.append((origin, name, ledger.get("id"), system, key, *call))
            self._notes.add("outcomes", rows)
            self._notes.add("intents", intents)

    def note_inputs(self, taken: Offsets) -> None:
        """After the outcomes, so that each of those has its record among these."""
        for feed in self._feeds:
            partitions = self._cluster.partitions_named([feed.topic])
            starts, ends = self._starts(partitions), self._cluster.offsets(partitions)
            spelt = self._spelt.get(feed.topic, feed.topic)
            if feed.terms.start != "earliest":
                starts = {each: max(starts[each], self._first_judged(each, taken)) for each in partitions}
            if "compact" not in self._settings([feed.topic])[feed.topic]["cleanup.policy"]:
                self._notes.add("spans", ((spelt, each.number, start) for each, start in starts.items()))
            self._notes.add("inputs", (_input(spelt, message, taken) for message in self._read(starts, ends)))

    def horizon(self) -> int:
        """No outcome that was published after this time has been removed by retention, or left unread."""
        firsts, ends, now = self._firsts(self._outcomes), self.outcome_ends(), time.time_ns() // 10**6
        trimmed = [partition for partition, first in firsts.items() if first > 0]
        settings, times = self._settings({partition.topic for partition in trimmed}), [self._since]
        for partition in trimmed:
            its = settings[partition.topic]
            if int(its["retention.ms"]) >= 0:
                times.append(now - int(its["retention.ms"]))
            if int(its["retention.bytes"]) >= 0:
                oldest = self._read({partition: firsts[partition]}, ends)
                times.append(next((message.timestamp()[1] for message in oldest), now))
        return max(times)

    def _first_judged(self, partition: Partition, taken: Offsets) -> int:
        """Kafka does not keep where a group began."""
        prefix = f"{self._spelt.get(partition.topic, partition.topic)}:{partition.number}:"
        (first,) = self._notes.query(
            "SELECT min(CAST(substr(origin, length(:prefix) + 1) AS INTEGER)) FROM"
            " (SELECT origin FROM outcomes UNION ALL SELECT origin FROM travelling"
            "  UNION ALL SELECT origin FROM waiting UNION ALL SELECT origin FROM effects)"
            " WHERE substr(origin, 1, length(:prefix)) = :prefix",
            prefix=prefix,
        ).fetchone()
        return taken.get(partition, 0) if first is None else int(first)

    def _systems(self) -> dict[str, str | None]:
        self._registry.catch_up()
        return {
            name.removeprefix("contract/"): effect.get("system")
            for name, document in self._registry.entries.items()
            if name.startswith("contract/")
            and isinstance(document, dict)
            and isinstance(effect := document.get("effect"), dict)
        }

    def _outcome(self, message: Message) -> JsonObject:
        try:
            outcome = self._cluster.outcomes.read(message)
            if self._cluster.name(outcome["outcome"]) == message.topic():
                return outcome
        except (ValueError, LookupError, TypeError):
            pass
        raise SetupError(
            f"{message.topic()}:{message.partition()}:{message.offset()} is not an outcome that fivegate "
            "wrote. Let nobody else write to that topic, and audit what came later with --since"
        )

    def _records(self, messages: Iterable[Message]) -> Iterator[tuple[Record, int]]:
        """Whatever else is on an internal topic stands for no submission."""
        for message in messages:
            if record := wire.decode_if_ours(message.value()):
                yield record, message.timestamp()[1]

    def _read(self, starts: Offsets, ends: Offsets) -> Iterator[Message]:
        return self._reader.read(starts, ends, _PATIENCE_SECONDS)

    def _firsts(self, partitions: Iterable[Partition]) -> Offsets:
        return self._cluster.offsets(partitions, OffsetSpec.earliest())

    def _starts(self, partitions: list[Partition]) -> Offsets:
        if not self._since:
            return self._firsts(partitions)
        ends = self._cluster.offsets(partitions)
        found = self._cluster.offsets(partitions, OffsetSpec.for_timestamp(self._since))
        return {partition: ends[partition] if first < 0 else first for partition, first in found.items()}

    def _settings(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        if not (wanted := [ConfigResource("topic", topic) for topic in topics]):
            return {}
        futures = self._cluster.admin.describe_configs(wanted, request_timeout=REQUEST_SECONDS)
        with kafka_faults():
            return {
                resource.name: {name: entry.value for name, entry in future.result().items()}
                for resource, future in futures.items()
            }


def _input(topic: str, message: Message, taken: Mapping[Partition, int]) -> tuple[object, ...]:
    partition, offset = partition_of(message), offset_of(message)
    origin = f"{topic}:{partition.number}:{offset}"
    return origin, message.timestamp()[1], offset < taken.get(partition, 0)
