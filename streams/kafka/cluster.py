"""One deployment on one Kafka cluster: its names, and clients with the settings that it depends on."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_INVALID,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.records.record import GATES, GateName
from fivegate.schemas.settings.project import Settings
from fivegate.streams.encodings.frames import Frames
from fivegate.streams.encodings.outcomes import OutcomeCodec
from fivegate.streams.kafka import msk_iam
from fivegate.streams.telemetry.hooks import Telemetry

REQUEST_SECONDS = 10
# The number tells this release's workers from those of 0.1.0, which had none.
CLIENT_ID = "fivegate-2"

RAW, KEYS, CONTRACTS, COMMANDS, CURSOR = "raw", "keys", "contracts", "commands", "cursor"
# What fivegate itself submits: replays after a review, and the next links of chains.
RESUBMISSIONS = "resubmissions"
ERASURES = "erasures"
PASSED: dict[GateName, str] = {gate: f"passed.{gate}" for gate in GATES[:-1]}
INPUT: dict[GateName, str] = dict(zip(GATES, (RAW, *PASSED.values()), strict=True))
# Where the gates that read tables set records aside.
WAITING: dict[str, str] = {gate: f"waiting.{gate}" for gate in GATES[1:-1]}
# A lasting copy of the gates' offsets.
PLACES = "places"
# The reconciler's two groups, and what each reads.
LEDGER_INPUT = {"reconcile": COMMANDS, "reviews": "review"}
# The console's group.
JOURNAL = "journal"
# The group that readers name and never join, and the transactional id that all relays share.
READER, RELAY = "reader", "relay"

_TOO_SMALL = (
    "a topic or broker takes smaller records than it must; `fivegate publish` restores its topics' limits"
)
_REFUSED = (
    "the cluster refuses a topic setting that fivegate needs. "
    "If that is max.message.bytes, lower max_submission_bytes in fivegate.yaml"
)
_NOT_ALLOWED = "grant this client what `fivegate topics acls` lists for its role, or correct kafka.client"
_REMEDIES = {
    KafkaError.MSG_SIZE_TOO_LARGE: _TOO_SMALL,
    KafkaError.RECORD_LIST_TOO_LARGE: _TOO_SMALL,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _NOT_ALLOWED,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _NOT_ALLOWED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _NOT_ALLOWED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _NOT_ALLOWED,
    KafkaError.TOPIC_DELETION_DISABLED: "an old observation cannot be deleted; remove .fivegate/observation",
    KafkaError.INVALID_REPLICATION_FACTOR: "lower kafka.replication in fivegate.yaml",
    KafkaError.INVALID_CONFIG: _REFUSED,
    KafkaError.POLICY_VIOLATION: _REFUSED,
    KafkaError.INVALID_SESSION_TIMEOUT: "set session.timeout.ms under kafka.client in fivegate.yaml",
    KafkaError._INVALID_ARG: "correct the kafka section of fivegate.yaml",
}
_MOVED = (
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.NOT_COORDINATOR,
)

# The library repeats every failed connection, many times a second. Its errors reach us anyway.
client_log = logging.getLogger("librdkafka")
client_log.addHandler(logging.NullHandler())
client_log.propagate = False


class Partition(NamedTuple):
    topic: str
    number: int


def subscriber_group(contract: str, group: str) -> str:
    """Named apart, so that no subscriber can join a gate's group, or share another contract's."""
    return f"subscriber.{contract}.{group}"


def fault(error: KafkaError) -> FivegateError:
    """Whether a Kafka error needs a person, or only time."""
    if remedy := _REMEDIES.get(error.code()):
        return SetupError(f"Kafka: {error.str()}: {remedy}")
    return Unavailable(f"Kafka: {error.str()}")


@contextmanager
def kafka_faults() -> Iterator[None]:
    try:
        yield
    except KafkaException as exception:
        raise fault(exception.args[0]) from None


class Cluster:
    def __init__(self, servers: str, settings: Settings, *, observing: bool = False) -> None:
        self.servers, self.settings, self.observing = servers, settings, observing
        self.telemetry = Telemetry()
        self._storing: Producer | None = None

    def name(self, short: str) -> str:
        """The full name of a topic or group."""
        return self.settings.kafka.prefix + short

    @cached_property
    def admin(self) -> AdminClient:
        with kafka_faults():
            return AdminClient(self._config({}, {}))

    @cached_property
    def frames(self) -> Frames | None:
        return Frames(self.settings.schema_registry) if self.settings.schema_registry else None

    @cached_property
    def outcomes(self) -> OutcomeCodec:
        return OutcomeCodec(self.frames)

    def producer(self, **required: Any) -> Producer:
        """Options are librdkafka's, with underscores for dots."""
        # A commit or a flush does not wait out the linger, so a long one only fills batches.
        defaults = {"compression.type": "lz4", "linger.ms": 100}
        if "transactional_id" in required:
            # One request for each partition of a transaction. Only our own topics are sure to take it.
            defaults["batch.size"] = self.settings.max_message_bytes // 2
        else:
            # With more, a change of leader can make the library write a batch twice (librdkafka#4953).
            defaults["max.in.flight"] = 1
        required |= {
            "enable_idempotence": True,
            # As Java's clients do, so that producers in any language agree on a key's partition.
            "partitioner": "murmur2_random",
            "message_max_bytes": self.settings.max_record_bytes,
        }
        return Producer(self._config(defaults, required))

    def consumer(self, group: str, **required: Any) -> Consumer:
        # Fetches are measured before they are decompressed, which can multiply them by hundreds.
        defaults = {
            "message.max.bytes": 262_144,
            "fetch.max.bytes": 262_144,
            "max.partition.fetch.bytes": 262_144,
            "queued.max.messages.kbytes": 16_384,
            "queued.min.messages": 20_000,
            "fetch.queue.backoff.ms": 10,
            # An input's records may be of any size that its broker takes, and each needs its outcome.
            "receive.message.max.bytes": 2**30,
            # How soon a new partition is noticed.
            "topic.metadata.refresh.interval.ms": 30_000,
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 500,
        }
        required |= {
            "group_id": self.name(group),
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
        }
        return Consumer(self._config(defaults, required))

    def onlooker(self, group: str) -> Consumer:
        """For a group's offsets as they stand, with no wait for open transactions. It must not subscribe."""
        required = {
            "group_id": self.name(group),
            "enable_auto_commit": False,
            "isolation_level": "read_uncommitted",
        }
        return Consumer(self._config({}, required))

    def store(self, entries: Iterable[tuple[str, bytes, bytes]]) -> None:
        """Writes a few keys and values, each to the one partition of its topic."""
        errors: list[KafkaError | None] = []
        with kafka_faults():
            # A new producer takes half a second or more to start, so it is kept unless it fails.
            producer, self._storing = self.producer() if self._storing is None else self._storing, None
            for topic, key, value in entries:
                producer.produce(topic, value, key, 0, on_delivery=lambda error, _: errors.append(error))
            if producer.flush(REQUEST_SECONDS):
                raise Unavailable(f"Kafka did not take a write to {topic}")
        for error in filter(None, errors):
            raise fault(error)
        self._storing = producer

    def partition_counts(self) -> dict[str, int]:
        """For every topic that exists, by its full name."""
        try:
            topics = self.admin.list_topics(timeout=REQUEST_SECONDS).topics
        except KafkaException as exception:
            raise Unavailable(f"no answer from Kafka at {self.servers}: {exception.args[0].str()}") from None
        return {name: len(topic.partitions) for name, topic in topics.items()}

    def partitions(self, topics: Iterable[str]) -> list[Partition]:
        return self.partitions_named([self.name(topic) for topic in topics])

    def partitions_named(self, names: Sequence[str]) -> list[Partition]:
        counts = self.partition_counts()
        for name in names:
            if name not in counts and name in self.settings.inputs:
                raise SetupError(
                    f"there is no topic {name}, or this client may not see it; "
                    "fivegate never creates an input"
                )
            if name not in counts:
                raise SetupError(f"there is no topic {name}; `fivegate run` creates it")
        return [Partition(name, number) for name in names for number in range(counts[name])]

    def offsets(
        self, partitions: Iterable[Partition], which: Any = None, *, stable: bool = False
    ) -> dict[Partition, int]:
        """By default the high watermarks. Committed data can lie past what a consumer would call the end.

        With `stable`, the offsets at which the first open transactions begin.
        """
        wanted = {TopicPartition(*partition): which or OffsetSpec.latest() for partition in partitions}
        if not wanted:
            return {}
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        found = self.ask(
            lambda admin: admin.list_offsets(wanted, isolation_level=level, request_timeout=REQUEST_SECONDS)
        )
        offsets = {Partition(each.topic, each.partition): it.offset for each, it in found.items()}
        # The library gives this, and no error, while a partition has no leader. It would seem empty.
        if leaderless := [partition for partition, offset in offsets.items() if offset == OFFSET_INVALID]:
            vars(self).pop("admin", None)
            raise Unavailable(f"Kafka gave no offset for {leaderless[0].topic}")
        return offsets

    def topic_id(self, topic: str) -> str:
        """Unlike its name, this differs once a topic has been deleted and made again."""
        name = self.name(topic)
        futures = self.admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_SECONDS)
        with kafka_faults():
            return str(futures[name].result().topic_id)

    def members(self, group: str) -> int:
        return len(self.client_ids(group))

    def client_ids(self, group: str) -> list[str]:
        name = self.name(group)
        found = self.ask(
            lambda admin: admin.describe_consumer_groups([name], request_timeout=REQUEST_SECONDS)
        )
        return [member.client_id for member in found[name].members]

    def ask(self, question: Callable[[AdminClient], Mapping[Any, Future[Any]]]) -> dict[Any, Any]:
        """For what only a partition's leader or a group's coordinator knows."""
        for _ in range(2):
            admin = self.admin
            try:
                return {subject: answer.result() for subject, answer in question(admin).items()}
            except KafkaException as exception:
                error = exception.args[0]
            # This client would go on asking the old one.
            vars(self).pop("admin", None)
            if error.code() not in _MOVED:
                break
        raise fault(error)

    def _config(self, defaults: dict[str, Any], required: dict[str, Any]) -> dict[str, Any]:
        config = {
            "client.id": CLIENT_ID,
            "retry.backoff.ms": 2,
            "reconnect.backoff.max.ms": 2000,
            **defaults,
            **self.settings.kafka.client,
            **{name.replace("_", "."): value for name, value in required.items() if not name.endswith("_cb")},
            **{name: value for name, value in required.items() if name.endswith("_cb")},
            "bootstrap.servers": self.servers,
            "allow.auto.create.topics": False,
            "logger": client_log,
        }
        return msk_iam.signing_in(config) if msk_iam.is_chosen(config) else config
