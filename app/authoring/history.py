"""Recorded submissions, each with the time at which it is to be judged."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import orjson
from confluent_kafka.admin import OffsetSpec

from fivegate.schemas.record import Arrival
from fivegate.schemas.values import parse_time
from fivegate.streams import wire
from fivegate.streams.cluster import RAW, Cluster
from fivegate.streams.reader import Reader
from fivegate.streams.stages import _arrival as arrival_of


def from_topic(cluster: Cluster, reader: Reader, start: datetime, end: datetime | None) -> Iterator[Arrival]:
    """What reached the broker from `start` until just before `end`. No group is joined."""
    partitions = cluster.partitions([RAW])
    ends = cluster.offsets(partitions)
    starts = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(start)))
    if end is not None:
        later = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(end)))
        ends |= {partition: offset for partition, offset in later.items() if offset >= 0}
    now = datetime.now(UTC)
    for message in reader.read({each: offset for each, offset in starts.items() if offset >= 0}, ends):
        yield arrival_of(message, now)


def time_of(submission: bytes) -> datetime | None:
    """A submission holds no time of its own. The nearest is when its last source was retrieved."""
    with suppress(ValueError, TypeError, KeyError):
        return max(parse_time(source["retrieved_at"]) for source in orjson.loads(submission)["sources"])
    return None
