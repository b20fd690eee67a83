"""Removes from a gate's input what that gate has consumed. Retention cannot tell that from what waits."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import TopicPartition

from fivegate.schemas.errors import FivegateError, SetupError
from fivegate.streams.admin import waiting
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.kafka.cluster import REQUEST_SECONDS, WAITING, Cluster, Partition

_PERIOD_SECONDS = 60.0
_LAST_TURN_SECONDS = 2

log = logging.getLogger(__name__)


class Trimmer:
    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        self._cluster, self._group, self._topic = cluster, group, topic
        self._topic_id: str | None = None
        self._earlier: dict[Partition, int] = {}
        self._trimmed: dict[Partition, int] = {}

    def trim(self) -> None:
        """Up to what was committed at the last call too, so that a broker has had time to store that."""
        cluster, name = self._cluster, self._cluster.name(self._topic)
        is_waiting = self._topic in WAITING.values()
        committed = (waiting.spent if is_waiting else committed_offsets)(cluster, self._group)
        earlier, self._earlier = self._earlier, committed
        topic_id = cluster.topic_id(self._topic)
        self._topic_id = self._topic_id or topic_id
        if topic_id != self._topic_id:
            raise SetupError("it has been made again, so the group's offsets may be the old one's")
        ends = {it: min(end, earlier.get(it, 0)) for it, end in committed.items() if it.topic == name}
        if due := [TopicPartition(*it, end) for it, end in ends.items() if end > self._trimmed.get(it, 0)]:
            cluster.ask(lambda admin: admin.delete_records(due, request_timeout=REQUEST_SECONDS))
            self._trimmed |= ends


@contextmanager
def trimming(cluster: Cluster, group: str, topic: str) -> Iterator[None]:
    """In a thread with its own clients. A failure costs only disk, so it never stops the gate."""
    trimmer, closing = Trimmer(Cluster(cluster.servers, cluster.settings), group, topic), threading.Event()

    def repeat() -> None:
        has_failed = False
        while not closing.wait(_PERIOD_SECONDS):
            try:
                trimmer.trim()
                has_failed = False
            except FivegateError as cause:
                if not has_failed:
                    log.warning("Consumed records stay in %s: %s", cluster.name(topic), cause)
                has_failed = True

    thread = threading.Thread(target=repeat, name="trimming", daemon=True)
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join(_LAST_TURN_SECONDS)
