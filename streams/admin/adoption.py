"""An operator's word that a deployment may go on with topics that have been deleted, or made again."""

import time
from collections.abc import Callable, Collection, Sequence

from confluent_kafka.admin import OffsetSpec

from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion
from fivegate.streams.admin import topics
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka import identity
from fivegate.streams.kafka.cluster import KEYS, WAITING, Cluster
from fivegate.streams.kafka.identity import Identity

# Longer than a killed worker stays in its group by default.
_LEAVING_SECONDS = 15


def adopt(
    cluster: Cluster,
    registry: Registry,
    names: Sequence[str],
    rebuild_keys: Callable[[Sequence[Identity]], None],
    *,
    keep_offsets: bool = False,
) -> dict[str, Identity]:
    """Safe to run again if it is cut short. `rebuild_keys` gets the identities that their topic has had."""
    keys, entries = cluster.name(KEYS), topics.identity_entries(cluster, registry)
    histories = identity.histories(entries)
    for name in names:
        if name not in histories:
            raise SetupError(f"this deployment has no topic '{name}'{suggestion(name, histories)}")
    changed = identity.replaced(cluster, {name: histories[name][-1].topic_id for name in names})
    # The keys can also be lost from a topic that stays the same.
    if same := [name for name in names if name not in changed and name != keys]:
        raise SetupError(f"{same[0]} is the topic that this deployment already has")
    groups = {group: topic for group, topic in topics.gate_groups(cluster).items() if topic in names}
    beside = {"effect": KEYS} | WAITING
    _await_no_workers(cluster, [*groups, *(gate for gate, it in beside.items() if cluster.name(it) in names)])

    topics.set_up_topics(cluster)
    cluster.partitions_named(names)
    registry.catch_up()
    if topics.LAYOUT in registry.entries:
        topics.check_keyed(cluster, registry.entries[topics.LAYOUT])
    if keys in names:
        rebuild_keys(histories[keys])
    for group, topic in () if keep_offsets else groups.items():
        firsts = cluster.offsets(cluster.partitions_named([topic]), OffsetSpec.earliest())
        topics.set_offsets(cluster, group, firsts)
    ids = identity.topic_ids(cluster, names)
    adopted = {name: Identity(ids[name], histories[name][-1].generation + 1) for name in names}
    for name, its in adopted.items():
        entries |= its.entry(name)
    topics.record_identities(cluster, registry, entries)
    return adopted


def _await_no_workers(cluster: Cluster, groups: Collection[str]) -> None:
    deadline = time.monotonic() + _LEAVING_SECONDS
    while busy := [group for group in groups if cluster.members(group)]:
        if time.monotonic() > deadline:
            raise SetupError(f"the group {cluster.name(busy[0])} still has workers; stop them first")
        time.sleep(0.5)
