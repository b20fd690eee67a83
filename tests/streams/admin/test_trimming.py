"""Consumed records leave the topics between gates, and no others."""

import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from fivegate.doctor.topics import TopicChecks
from fivegate.schemas.errors import SetupError
from fivegate.store import files
from fivegate.streams.admin.topics import await_all
from fivegate.streams.admin.trimming import Trimmer
from fivegate.streams.kafka.cluster import Cluster


def test_only_what_has_stayed_consumed_in_this_very_topic_goes(deployment):
    deployment.command("publish")
    cluster = Cluster(deployment.servers, files.read_settings(deployment.root))
    trimmer, topic = Trimmer(cluster, "policy", "passed.evidence"), cluster.name("passed.evidence")

    def fill():
        for number in range(6):
            deployment.produce(
                b"%d" % number, "passed.evidence", partition=0, timestamp=int(time.time() - 7200) * 1000
            )
        deployment.producer.flush()

    def left_after(offset):
        request = ConsumerGroupTopicPartitions(cluster.name("policy"), [TopicPartition(topic, 0, offset)])
        await_all(cluster.admin.alter_consumer_group_offsets([request]).values())
        trimmer.trim()
        return b"".join(each.value() for each in deployment.records("passed.evidence"))

    fill()
    assert left_after(4) == b"012345"
    assert [(it.status, topic in it.detail) for it in TopicChecks(cluster).trimming()] == [("warning", True)]
    # An operator may take a reset back.
    assert [left_after(offset) for offset in (2, 4, 4)] == [b"2345", b"2345", b"45"]
    assert [it.status for it in TopicChecks(cluster).trimming()] == ["ok"]

    left_after(6)
    deployment.admin.create(deployment.admin.delete(topic))
    deployment.producer = cluster.producer()
    fill()
    with pytest.raises(SetupError, match="made again"):
        left_after(6)
    assert len(deployment.records("passed.evidence")) == 6
