"""An admin client remembers leaders and coordinators. The fault suite moves real ones."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID, KafkaError, KafkaException
from confluent_kafka.admin import OffsetSpec

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster, Partition


class Stale:
    def __init__(self, code):
        self._answer = Future()
        self._answer.set_exception(KafkaException(KafkaError(code)))

    def __getattr__(self, _):
        return lambda *_, **__: {None: self._answer}


def test_a_leader_or_coordinator_that_has_moved_is_no_outage(deployment):
    deployment.command("publish")
    cluster = Cluster(deployment.servers, files.read_settings(deployment.root))
    partitions = cluster.partitions(["raw"])
    for moved, question, answer in [
        (KafkaError.FENCED_LEADER_EPOCH, lambda: cluster.offsets(partitions), dict.fromkeys(partitions, 0)),
        (KafkaError.NOT_COORDINATOR, lambda: cluster.members("structure"), 0),
    ]:
        cluster.admin = Stale(moved)
        assert question() == answer
        cluster.admin = Stale(KafkaError._TIMED_OUT)
        with pytest.raises(Unavailable):
            question()
        assert question() == answer


@pytest.mark.parametrize("which", [None, OffsetSpec.earliest(), OffsetSpec.for_timestamp(1)])
def test_a_missing_offset_is_an_outage_and_not_an_empty_topic(which):
    answer = Future()
    answer.set_result(SimpleNamespace(offset=OFFSET_INVALID))
    cluster = Cluster("", Settings())
    cluster.admin = SimpleNamespace(list_offsets=lambda wanted, **_: dict.fromkeys(wanted, answer))
    with pytest.raises(Unavailable, match="no offset for contracts"):
        cluster.offsets([Partition("contracts", 0)], which)
