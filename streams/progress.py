"""How far a deployment has got: what waits at each gate, and what has come out."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from confluent_kafka.admin import OffsetSpec

from fivegate.schemas.outcome import OUTCOMES
from fivegate.streams import wire
from fivegate.streams.cluster import Cluster
from fivegate.streams.reader import Reader
from fivegate.streams.topics import committed_offsets

_COUNT_EXACTLY_BELOW = 1000


class GateProgress(NamedTuple):
    workers: int
    lag: int


def gate_progress(cluster: Cluster, reader: Reader, group: str, topic: str) -> GateProgress:
    partitions = cluster.partitions([topic])
    starts = cluster.offsets(partitions, OffsetSpec.earliest()) | committed_offsets(cluster, group)
    ends = cluster.offsets(partitions)
    lag = sum(end - starts[partition] for partition, end in ends.items())
    if lag < _COUNT_EXACTLY_BELOW:
        # Transaction markers take up offsets too, so an idle gate would seem to be behind.
        lag = sum(1 for _ in reader.read({partition: starts[partition] for partition in ends}, ends))
    return GateProgress(cluster.members(group), lag)


def count_outcomes(cluster: Cluster, reader: Reader, since: datetime) -> dict[str, Counter[str]]:
    """For each outcome, how many records had each first reason. An accepted one counts under ""."""
    partitions = cluster.partitions(OUTCOMES)
    ends = cluster.offsets(partitions)
    firsts = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(since)))
    counts: dict[str, Counter[str]] = {outcome: Counter() for outcome in OUTCOMES}
    for message in reader.read({partition: first for partition, first in firsts.items() if first >= 0}, ends):
        outcome = cluster.outcomes.read(message)
        counts[outcome["outcome"]][outcome["reasons"][0]["code"] if outcome["reasons"] else ""] += 1
    return counts
