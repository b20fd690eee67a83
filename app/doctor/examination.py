"""The checks in their order. One that could only repeat an earlier failure is left out."""

from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

from fivegate.doctor import brokers, doors, stores
from fivegate.doctor.findings import Check, Diagnosis, attempt
from fivegate.doctor.topics import TopicChecks
from fivegate.store.files import Definitions
from fivegate.streams.kafka.cluster import Cluster


def examine(
    root: Path, cluster: Cluster, definitions: Definitions, *, reconciles: bool
) -> Iterator[tuple[str, Diagnosis]]:
    """Each finding, with the name of its check. `reconciles` says whether the project needs a ledger."""
    topics, has_topics = TopicChecks(cluster), False
    if (yield from _run("kafka", partial(brokers.reach, cluster))):
        yield from _run("encryption", partial(brokers.encryption, cluster))
        yield from _run("access", partial(brokers.access, cluster))
        yield from _run("transactions", partial(brokers.transactions, cluster))
        yield from _run("brokers", partial(brokers.broker_settings, cluster))
        has_topics = yield from _run("topics", topics.exist)
    if has_topics:
        yield from _run("topic settings", topics.settings)
        yield from _run("retention", topics.retention)
        yield from _run("trimming", topics.trimming)
        yield from _run("replication", topics.replication)
        yield from _run("partitions", topics.partitions)
        yield from _run("contracts", partial(topics.published, definitions))
        yield from _run("offsets", topics.offsets)
        yield from _run("workers", partial(topics.workers, reconciles))
        yield from _run("upgrade", topics.upgrade)
    if reconciles:
        yield from _run("database", partial(stores.database, root, cluster, has_topics=has_topics))
    for name in cluster.settings.tables:
        yield from _run(f"table {name}", partial(stores.table, root, cluster, name))
    for name in cluster.settings.systems:
        yield from _run(f"system {name}", partial(stores.system, root, cluster, name))
    for name in cluster.settings.mcp_systems:
        yield from _run(f"tools {name}", partial(doors.mcp_tools, root, cluster.settings, definitions, name))
    if "api" in cluster.settings.model_fields_set:
        yield from _run("api", partial(doors.api, cluster.settings))


def _run(name: str, check: Check) -> Generator[tuple[str, Diagnosis], None, bool]:
    """Returns whether nothing failed."""
    findings = list(attempt(check))
    yield from ((name, finding) for finding in findings)
    return all(finding.status != "failed" for finding in findings)
