"""The cluster: whether it answers, how it is secured, and what it does with transactions and offsets."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)

from fivegate.doctor.findings import Diagnosis, or_else, some
from fivegate.streams.admin.acls import DOCTOR, role_grants
from fivegate.streams.kafka import msk_iam
from fivegate.streams.kafka.cluster import RAW, REQUEST_SECONDS, Cluster, fault, kafka_faults
from fivegate.streams.kafka.transactions import TRANSACTION_SECONDS

_REMEDIES = {
    KafkaError._AUTHENTICATION: "correct the sasl.* settings; a secret made from a file may end in a newline",
    KafkaError._SSL: "set ssl.ca.location to the brokers' CA, and use a name that their certificate has",
    KafkaError._RESOLVE: "correct kafka.servers, or the brokers' advertised.listeners",
}
_UNREACHABLE = "check kafka.servers and the network, and that security.protocol is that of the listener"
_AS_OPERATOR = "run this as the operator role of `fivegate topics acls`"
_WEEK_MINUTES = 7 * 24 * 60
# What a managed cluster may answer when asked about itself.
_NOT_OFFERED = (
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
)


def reach(cluster: Cluster) -> Iterator[Diagnosis]:
    """A request only times out. The cause goes to the client's error callback."""
    errors: list[KafkaError] = []
    with kafka_faults():
        client = cluster.producer(error_cb=errors.append)
    deadline = time.monotonic() + REQUEST_SECONDS
    while time.monotonic() < deadline and not any(error.code() in _REMEDIES for error in errors):
        with suppress(KafkaException):
            brokers = len(client.list_topics(timeout=1).brokers)
            yield Diagnosis("ok", f"{brokers} broker{'s' * (brokers != 1)}, by way of {cluster.servers}")
            return
        client.poll(0)
    cause = min(errors, key=lambda error: error.code() not in _REMEDIES, default=None)
    if cause is None:
        yield Diagnosis("failed", f"no answer from {cluster.servers}", _UNREACHABLE)
    else:
        yield Diagnosis("failed", cause.str(), _REMEDIES.get(cause.code(), _UNREACHABLE))


def encryption(cluster: Cluster) -> Iterator[Diagnosis]:
    client = {name: str(value).lower() for name, value in cluster.settings.kafka.client.items()}
    if not client.get("security.protocol", "sasl_ssl" if msk_iam.is_chosen(client) else "").endswith("ssl"):
        yield Diagnosis("warning", "records cross the network as plain text", "use a listener with TLS")
    elif client.get("enable.ssl.certificate.verification") in ("false", "f", "0") or (
        client.get("ssl.endpoint.identification.algorithm") == "none"
    ):
        yield Diagnosis("warning", "the brokers' identity is not checked", "set ssl.ca.location instead")
    else:
        yield Diagnosis("ok", "TLS, with the brokers' certificates checked")


def access(cluster: Cluster) -> list[Diagnosis]:
    """Principals may have any name, so a topic's writers are counted against the roles that write it."""
    if msk_iam.is_chosen(cluster.settings.kafka.client):
        remedy = "give each role an IAM policy with what `fivegate topics acls` lists"
        return [Diagnosis("skipped", "IAM decides access, and Kafka cannot show its policies", remedy)]
    roles = Counter(
        grant.name
        for grants in role_grants(cluster).values()
        for grant in grants
        if (grant.operation, grant.kind) == ("Write", "topic") and grant.name != cluster.name(RAW)
    )
    try:
        writers = {topic: _writers(cluster, topic) for topic in roles}
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() == KafkaError.CLUSTER_AUTHORIZATION_FAILED:
            return [Diagnosis("skipped", "this client may not list ACLs", _AS_OPERATOR)]
        if error.code() in _NOT_OFFERED:
            return [Diagnosis("skipped", "this cluster does not list ACLs")]
        if error.code() == KafkaError.SECURITY_DISABLED:
            remedy = "turn on the cluster's authorizer, and apply `fivegate topics acls`"
            return [Diagnosis("warning", "the cluster has no ACLs, so any client can skip a gate", remedy)]
        raise fault(error) from None
    problems = [
        Diagnosis(
            "warning",
            f"{', '.join(sorted(names))} may write {topic}",
            "leave only the writers that `fivegate topics acls` lists",
        )
        for topic, names in writers.items()
        if len(names) > roles[topic] or "User:*" in names
    ]
    if bare := [topic for topic, names in writers.items() if not names]:
        problems.append(
            Diagnosis("warning", f"no ACL names a writer of {some(bare)}", "apply `fivegate topics acls`")
        )
    if in_all := set.intersection(*writers.values()):
        detail = f"{some(in_all)} may write every topic, and so skip a gate"
        problems = [
            Diagnosis("warning", detail, "give each role its own principal, by `fivegate topics acls`")
        ]
    return or_else(problems, "no topic after raw has more writers than it needs")


def transactions(cluster: Cluster) -> Iterator[Diagnosis]:
    try:
        cluster.producer(
            transactional_id=cluster.name(DOCTOR), transaction_timeout_ms=TRANSACTION_SECONDS * 1000
        ).init_transactions(REQUEST_SECONDS)
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            yield Diagnosis("skipped", f"this client may not use the id {cluster.name(DOCTOR)}", _AS_OPERATOR)
            return
        yield Diagnosis(
            "failed",
            error.str(),
            "the cluster needs as many live brokers as transaction.state.log.replication.factor, "
            f"and a transaction.max.timeout.ms of at least {TRANSACTION_SECONDS * 1000}",
        )
    else:
        yield Diagnosis("ok", "a coordinator answers")


def broker_settings(cluster: Cluster) -> list[Diagnosis]:
    try:
        broker = ConfigResource(
            "broker", str(min(cluster.admin.list_topics(timeout=REQUEST_SECONDS).brokers))
        )
        config = cluster.admin.describe_configs([broker], request_timeout=REQUEST_SECONDS)[broker].result()
    except KafkaException as exception:
        if exception.args[0].code() == KafkaError.CLUSTER_AUTHORIZATION_FAILED:
            return [Diagnosis("skipped", "this client may not read the brokers' settings", _AS_OPERATOR)]
        if exception.args[0].code() in _NOT_OFFERED:
            return [Diagnosis("skipped", "this cluster does not show its brokers' settings")]
        raise fault(exception.args[0]) from None
    least = {
        "transaction.state.log.replication.factor": (3, "a lost broker can take open transactions with it"),
        "transaction.state.log.min.isr": (2, "a commit can rest on one broker"),
        "offsets.topic.replication.factor": (3, "a lost broker can take the gates' offsets with it"),
        "offsets.retention.minutes": (_WEEK_MINUTES, "a gate that stops for longer loses its place"),
    }
    problems = (
        Diagnosis("warning", f"{name} is {config[name].value}, so {risk}", f"raise it to {needed}")
        for name, (needed, risk) in least.items()
        if name in config and int(config[name].value) < needed
    )
    return or_else(problems, "transactions and offsets outlive a broker")


def _writers(cluster: Cluster, topic: str) -> set[str]:
    # The library's types leave out the None that means anyone.
    anyone: Any = None
    # MATCH also finds the prefixes and wildcards that cover the topic.
    resource = ResourceType.TOPIC, topic, ResourcePatternType.MATCH
    wanted = AclBindingFilter(*resource, anyone, anyone, AclOperation.ANY, AclPermissionType.ALLOW)
    found = cluster.admin.describe_acls(wanted, request_timeout=REQUEST_SECONDS).result()
    return {each.principal for each in found if each.operation in (AclOperation.WRITE, AclOperation.ALL)}
