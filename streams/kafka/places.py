"""A lasting copy of the gates' offsets. Kafka drops those of a group that has been empty for 7 days."""

from collections.abc import Collection, Mapping

from confluent_kafka.admin import OffsetSpec

from fivegate.streams.kafka.cluster import PLACES, Cluster, Partition
from fivegate.streams.kafka.identity import topic_ids
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.transactions import Write


def writes(
    cluster: Cluster, group: str, offsets: Mapping[Partition, int], ids: Mapping[str, str]
) -> list[Write]:
    """For the transaction that commits these offsets. Each holds only in the topic that has that id."""
    return [Write(*entry, None, 0) for entry in _entries(cluster, group, offsets, ids)]


def store(cluster: Cluster, group: str, offsets: Mapping[Partition, int], ids: Mapping[str, str]) -> None:
    """For offsets that were set outside any transaction."""
    cluster.store(_entries(cluster, group, offsets, ids))


def recall(cluster: Cluster, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
    """The group's last committed offsets, for those of the partitions that it has had."""
    stored = latest(cluster, {_key(group, partition) for partition in partitions})
    ids, offsets = topic_ids(cluster, {partition.topic for partition in partitions}), {}
    for partition in partitions:
        offset, _, topic_id = stored.get(_key(group, partition), b"").decode().partition(" ")
        if topic_id == ids.get(partition.topic):
            offsets[partition] = int(offset)
    return offsets


def latest(cluster: Cluster, keys: Collection[bytes]) -> dict[bytes, bytes]:
    partition = Partition(cluster.name(PLACES), 0)
    if not (keys and topic_ids(cluster, [partition.topic])):
        return {}
    firsts, ends = cluster.offsets([partition], OffsetSpec.earliest()), cluster.offsets([partition])
    with Reader(cluster) as reader:
        return {key: it.value() or b"" for key, it in reader.latest(keys, firsts, ends)[partition].items()}


def _entries(
    cluster: Cluster, group: str, offsets: Mapping[Partition, int], ids: Mapping[str, str]
) -> list[tuple[str, bytes, bytes]]:
    topic = cluster.name(PLACES)
    return [(topic, _key(group, it), f"{offset} {ids[it.topic]}".encode()) for it, offset in offsets.items()]


def _key(group: str, partition: Partition) -> bytes:
    return f"{group} {partition.topic} {partition.number}".encode()
