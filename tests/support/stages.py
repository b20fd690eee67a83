"""A gate that reads tables, with its `waiting` topic in memory."""

from confluent_kafka import Message

from fivegate.streams.kafka.cluster import WAITING, Cluster, Partition
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.stages.gates import ROW_STAGES
from fivegate.streams.stages.lookups import Lookups


class Topic(Cluster, Reader):
    """Stands in for both. As in Kafka, a marker follows each transaction, and aborted records leave gaps."""

    def __init__(self, gate, settings, partitions=1):
        Cluster.__init__(self, "", settings)
        self.topic = self.name(WAITING[gate])
        self.logs = {Partition(self.topic, number): [] for number in range(partitions)}
        self.firsts = dict.fromkeys(self.logs, 0)

    def commit(self, writes, *, aborted=False):
        """Returns the writes to other topics."""
        ours = [write for write in writes if write.topic == self.topic]
        for it in ours:
            log = self.logs[it.topic, it.partition]
            message = Message(it.topic, it.partition, len(log), it.key, it.value, timestamp=(1, len(log)))
            log.append(None if aborted else message)
            if it.on_delivery:
                it.on_delivery(None, message)
        for number in {write.partition for write in ours}:
            self.logs[self.topic, number].append(None)
        return [write for write in writes if write.topic != self.topic and not aborted]

    def partition_counts(self):
        return {self.topic: len(self.logs)}

    def offsets(self, partitions, which=None):
        return {each: self.firsts[each] if which else len(self.logs[each]) for each in partitions}

    def read(self, starts, ends, timeout=None):
        for each, start in starts.items():
            kept = self.logs[each][max(start, self.firsts[each]) : ends[each]]
            yield from (message for message in kept if message is not None)

    def __exit__(self, *_):
        pass


def row_stage(gate, settings, registry, fetch=None, partitions=1):
    topic = Topic(gate, settings, partitions)
    lookups = Lookups(fetch, lambda *_: None if fetch else {})
    stage = ROW_STAGES[gate](gate, topic, registry, lookups, False, topic)
    stage.assigned(range(partitions))
    return stage
