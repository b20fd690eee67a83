"""How far a deployment has got: what waits at each gate, and what has come out."""

from datetime import datetime
from typing import NamedTuple

from confluent_kafka.admin import OffsetSpec

from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import JsonObject
from fivegate.streams.admin import waiting
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import INPUT, LEDGER_INPUT, WAITING, Cluster
from fivegate.streams.kafka.reader import Reader

_COUNT_EXACTLY_BELOW = 1000
_BEFORE_CONTRACT = ("bad_envelope", "unknown_contract", "tenant_not_allowed")


class GateProgress(NamedTuple):
    workers: int
    # With those that wait for a table.
    lag: int
    waiting: int = 0


def of_groups(cluster: Cluster, reader: Reader) -> tuple[dict[str, GateProgress], dict[str, GateProgress]]:
    """Of each gate, and of each input. The structure gate's covers every topic that it reads."""
    fed = {feed.topic: gate_progress(cluster, reader, feed.group, feed.topic) for feed in feeds(cluster)}
    workers = next((each.workers for each in fed.values()), 0)
    gates = {"structure": GateProgress(workers, sum(each.lag for each in fed.values()))}
    later = {str(gate): INPUT[gate] for gate in GATES[1:]}
    if cluster.settings.systems:
        later["reconcile"] = LEDGER_INPUT["reconcile"]
    for group, topic in later.items():
        gates[group] = gate_progress(cluster, reader, group, cluster.name(topic))
    return gates, {topic: fed[topic] for topic in cluster.settings.inputs}


def gate_progress(cluster: Cluster, reader: Reader, group: str, *topics: str) -> GateProgress:
    partitions = cluster.partitions_named(topics)
    starts = cluster.offsets(partitions, OffsetSpec.earliest()) | committed_offsets(cluster, group)
    ends = cluster.offsets(partitions)
    lag = sum(end - starts[partition] for partition, end in ends.items())
    if lag < _COUNT_EXACTLY_BELOW:
        # Transaction markers take up offsets too, so an idle gate would seem to be behind.
        lag = sum(1 for _ in reader.read({partition: starts[partition] for partition in ends}, ends))
    aside = sum(line.count for line in waiting.lines_of(cluster, reader, group))
    return GateProgress(cluster.members(group), lag + aside, aside)


def awaited_tables(cluster: Cluster, reader: Reader) -> list[JsonObject]:
    """What the waiting records wait for."""
    return [
        {"gate": gate, "table": table, "records": records, "since": wire.from_milliseconds(since_ms)}
        for gate in WAITING
        for table, (records, since_ms) in waiting.by_table(waiting.lines_of(cluster, reader, gate)).items()
    ]


def count_outcomes(
    cluster: Cluster, reader: Reader, since: datetime
) -> tuple[dict[str, int], list[JsonObject]]:
    """The number of each outcome; and of each first reason, the commonest first, with an example."""
    partitions = cluster.partitions(OUTCOMES)
    ends = cluster.offsets(partitions)
    firsts = cluster.offsets(partitions, OffsetSpec.for_timestamp(wire.to_milliseconds(since)))
    totals: dict[str, int] = dict.fromkeys(OUTCOMES, 0)
    causes: dict[tuple[object, ...], JsonObject] = {}
    for message in reader.read({partition: first for partition, first in firsts.items() if first >= 0}, ends):
        outcome = cluster.outcomes.read(message)
        totals[outcome["outcome"]] += 1
        for reason in outcome["reasons"][:1]:
            # Until a contract has judged the record, its name is whatever the producer wrote.
            contract = outcome["contract"] if reason["code"] not in _BEFORE_CONTRACT else None
            kind = {"outcome": outcome["outcome"], "contract": contract, "code": reason["code"]}
            example = {"id": outcome["id"], "path": reason["path"], "message": reason["message"]}
            cause = causes.setdefault(tuple(kind.values()), kind | {"count": 0, "example": example})
            cause["count"] += 1
    return totals, sorted(causes.values(), key=lambda cause: -cause["count"])
