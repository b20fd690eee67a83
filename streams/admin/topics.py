"""Creates a deployment's topics and groups, and keeps the settings that its promise rests on."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from typing import Any, TypeAlias

import orjson
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.inputs import Start
from fivegate.schemas.values import Json
from fivegate.streams.admin.feeds import Feed, feeds
from fivegate.streams.admin.registry import Registry
from fivegate.streams.admin.upgrade import UPGRADED, gates_with_old_workers
from fivegate.streams.encodings import wire
from fivegate.streams.kafka import identity, places
from fivegate.streams.kafka.cluster import (
    COMMANDS,
    CONTRACTS,
    CURSOR,
    ERASURES,
    INPUT,
    KEYS,
    PASSED,
    PLACES,
    RAW,
    REQUEST_SECONDS,
    RESUBMISSIONS,
    WAITING,
    Cluster,
    Partition,
    fault,
    kafka_faults,
)

# The partition count of each gate's input, as it was when the deployment began.
LAYOUT = "layout"
# A key's partition decides who owns it, so these two are divided alike, and for life.
_KEYED = (INPUT["effect"], KEYS)
_HOUR_MS = 3_600_000
# Only closed segments are compacted, or leave the disk. Confluent Cloud takes no less than four hours.
_SEGMENT_MS = dict.fromkeys((KEYS, CURSOR), 24 * _HOUR_MS) | dict.fromkeys(PASSED.values(), 4 * _HOUR_MS)
_SEGMENT_MS |= dict.fromkeys((PLACES, *WAITING.values()), 4 * _HOUR_MS)
# The key in `places` of a copy of the topics' identities.
_IDENTITIES = b"topics"

# A string must be met exactly. A number is a minimum, and -1 is more than any.
_Needs: TypeAlias = dict[str, str | int]


def provision(cluster: Cluster, registry: Registry) -> None:
    """Safe to run at any time, and from several processes at once."""
    needs = topic_needs(cluster)
    if ours := cluster.settings.inputs.keys() & set(map(cluster.name, needs)):
        raise SetupError(f"{min(ours)} is one of this deployment's own topics, so it cannot be an input")
    # A misspelt input should leave nothing behind.
    cluster.partitions_named(list(cluster.settings.inputs))
    recorded = identity_entries(cluster, registry)
    _require_recorded(cluster, identity.identities(recorded))
    # Until identities have been recorded, `places` holds no offsets.
    known = committed_offsets if recorded else _kafkas_offsets
    layout = registry.entries.get(LAYOUT)
    if layout is not None:
        check_keyed(cluster, layout)
    set_up_topics(cluster)
    for topic, topic_id in identity.topic_ids(cluster, _read_topics(cluster)).items():
        recorded = identity.Identity(topic_id).entry(topic) | recorded
    if recorded.keys() - registry.entries.keys():
        record_identities(cluster, registry, recorded)
    is_upgraded = layout is None or UPGRADED in registry.entries or not gates_with_old_workers(cluster)
    if layout is None:
        layout = {gate: _start_group(cluster, known, gate, cluster.name(INPUT[gate])) for gate in GATES}
    started = {
        feed.entry: _start_group(cluster, known, feed.group, feed.topic, feed.terms.start)
        for feed in feeds(cluster)
        if original_partitions(registry.entries | {LAYOUT: layout}, feed) is None
    }
    registry.add({**started, LAYOUT: layout} | ({UPGRADED: True} if is_upgraded else {}))
    check_keyed(cluster, registry.entries[LAYOUT])


def set_up_topics(cluster: Cluster) -> None:
    needs, counts = topic_needs(cluster), cluster.partition_counts()
    existing = {topic: counts[cluster.name(topic)] for topic in needs if cluster.name(topic) in counts}
    _create(cluster, {topic: needs[topic] for topic in needs if topic not in existing}, existing)
    _configure(cluster, {topic: needs[topic] for topic in existing})
    # Not among the needs, since MSK Serverless refuses it, and it only saves disk.
    with suppress(FivegateError):
        _configure(cluster, {it: {"segment.ms": ms} for it, ms in _SEGMENT_MS.items()}, _is_chosen)
    wanted = _waiting_partitions(existing)
    if more := [NewPartitions(cluster.name(it), n) for it, n in wanted.items() if existing.get(it, n) < n]:
        futures = cluster.admin.create_partitions(more, request_timeout=3 * REQUEST_SECONDS)
        await_all(futures.values(), harmless={KafkaError.INVALID_PARTITIONS})


def identity_entries(cluster: Cluster, registry: Registry) -> dict[str, Json]:
    """From `contracts`, or from their copy if that topic has been lost itself."""
    if cluster.name(CONTRACTS) in cluster.partition_counts():
        registry.catch_up()
    return identity.entries_among(registry.entries) or orjson.loads(
        places.latest(cluster, [_IDENTITIES]).get(_IDENTITIES, b"{}")
    )


def record_identities(cluster: Cluster, registry: Registry, entries: Mapping[str, Json]) -> None:
    registry.add(entries)
    copy = orjson.dumps(identity.entries_among(registry.entries))
    cluster.store([(cluster.name(PLACES), _IDENTITIES, copy)])


def gate_groups(cluster: Cluster) -> dict[str, str]:
    """The groups that must read each record exactly once, with the full name of what each reads."""
    later = {str(gate): cluster.name(INPUT[gate]) for gate in GATES[1:]}
    return {feed.group: feed.topic for feed in feeds(cluster)} | later


def register_schemas(cluster: Cluster) -> None:
    """Now, so that producers and consumers find them, and a refusal comes before any record does."""
    if (frames := cluster.frames) is None:
        return
    if encoding := frames.settings.submissions:
        frames.frame(cluster.name(RAW), "submission", encoding)
    if encoding := frames.settings.outcomes:
        for outcome in OUTCOMES:
            frames.frame(cluster.name(outcome), "outcome", encoding)


def original_partitions(entries: Mapping[str, Json], feed: Feed) -> int | None:
    """How many partitions a feed had when its group began. None if it has not."""
    count: int | None = entries[LAYOUT].get(feed.group) or entries.get(feed.entry)
    return count


def own_topics(cluster: Cluster) -> list[str]:
    return list(topic_needs(cluster))


def check_layout(cluster: Cluster, layout: dict[str, int]) -> None:
    _require_recorded(cluster, identity.read_identities(cluster))
    check_keyed(cluster, layout)


def check_keyed(cluster: Cluster, layout: dict[str, int]) -> None:
    counts, fixed = cluster.partition_counts(), layout["effect"]
    for name in map(cluster.name, _KEYED):
        if name not in counts:
            raise SetupError(
                f"the topic {name} has been deleted, so an intent could be accepted twice. Restore it; "
                f"or create it again with {fixed} partitions, and run `fivegate topics adopt {name}`"
            )
        if counts[name] != fixed:
            raise SetupError(
                f"the topic {name} has {counts[name]} partitions, but must keep its original {fixed}, which "
                f"decide who owns each key. Restore it with {fixed}, or start anew under another kafka.prefix"
            )


def committed_offsets(cluster: Cluster, group: str) -> dict[Partition, int]:
    """Where the group would go on. Partitions with no committed offset are left out."""
    offsets, topic = _kafkas_offsets(cluster, group), gate_groups(cluster).get(group)
    if offsets or topic not in (counts := cluster.partition_counts()):
        return offsets
    return places.recall(cluster, group, [Partition(topic, number) for number in range(counts[topic])])


def set_offsets(cluster: Cluster, group: str, starts: Mapping[Partition, int]) -> None:
    offsets = [TopicPartition(*partition, offset) for partition, offset in starts.items()]
    request = [ConsumerGroupTopicPartitions(cluster.name(group), offsets)]
    futures = cluster.admin.alter_consumer_group_offsets(request, request_timeout=REQUEST_SECONDS)
    # A group with members refuses this, and then another process has done it already.
    await_all(futures.values(), harmless={KafkaError.UNKNOWN_MEMBER_ID})
    taken = _kafkas_offsets(cluster, group)
    if starts.keys() - taken.keys():
        raise Unavailable(f"Kafka did not take the first offsets of {cluster.name(group)}")
    ids = identity.topic_ids(cluster, {partition.topic for partition in starts})
    places.store(cluster, group, {each: taken[each] for each in starts}, ids)


def _kafkas_offsets(cluster: Cluster, group: str) -> dict[Partition, int]:
    partitions = [
        TopicPartition(topic, number)
        for topic, count in cluster.partition_counts().items()
        if topic.startswith(cluster.settings.kafka.prefix) or topic in cluster.settings.inputs
        for number in range(count)
    ]
    # Not the admin client, which crashes if the coordinator has moved (librdkafka#5040).
    with kafka_faults(), closing(cluster.onlooker(group)) as onlooker:
        found = onlooker.committed(partitions, timeout=REQUEST_SECONDS) if partitions else []
    for each in found:
        if each.error is not None:
            raise fault(each.error)
    return {Partition(each.topic, each.partition): each.offset for each in found if each.offset >= 0}


def topic_needs(cluster: Cluster) -> dict[str, _Needs]:
    settings = cluster.settings
    retention = int(settings.key_retention.total_seconds() * 1000)
    common: _Needs = {"cleanup.policy": "delete", "max.message.bytes": settings.max_message_bytes}
    lasting = common | {"retention.ms": -1, "retention.bytes": -1}
    return dict.fromkeys((*INPUT.values(), COMMANDS, *OUTCOMES), common) | {
        # A record waits here for as long as it must. Its gate removes it afterwards.
        **dict.fromkeys((*PASSED.values(), *WAITING.values()), lasting),
        # A producer's own timestamps could expire its records at once.
        RAW: common | {"message.timestamp.type": "LogAppendTime"},
        RESUBMISSIONS: common | {"message.timestamp.type": "LogAppendTime"},
        CONTRACTS: lasting,
        CURSOR: {"cleanup.policy": "compact"},
        ERASURES: {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1},
        PLACES: {"cleanup.policy": "compact"},
        KEYS: lasting | {"cleanup.policy": "compact,delete", "retention.ms": retention},
    }


def _create(cluster: Cluster, needs: dict[str, _Needs], existing: dict[str, int]) -> None:
    if not needs:
        return
    kafka = cluster.settings.kafka
    keyed = next((existing[topic] for topic in _KEYED if topic in existing), kafka.partitions)
    counts = {CONTRACTS: 1, CURSOR: 1, ERASURES: 1, RESUBMISSIONS: 1} | dict.fromkeys(_KEYED, keyed)
    counts |= {PLACES: 1} | _waiting_partitions(existing)
    topics = [
        NewTopic(
            cluster.name(topic),
            num_partitions=counts.get(topic, kafka.partitions),
            replication_factor=kafka.replication or -1,
            config={name: str(value) for name, value in config.items()},
        )
        for topic, config in needs.items()
    ]
    futures = cluster.admin.create_topics(topics, request_timeout=3 * REQUEST_SECONDS)
    await_all(futures.values(), harmless={KafkaError.TOPIC_ALREADY_EXISTS})
    await_leaders(cluster, list(map(cluster.name, needs)))


def _waiting_partitions(existing: Mapping[str, int]) -> dict[str, int]:
    """A gate sets a record aside in the partition that it came from."""
    return {
        WAITING[gate]: existing[INPUT[gate]] for gate in GATES if gate in WAITING and INPUT[gate] in existing
    }


def _read_topics(cluster: Cluster) -> list[str]:
    return [*map(cluster.name, own_topics(cluster)), *cluster.settings.inputs]


def _require_recorded(cluster: Cluster, recorded: Mapping[str, identity.Identity]) -> None:
    identity.require_same(
        cluster, {it: recorded[it].topic_id for it in _read_topics(cluster) if it in recorded}
    )


def await_leaders(cluster: Cluster, names: list[str]) -> None:
    """Brokers learn of a new topic a moment after the controller has made it."""
    deadline = time.monotonic() + 3 * REQUEST_SECONDS
    while True:
        try:
            cluster.offsets(cluster.partitions_named(names))
        except (SetupError, Unavailable):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            return


def _is_met(current: ConfigEntry, needed: str | int) -> bool:
    return meets(current.value or "", needed)


def _is_chosen(current: ConfigEntry, wished: str | int) -> bool:
    """For this very topic, or for all with a shorter time."""
    return ConfigSource(current.source) == ConfigSource.DYNAMIC_TOPIC_CONFIG or int(
        current.value or 0
    ) <= int(wished)


def _configure(
    cluster: Cluster, needs: dict[str, _Needs], stays: Callable[[ConfigEntry, str | int], bool] = _is_met
) -> None:
    wanted = {ConfigResource("topic", cluster.name(topic)): config for topic, config in needs.items()}
    if not wanted:
        return
    changes = []
    for resource, future in cluster.admin.describe_configs(
        list(wanted), request_timeout=REQUEST_SECONDS
    ).items():
        with kafka_faults():
            current = future.result()
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in wanted[resource].items()
            if name in current and not stays(current[name], value)
        ]
        if entries:
            changes.append(ConfigResource("topic", resource.name, incremental_configs=entries))
    if changes:
        await_all(cluster.admin.incremental_alter_configs(changes, request_timeout=REQUEST_SECONDS).values())


def meets(current: str, needed: str | int) -> bool:
    if isinstance(needed, str):
        return current == needed
    return int(current) == -1 or int(current) >= needed >= 0


def _start_group(
    cluster: Cluster,
    known: Callable[[Cluster, str], Mapping[Partition, int]],
    group: str,
    topic: str,
    start: Start = "earliest",
) -> int:
    """Give a new group its offsets now, so that a missing one can only mean a loss. Returns their number."""
    partitions = cluster.partitions_named([topic])
    unset = set(partitions) - known(cluster, group).keys()
    if starts := _offsets_at(cluster, unset, start):
        set_offsets(cluster, group, starts)
    return len(partitions)


def _offsets_at(cluster: Cluster, partitions: Collection[Partition], start: Start) -> dict[Partition, int]:
    if start == "earliest":
        return cluster.offsets(partitions, OffsetSpec.earliest())
    # The ends come first, so that a record written between the two calls is not skipped.
    ends = cluster.offsets(partitions)
    if start == "latest":
        return ends
    firsts = cluster.offsets(partitions, OffsetSpec.for_timestamp(max(0, wire.to_milliseconds(start))))
    return ends | {partition: first for partition, first in firsts.items() if first >= 0}


def await_all(futures: Collection[Any], harmless: Collection[int] = ()) -> None:
    with kafka_faults():
        for future in futures:
            try:
                future.result()
            except KafkaException as exception:
                if exception.args[0].code() not in harmless:
                    raise
