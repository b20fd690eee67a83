"""What waits at a gate, asked of the broker, so that it is true also while the gate is stuck.

It reads only the gate's own group and topics, which is all that a role may be allowed.
"""

import time
from collections import defaultdict
from contextlib import closing
from itertools import islice

from confluent_kafka.admin import OffsetSpec

from fivegate.streams.admin import waiting
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.kafka.cluster import WAITING, Cluster, Partition
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.telemetry.commit import LoopInput
from fivegate.streams.telemetry.instruments import Labels
from fivegate.streams.telemetry.metrics import Metrics

_COUNT_EXACTLY_BELOW = 100


class Backlog:
    def __init__(self, metrics: Metrics, cluster: Cluster, reader: Reader) -> None:
        self._metrics, self._cluster, self._reader = metrics, cluster, reader
        self.sources: list[LoopInput] = []
        # When each open transaction was first seen, by where it begins.
        self._open_since: dict[tuple[Partition, int], float] = {}

    def measure(self) -> None:
        lag: defaultdict[Labels, float] = defaultdict(float)
        oldest, blocked, open_since = lag.copy(), lag.copy(), {}
        cluster, counts = self._cluster, self._cluster.partition_counts()
        for source in self.sources.copy():
            gate = (source.gate,)
            topics = source.topic, *source.others
            partitions = [Partition(name, number) for name in topics for number in range(counts.get(name, 0))]
            committed = committed_offsets(cluster, source.group)
            firsts = cluster.offsets(partitions, OffsetSpec.earliest())
            # The end first: if the stable offset is still short of it later, a transaction is open.
            ends, stable = cluster.offsets(partitions), cluster.offsets(partitions, stable=True)
            for partition in partitions:
                start = max(firsts[partition], committed.get(partition, 0))
                count, age = self._readable(partition, start, stable[partition])
                held_back = max(ends[partition] - max(stable[partition], start), 0)
                lag[gate] += count + held_back
                oldest[gate] = max(oldest[gate], age)
                since = now = time.monotonic()
                if held_back:
                    transaction = partition, stable[partition]
                    since = open_since[transaction] = self._open_since.get(transaction, now)
                blocked[gate] = max(blocked[gate], now - since)
        self._open_since = open_since
        self._metrics.lag.replace(lag)
        self._metrics.oldest.replace(oldest)
        self._metrics.open_transaction.replace(blocked)
        self._measure_set_aside()

    def _measure_set_aside(self) -> None:
        records: dict[Labels, float] = {}
        oldest = records.copy()
        for gate in (source.group for source in self.sources.copy() if source.group in WAITING):
            lines = waiting.lines_of(self._cluster, self._reader, gate)
            now_ms = time.time_ns() // 10**6
            quiet = dict.fromkeys(self._cluster.settings.tables, (0, now_ms))
            for table, (count, since_ms) in (quiet | waiting.by_table(lines)).items():
                records[gate, table], oldest[gate, table] = count, max(now_ms - since_ms, 0) / 1000
        self._metrics.set_aside.replace(records)
        self._metrics.oldest_set_aside.replace(oldest)

    def _readable(self, partition: Partition, start: int, end: int) -> tuple[int, float]:
        """How many records wait, and the first one's age. Markers and aborted records take offsets too."""
        is_short = end - start < _COUNT_EXACTLY_BELOW
        with closing(self._reader.read({partition: start}, {partition: end})) as messages:
            times = [message.timestamp()[1] for message in islice(messages, None if is_short else 1)]
        if not times:
            return 0, 0
        age = time.time() - times[0] / 1000 if times[0] > 0 else 0
        return len(times) if is_short else end - start, age
