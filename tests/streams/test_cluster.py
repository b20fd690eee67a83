"""An admin client remembers leaders and coordinators. The fault suite moves real ones."""

from concurrent.futures import Future

import pytest
from confluent_kafka import KafkaError, KafkaException

from fivegate.schemas.errors import Unavailable
from fivegate.store import files
from fivegate.streams.cluster import Cluster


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
