"""The deployment's topics, what is published in them, and the groups that read them."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import islice

from confluent_kafka.admin import ConfigResource, OffsetSpec, TopicMetadata

from fivegate.doctor.findings import Diagnosis, or_else, some
from fivegate.schemas.contracts.published import conflict
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import Json
from fivegate.store.files import Definitions
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.admin.registry import Registry, describe, documents_of
from fivegate.streams.admin.topics import (
    LAYOUT,
    check_layout,
    committed_offsets,
    meets,
    original_partitions,
    topic_needs,
)
from fivegate.streams.admin.upgrade import UPGRADED, gates_with_old_workers
from fivegate.streams.kafka.cluster import (
    COMMANDS,
    CONTRACTS,
    INPUT,
    LEDGER_INPUT,
    REQUEST_SECONDS,
    RESUBMISSIONS,
    Cluster,
    kafka_faults,
)
from fivegate.streams.kafka.reader import Reader

_PUBLISH = "run `fivegate publish`"
# A long weekend.
_OUTAGE_DAYS = 3
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS


class TopicChecks:
    """Each public method is a check. The others make sense only once `exist` has passed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._needs = {cluster.name(topic): needs for topic, needs in topic_needs(cluster).items()}

    def exist(self) -> Iterator[Diagnosis]:
        if missing := self._needs.keys() - self._metadata.keys():
            if self._cluster.name(CONTRACTS) not in missing and LAYOUT in self._entries:
                check_layout(self._cluster, self._entries[LAYOUT])
            yield Diagnosis("failed", f"missing, or hidden from this client: {some(missing)}", _PUBLISH)
        elif LAYOUT not in self._entries:
            yield Diagnosis("failed", "they exist, but their set-up was cut short", _PUBLISH)
        else:
            yield Diagnosis("ok", f"all {len(self._needs)} exist")

    def settings(self) -> list[Diagnosis]:
        unmet = defaultdict(list)
        for topic, config in self._configs.items():
            for name, needed in self._needs[topic].items():
                if name in config and not meets(config[name], needed):
                    unmet[name, config[name], needed].append(topic)
        problems = [
            Diagnosis("failed", f"{name} is {actual} on {some(topics)}, and must be {needed}", _PUBLISH)
            for (name, actual, needed), topics in unmet.items()
        ]
        return or_else(problems, "compaction, record sizes and timestamps are as fivegate needs them")

    def retention(self) -> list[Diagnosis]:
        queues = {
            name: self._configs[name]
            for name in map(self._cluster.name, (*INPUT.values(), RESUBMISSIONS, COMMANDS))
        }
        problems = [
            Diagnosis("warning", f"{name} lets an outage cost the unread records of {some(short)}", remedy)
            for name, least, remedy in (
                ("retention.ms", _OUTAGE_DAYS * _DAY_MS, f"keep them for at least {_OUTAGE_DAYS} days"),
                ("retention.bytes", -1, "set it to -1, or be sure that it holds your longest backlog"),
            )
            if (short := [topic for topic, it in queues.items() if not meets(it.get(name, "-1"), least)])
        ]
        return or_else(problems, f"waiting records are kept for at least {_OUTAGE_DAYS} days")

    def trimming(self) -> list[Diagnosis]:
        cluster, stale, long_ago = self._cluster, set(), time.time() * 1000 - _HOUR_MS
        with Reader(cluster) as reader:
            for gate in GATES[1:]:
                firsts = cluster.offsets(cluster.partitions([INPUT[gate]]), OffsetSpec.earliest())
                ends = firsts | committed_offsets(cluster, gate)
                for partition, first in firsts.items():
                    with closing(reader.read({partition: first}, ends)) as consumed:
                        if any(oldest.timestamp()[1] < long_ago for oldest in islice(consumed, 1)):
                            stale.add(partition.topic)
        remedy = "run the gates that read them, with the right to delete that `fivegate topics acls` lists"
        problems = [Diagnosis("warning", f"consumed records stay in {some(stale)}", remedy)] if stale else []
        return or_else(problems, "consumed records leave the topics between gates")

    def upgrade(self) -> Iterator[Diagnosis]:
        if UPGRADED in self._entries:
            yield Diagnosis("ok", "none is under way")
            return
        remedy = _PUBLISH
        if old := gates_with_old_workers(self._cluster):
            remedy = (
                f"replace the old workers of {some(old)}, or stop any with its own client.id, and {_PUBLISH}"
            )
        yield Diagnosis("warning", "sources ride twice between gates, so that 0.1.0 can judge them", remedy)

    def replication(self) -> list[Diagnosis]:
        found = defaultdict(set)
        for topic, config in self._configs.items():
            least = int(config.get("min.insync.replicas", 1))
            unclean = config.get("unclean.leader.election.enable") == "true"
            for each in self._metadata[topic].partitions.values():
                for problem in replication_problems(len(each.replicas), len(each.isrs), least, unclean):
                    found[problem].add(topic)
        problems = (each._replace(detail=f"{each.detail}: {some(names)}") for each, names in found.items())
        return or_else(problems, "every partition can lose a broker")

    def partitions(self) -> Iterator[Diagnosis]:
        check_layout(self._cluster, self._entries[LAYOUT])
        yield Diagnosis("ok", f"the keys have their original {self._entries[LAYOUT]['effect']}")

    def offsets(self) -> list[Diagnosis]:
        problems = []
        begun = [(it.group, it.topic, original_partitions(self._entries, it)) for it in feeds(self._cluster)]
        begun += [(gate, self._cluster.name(INPUT[gate]), self._entries[LAYOUT][gate]) for gate in GATES[1:]]
        for group, topic, original in begun:
            firsts = self._cluster.offsets(self._cluster.partitions_named([topic]), OffsetSpec.earliest())
            committed = committed_offsets(self._cluster, group)
            if original is None:
                problems.append(Diagnosis("failed", f"the input {topic} has not been set up", _PUBLISH))
            # A partition that was added later starts at its beginning.
            elif lost := [
                each.number
                for each, first in firsts.items()
                if committed.get(each, -1 if each.number < original else first) < first
            ]:
                name = self._cluster.name(group)
                remedy = (
                    f"choose where to go on: kafka-consumer-groups.sh --group {name} --topic {topic} "
                    "--reset-offsets --execute, with --to-earliest or --to-datetime"
                )
                problems.append(
                    Diagnosis("failed", f"{name} has lost its place in partitions {sorted(lost)}", remedy)
                )
        return or_else(problems, "every gate has its place")

    def workers(self, reconciles: bool) -> list[Diagnosis]:
        inputs = {str(gate): INPUT[gate] for gate in GATES}
        if reconciles:
            inputs["reconcile"] = LEDGER_INPUT["reconcile"]
        counts = {role: self._cluster.members(role) for role in inputs}
        problems = []
        if idle := [role for role, count in counts.items() if not count]:
            problems.append(
                Diagnosis("warning", f"none for {', '.join(idle)}", "start them with `fivegate run`")
            )
        for role, count in counts.items():
            if count > (partitions := len(self._metadata[self._cluster.name(inputs[role])].partitions)):
                detail = f"{role} has {count}, and only {partitions} partitions to give them"
                problems.append(Diagnosis("warning", detail, f"run {partitions} at most"))
        return or_else(problems, ", ".join(f"{role} {count}" for role, count in counts.items()))

    def published(self, definitions: Definitions) -> list[Diagnosis]:
        documents, problems = documents_of(definitions), []
        for name, document in documents.items():
            if name not in self._entries:
                problems.append(Diagnosis("failed", f"{describe(name)} is not published", _PUBLISH))
            elif conflict(self._entries[name], document):
                detail = f"{describe(name)} is published with other content"
                problems.append(Diagnosis("failed", detail, "give this one a new number"))
        return or_else(problems, f"all {len(documents)} contracts and policies are published")

    @cached_property
    def _metadata(self) -> dict[str, TopicMetadata]:
        with kafka_faults():
            return self._cluster.admin.list_topics(timeout=REQUEST_SECONDS).topics

    @cached_property
    def _configs(self) -> dict[str, dict[str, str]]:
        resources = [ConfigResource("topic", topic) for topic in self._needs]
        futures = self._cluster.admin.describe_configs(resources, request_timeout=REQUEST_SECONDS)
        with kafka_faults():
            return {
                resource.name: {name: entry.value for name, entry in future.result().items()}
                for resource, future in futures.items()
            }

    @cached_property
    def _entries(self) -> dict[str, Json]:
        with Reader(self._cluster) as reader:
            registry = Registry(self._cluster, reader)
            registry.catch_up()
        return registry.entries


def replication_problems(replicas: int, in_sync: int, least: int, unclean: bool) -> Iterator[Diagnosis]:
    """For one partition. `least` is its min.insync.replicas."""
    if in_sync < min(least, replicas):
        yield Diagnosis("failed", "too few replicas are in sync to take writes", "bring the brokers back")
    elif in_sync < replicas:
        yield Diagnosis("warning", "replicas are out of sync", "bring the brokers back")
    if replicas < 3:
        remedy = "reassign them to three brokers, and set kafka.replication: 3 for new topics"
        yield Diagnosis("warning", "fewer than 3 replicas", remedy)
    elif least < 2:
        yield Diagnosis("warning", "a committed record can rest on one broker", "set min.insync.replicas=2")
    elif least >= replicas:
        yield Diagnosis("warning", "one lost broker stops all writes", "lower min.insync.replicas")
    if unclean:
        remedy = "set unclean.leader.election.enable=false"
        yield Diagnosis("failed", "a stale leader could drop committed records", remedy)
