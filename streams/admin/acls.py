"""The least that each role must be allowed in Kafka.

`docs/reference/security.md` explains what follows from it.

Kafka takes Read and Write to imply Describe, so that is listed only where it stands alone.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from fivegate.schemas.records.outcome import OUTCOMES, REJECTION, OutcomeName
from fivegate.schemas.records.record import GATES, GateName
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.admin.topics import own_topics
from fivegate.streams.kafka.cluster import (
    COMMANDS,
    CONTRACTS,
    CURSOR,
    ERASURES,
    INPUT,
    JOURNAL,
    KEYS,
    LEDGER_INPUT,
    PASSED,
    PLACES,
    RAW,
    READER,
    RELAY,
    REQUEST_SECONDS,
    RESUBMISSIONS,
    WAITING,
    Cluster,
    kafka_faults,
    subscriber_group,
)

Kind = Literal["topic", "group", "transactional-id", "cluster"]
Operation = Literal[
    "Read", "Write", "Create", "Alter", "Delete", "Describe", "DescribeConfigs", "AlterConfigs"
]

# The transactional id with which the doctor tries the cluster.
DOCTOR = "doctor"

# Besides its rejection, and `expired`.
_OTHER_OUTCOMES: dict[GateName, tuple[OutcomeName, ...]] = {
    "structure": ("abstained",),
    "semantics": ("abstained",),
    "evidence": (),
    "policy": ("review",),
    "effect": ("duplicate", "accepted"),
}
_RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional-id": ResourceType.TRANSACTIONAL_ID,
    "cluster": ResourceType.BROKER,
}
_OPERATIONS = {
    operation.name.replace("_", " ").title().replace(" ", ""): operation for operation in AclOperation
}


class Acl(NamedTuple):
    operation: Operation
    kind: Kind
    name: str
    prefixed: bool = False


# A reader is assigned its partitions and commits nothing, but its client still looks for a coordinator.
_READING = Acl("Describe", "group", READER)


def role_grants(cluster: Cluster, system_topics: Iterable[str] = ()) -> dict[str, list[Acl]]:
    """For each of fivegate's own roles. `system_topics` are the full names that `topic` adapters write."""
    topics = own_topics(cluster)
    roles = {str(gate): _gate(gate) for gate in GATES}
    roles |= {"reconcile": _reconciler(), "console": _console(), "api": _api()}
    roles |= {"setup": _setup(topics), "operator": _operator(topics)}
    # Every role reads the contracts.
    common = [Acl("Read", "topic", CONTRACTS), _READING]
    named = {role: _named(cluster, [*grants, *common]) for role, grants in roles.items()}
    for feed in feeds(cluster):
        read, group = Acl("Read", "topic", feed.topic), cluster.name(feed.group)
        named["structure"] += [read, Acl("Read", "group", group)]
        named["setup"] += [read, Acl("Read", "group", group)]
        for role in ("console", "operator"):
            named[role] += [read, Acl("Describe", "group", group)]
        # The audit allows for an input's retention.
        named["operator"].append(Acl("DescribeConfigs", "topic", feed.topic))
    named["reconcile"] += _each("Write", "topic", system_topics)
    named["operator"] += [Acl(each, "cluster", "kafka-cluster") for each in ("Describe", "DescribeConfigs")]
    return {role: list(dict.fromkeys(grants)) for role, grants in named.items()}


def producer_grants(cluster: Cluster) -> list[Acl]:
    return _named(cluster, [Acl("Write", "topic", RAW)])


def waiting_producer_grants(cluster: Cluster) -> list[Acl]:
    """The client finds its outcomes among everyone's, and `Tools` finds the contract for a tool."""
    read = _each("Read", "topic", [*OUTCOMES, CONTRACTS])
    return producer_grants(cluster) + _named(cluster, [*read, _READING])


def subscriber_grants(cluster: Cluster, contract: str, group: str) -> list[Acl]:
    """The client adapts old versions by what is published."""
    own = Acl("Read", "group", subscriber_group(contract, group))
    return consumer_grants(cluster) + _named(cluster, [own, Acl("Read", "topic", CONTRACTS), _READING])


def consumer_grants(cluster: Cluster) -> list[Acl]:
    """Every other outcome holds the submission, with its sources."""
    return _named(cluster, [Acl("Read", "topic", "accepted")])


def create(cluster: Cluster, grants: Iterable[tuple[str, Acl]]) -> None:
    """Takes each grant with its principal. Those that exist already stay as they are."""
    bindings = [
        AclBinding(
            _RESOURCES[grant.kind],
            grant.name,
            ResourcePatternType.PREFIXED if grant.prefixed else ResourcePatternType.LITERAL,
            principal,
            "*",
            _OPERATIONS[grant.operation],
            AclPermissionType.ALLOW,
        )
        for principal, grant in grants
    ]
    with kafka_faults():
        for future in cluster.admin.create_acls(bindings, request_timeout=3 * REQUEST_SECONDS).values():
            future.result()


def _gate(gate: GateName) -> list[Acl]:
    # The effect gate sends a split response's calls on to the partition of their one intent.
    state = [KEYS, INPUT[gate]] if gate == "effect" else []
    aside = [WAITING[gate]] if gate in WAITING else []
    state += [*aside, PLACES]
    written = [PASSED.get(gate, COMMANDS), *state, REJECTION[gate], "expired", *_OTHER_OUTCOMES[gate]]
    return [
        *_each("Read", "topic", [INPUT[gate], *state]),
        *_each("Write", "topic", written),
        # For the records that it has consumed.
        *_each("Delete", "topic", [] if gate == "structure" else [INPUT[gate], *aside]),
        Acl("Read", "group", gate),
        _workers_ids(gate),
    ]


def _reconciler() -> list[Acl]:
    # It judges semantics and policy again before it sends.
    outcomes = [each for each in OUTCOMES if each not in (REJECTION["structure"], REJECTION["evidence"])]
    return [
        *_each("Read", "topic", [*LEDGER_INPUT.values(), "abstained", CURSOR, ERASURES]),
        # Replays and follow-ups go to the first gate, and a key's release to the last.
        *_each("Write", "topic", [RESUBMISSIONS, INPUT["effect"], CURSOR, *outcomes]),
        *_each("Read", "group", LEDGER_INPUT),
        _workers_ids("reconcile"),
        Acl("Write", "transactional-id", RELAY),
    ]


def _console() -> list[Acl]:
    """What people decide goes through the database. It reads the gates' inputs only to show their lag."""
    return [
        *_each("Read", "topic", [*OUTCOMES, *INPUT.values(), *WAITING.values(), COMMANDS, CURSOR, PLACES]),
        Acl("Read", "group", JOURNAL),
        Acl("Read", "topic", ERASURES),
        *_each("Describe", "group", [*GATES, "reconcile"]),
        _workers_ids("console"),
    ]


def _api() -> list[Acl]:
    """A producer that waits, and shows each client only its own tenants' outcomes."""
    return [Acl("Write", "topic", RAW), *_each("Read", "topic", OUTCOMES)]


def _setup(topics: list[str]) -> list[Acl]:
    return [
        *_each("Create", "topic", topics),
        *_each("Describe", "topic", topics),
        *_each("DescribeConfigs", "topic", topics),
        *_each("AlterConfigs", "topic", topics),
        *_each("Write", "topic", [CONTRACTS, PLACES]),
        Acl("Read", "topic", PLACES),
        # To give each as many partitions as its gate's input.
        *_each("Alter", "topic", WAITING.values()),
        # Kafka asks for both of these before it gives a group its first offsets.
        *_each("Read", "topic", INPUT.values()),
        *_each("Read", "group", GATES),
    ]


def _operator(topics: list[str]) -> list[Acl]:
    """Whatever an operator decides goes through the database, but for an erasure, which must outlive it."""
    return [
        *_each("Read", "topic", topics),
        *_each("DescribeConfigs", "topic", topics),
        *_each("Describe", "group", [*GATES, *LEDGER_INPUT, JOURNAL]),
        Acl("Write", "transactional-id", DOCTOR),
        Acl("Write", "topic", ERASURES),
    ]


def _workers_ids(role: str) -> Acl:
    """A worker's id begins with the name of its slot."""
    return Acl("Write", "transactional-id", f"{role}-", prefixed=True)


def _each(operation: Operation, kind: Kind, names: Iterable[str]) -> list[Acl]:
    return [Acl(operation, kind, name) for name in names]


def _named(cluster: Cluster, grants: Iterable[Acl]) -> list[Acl]:
    return [grant._replace(name=cluster.name(grant.name)) for grant in grants]
