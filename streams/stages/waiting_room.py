"""What waits in one worker's partitions, and the writes that change it. It does no I/O with Kafka."""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, Message
from msgspec import Struct

from fivegate.streams.admin.waiting import TALLY_KEY, Lane, Line, Tally, Ticket, encode
from fivegate.streams.kafka.cluster import Partition
from fivegate.streams.kafka.reader import offset_of, partition_of
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.stages.order import Order


class Judgement(Struct, gc=False):
    message: Message
    action_key: str | None
    contract: str | None
    # Or else the tables that it must wait for.
    result: Write | Lane


class Mark(NamedTuple):
    """A place in a line."""

    offset: int
    since_ms: int


class WaitingRoom:
    """It changes as the writes are made, so it must be discarded unless they are all committed."""

    def __init__(self, tallies: Mapping[Partition, Tally], ends: Mapping[Partition, int]) -> None:
        self.tallies = tallies
        self._partitions = {partition.number: partition for partition in tallies}
        # Past every record that has left a line, and before any that will be written.
        self._floors = dict(ends)
        self._changed: set[Partition] = set()
        self.order = Order()
        # Whether `order` has all that waited before this worker came.
        self.is_ordered = not self.lanes()

    def lanes(self) -> set[Lane]:
        return {line.lane for tally in self.tallies.values() for line in tally.lines}

    def lines(self, lane: Lane) -> dict[Partition, Line]:
        return {partition: line for partition, tally in self.tallies.items() if (line := tally.line(lane))}

    def admit(self, judgements: Iterable[Judgement]) -> list[Write]:
        """For records from the gate's input. One waits if it must, or if an earlier attempt does."""
        writes = []
        concerned = {id for tally in self.tallies.values() for line in tally.lines for id in line.contracts}
        for each in judgements:
            result = each.result
            if concerned and each.action_key and _contract_id(each) in concerned:
                result = self._behind_earlier(each)
            if isinstance(result, Write):
                writes.append(result)
                continue
            partition = self._partitions[partition_of(each.message).number]
            tally = self.tallies[partition]
            writes.append(self._join(partition, Ticket(result, tally.next_turn, each.action_key), each))
            tally.next_turn += 1
            concerned.add(_contract_id(each))
        return writes

    def release(
        self, partition: Partition, lane: Lane, heads: Sequence[tuple[Ticket, Judgement]], reached: Mark
    ) -> list[Write]:
        """`heads` are all of the line's records before `reached`. They leave it, until one has to stay."""
        writes, line = [], self.lines(lane)[partition]
        for ticket, each in heads:
            ahead = self.order.lane_ahead(partition.number, ticket.action_key, ticket.turn)
            if ahead is not None:
                onward = ahead
            elif isinstance(each.result, Write):
                onward = None
                writes.append(each.result)
                self.order.remove(partition.number, ticket)
            elif set(each.result) <= set(lane):
                reached = Mark(offset_of(each.message), each.message.timestamp()[1])
                break
            else:
                # Lanes only widen, or a record that needs two slow tables would go to and fro for ever.
                onward = tuple(sorted({*lane, *each.result}))
            if onward is not None:
                writes.append(self._join(partition, Ticket(onward, ticket.turn, ticket.action_key), each))
            line.count -= 1
        if reached.offset > line.offset:
            line.offset, line.since_ms = reached
            self._raise_floor(partition, reached.offset)
            self._changed.add(partition)
        if not line.count:
            self.tallies[partition].lines.remove(line)
        return writes

    def new_tallies(self) -> list[Write]:
        """A transaction's last writes."""
        changed, self._changed = self._changed, set()
        return [
            Write(it.topic, TALLY_KEY, encode(self.tallies[it]), None, it.number, partial(self._tallied, it))
            for it in changed
        ]

    def _behind_earlier(self, each: Judgement) -> Write | Lane:
        if (partition := self._partitions.get(partition_of(each.message).number)) is None:
            return each.result
        turn = self.tallies[partition].next_turn
        if (ahead := self.order.lane_ahead(partition.number, each.action_key, turn)) is not None:
            return ahead
        # In doubt it waits for no table. No lane moves until the order is known.
        return () if isinstance(each.result, Write) and not self.is_ordered else each.result

    def _join(self, partition: Partition, ticket: Ticket, each: Judgement) -> Write:
        tally = self.tallies[partition]
        if (line := tally.line(ticket.lane)) is None:
            line = Line(ticket.lane, self._floors[partition], 0, time.time_ns() // 10**6, set())
            tally.lines.append(line)
        line.count += 1
        line.contracts.add(_contract_id(each))
        self.order.put([(partition.number, ticket)])
        self._changed.add(partition)
        return Write(partition.topic, encode(ticket), each.message.value(), None, partition.number)

    def _tallied(self, partition: Partition, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self._raise_floor(partition, offset_of(message) + 1)

    def _raise_floor(self, partition: Partition, offset: int) -> None:
        self._floors[partition] = max(self._floors[partition], offset)


def _contract_id(each: Judgement) -> str:
    """All attempts at an intent have it in common."""
    return (each.contract or "").partition("@")[0]
