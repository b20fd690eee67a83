"""The `waiting.` topics, where a gate keeps the records that need a table which is down or slow.

Each partition belongs to the owner of the same partition of the gate's input. A record is there as it came,
under a ticket. Every transaction that changes what waits ends with a tally, and the last tally counts.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TypeAlias

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec
from msgspec import DecodeError, Struct, json

from fivegate.streams.kafka.cluster import REQUEST_SECONDS, WAITING, Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of

TALLY_KEY = b"tally"

# Records that wait for the same tables wait in line. These are the tables' names, sorted.
Lane: TypeAlias = tuple[str, ...]


class Ticket(Struct, frozen=True):
    """A waiting record's Kafka key."""

    lane: Lane
    # The order in which a partition's records first came. A record keeps it when it changes lanes.
    turn: int
    action_key: str | None


class Line(Struct):
    """What waits in one lane of one partition: that lane's records from `offset` on."""

    lane: Lane
    offset: int
    count: int
    # None of them joined the line before this.
    since_ms: int
    # Their contracts' ids, and perhaps more.
    contracts: set[str]


class Tally(Struct):
    next_turn: int = 0
    lines: list[Line] = []

    def line(self, lane: Lane) -> Line | None:
        return next((line for line in self.lines if line.lane == lane), None)


encode = json.Encoder().encode
_decode_ticket, _decode_tally = json.Decoder(Ticket).decode, json.Decoder(Tally).decode


def ticket_of(message: Message) -> Ticket | None:
    """None for a tally."""
    try:
        return _decode_ticket(message.key() or b"")
    except DecodeError:
        return None


def partitions_of(cluster: Cluster, gate: str) -> list[Partition]:
    """None for a gate that reads no table, or in a deployment that has yet to be upgraded."""
    if gate not in WAITING:
        return []
    topic = cluster.name(WAITING[gate])
    return [Partition(topic, number) for number in range(cluster.partition_counts().get(topic, 0))]


def read_tallies(
    cluster: Cluster, reader: Reader, partitions: Collection[Partition], timeout: float = REQUEST_SECONDS
) -> tuple[dict[Partition, Tally], dict[Partition, int]]:
    """With the offsets up to which they hold."""
    ends = cluster.offsets(partitions)
    return {each: _tally(last) for each, last in _last_tallies(cluster, reader, ends, timeout).items()}, ends


def spent(cluster: Cluster, gate: str) -> dict[Partition, int]:
    """The offsets before which nothing waits any more."""
    with Reader(cluster) as reader:
        lasts = _last_tallies(cluster, reader, cluster.offsets(partitions_of(cluster, gate)))
    return {
        partition: min((line.offset for line in _tally(last).lines), default=offset_of(last) + 1)
        for partition, last in lasts.items()
        if last is not None
    }


def lines_of(cluster: Cluster, reader: Reader, gate: str) -> list[Line]:
    tallies, _ = read_tallies(cluster, reader, partitions_of(cluster, gate))
    return [line for tally in tallies.values() for line in tally.lines]


def by_table(lines: Iterable[Line]) -> dict[str, tuple[int, int]]:
    """How many records wait for each, and since when. One that needs two tables counts for both."""
    found: dict[str, tuple[int, int]] = {}
    for line in lines:
        for table in line.lane:
            count, since_ms = found.get(table, (0, line.since_ms))
            found[table] = count + line.count, min(since_ms, line.since_ms)
    return dict(sorted(found.items()))


def starts_of(tallies: Mapping[Partition, Tally]) -> dict[Partition, int]:
    return {it: min(line.offset for line in tally.lines) for it, tally in tallies.items() if tally.lines}


def still_waiting(
    messages: Iterable[Message], tallies: Mapping[Partition, Tally]
) -> Iterator[tuple[Ticket, Message]]:
    for message in messages:
        if (ticket := ticket_of(message)) is not None:
            line = tallies[partition_of(message)].line(ticket.lane)
            if line is not None and offset_of(message) >= line.offset:
                yield ticket, message


def _last_tallies(
    cluster: Cluster, reader: Reader, ends: Mapping[Partition, int], timeout: float = REQUEST_SECONDS
) -> dict[Partition, Message | None]:
    found = reader.latest([TALLY_KEY], cluster.offsets(ends, OffsetSpec.earliest()), ends, timeout)
    return {partition: by_key.get(TALLY_KEY) for partition, by_key in found.items()}


def _tally(message: Message | None) -> Tally:
    return Tally() if message is None else _decode_tally(message.value() or b"")
