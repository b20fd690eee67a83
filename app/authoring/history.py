"""Recorded submissions, each with the time at which it is to be judged."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import orjson
from confluent_kafka.admin import OffsetSpec

from fivegate.authoring.backtest import Recorded
from fivegate.schemas.values import parse_time
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import Cluster, Partition
from fivegate.streams.kafka.reader import Reader, partition_of
from fivegate.streams.stages.arrivals import unpack


def from_topics(
    cluster: Cluster, reader: Reader, start: datetime, end: datetime | None
) -> Iterator[Recorded]:
    """What the structure gate's topics took from `start` until just before `end`. No group is joined."""
    by_topic, now = {feed.topic: feed for feed in feeds(cluster)}, datetime.now(UTC)
    partitions = cluster.partitions_named(list(by_topic))
    ends = cluster.offsets(partitions) | (_first_since(cluster, partitions, end) if end else {})
    for message in reader.read(_first_since(cluster, partitions, start), ends):
        yield unpack(cluster, by_topic[partition_of(message).topic], message, now)


def _first_since(cluster: Cluster, partitions: list[Partition], time: datetime) -> dict[Partition, int]:
    """Partitions with no record since then are left out."""
    offsets = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(time)))
    return {partition: offset for partition, offset in offsets.items() if offset >= 0}


def time_of(submission: bytes) -> datetime | None:
    """A submission holds no time of its own. The nearest is when its last source was retrieved."""
    with suppress(ValueError, TypeError, KeyError):
        return max(
            parse_time(it["retrieved_at"])
            for it in orjson.loads(submission)["sources"]
            if "retrieved_at" in it
        )
    return None
