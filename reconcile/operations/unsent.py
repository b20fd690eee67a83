"""Which commands, by what Kafka knows, no reconciler can have sent."""

from collections.abc import Iterable
from contextlib import closing, suppress
from importlib.metadata import version

import orjson
from confluent_kafka import Message, TopicPartition

from fivegate.reconcile.horizon import read_horizons
from fivegate.reconcile.ledger.entries import Effect, plan_of
from fivegate.schemas.records.record import Record
from fivegate.streams.kafka.cluster import COMMANDS, REQUEST_SECONDS, Cluster, Partition, fault, kafka_faults
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of

_RELEASE = version("fivegate")


class Unsent:
    def __init__(self, cluster: Cluster, reader: Reader, topic_id: str) -> None:
        self._systems = cluster.settings.systems
        self._horizons = read_horizons(cluster, reader, topic_id)
        self.committed = _committed(cluster, cluster.partitions([COMMANDS]))
        # False once something that it took for unsent has proved sent, as after a reset of the offsets.
        self.is_trusted = True

    def has_command(self, record: Record, message: Message) -> bool:
        # Release 0.1.0 sent before it committed, and wrote no horizon.
        if _is_of_another_release(record):
            return False
        name = plan_of(record)["system"]
        trial = self._systems[name].trial if name in self._systems else None
        place = partition_of(message).number, offset_of(message)
        return all(self._has(system, *place) for system in (name, *([trial.system] if trial else ())))

    def has_effect(self, effect: Effect) -> bool:
        if effect.state != "ready" or effect.read_partition is None or effect.read_offset is None:
            return False
        return self._has(effect.system, effect.read_partition, effect.read_offset)

    def _has(self, system: str, partition: int, offset: int) -> bool:
        """Either record may have been lost, and then says nothing."""
        is_unread = partition in self.committed and offset >= self.committed[partition]
        is_beyond = bool(self._horizons) and offset >= self._horizons.get((system, partition), 0)
        return self.is_trusted and (is_unread or is_beyond)


def _committed(cluster: Cluster, partitions: Iterable[Partition]) -> dict[int, int]:
    """Waits out any transaction that has offsets pending, since its commands may have been sent."""
    with kafka_faults(), closing(cluster.consumer("reconcile")) as consumer:
        found = consumer.committed(
            [TopicPartition(*each) for each in partitions], timeout=3 * REQUEST_SECONDS
        )
    if errors := [each.error for each in found if each.error is not None]:
        raise fault(errors[0])
    return {each.partition: each.offset for each in found if each.offset >= 0}


def _is_of_another_release(record: Record) -> bool:
    with suppress(orjson.JSONDecodeError, LookupError):
        return bool(orjson.loads(record.entries_json[-1])["fivegate"] != _RELEASE)
    return True
