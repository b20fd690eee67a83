"""The loop by itself, with a stage that only takes notes."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.settings.project import Settings
from fivegate.streams.admin.topics import await_all, committed_offsets
from fivegate.streams.kafka.cluster import Cluster, Partition
from fivegate.streams.kafka.loop import Loop
from fivegate.streams.kafka.stop import Stop

from support.admin import Admin
from support.waits import eventually


class Notes:
    def __init__(self):
        self.done, self.refusals, self.available = [], 0, True

    def assigned(self, partitions):
        pass

    def process(self, batch):
        if not self.available:
            self.refusals += 1
            raise Unavailable("not yet")
        self._in_hand = [message.value() for message in batch]
        return []

    def committed(self):
        self.done += self._in_hand


@pytest.fixture
def admin(kafka):
    return Admin({"bootstrap.servers": kafka.address})


@pytest.fixture
def cluster(kafka, admin):
    cluster = Cluster(kafka.address, Settings(kafka={"prefix": f"t{uuid.uuid4().hex[:8]}."}))
    admin.create(cluster.name("in"), 1)
    return cluster


def write(cluster, *values):
    """In one transaction, whose marker takes one more offset."""
    producer = cluster.producer(transactional_id=cluster.name("writer"))
    producer.init_transactions()
    producer.begin_transaction()
    for value in values:
        producer.produce(cluster.name("in"), value)
    producer.commit_transaction()


def committed(cluster):
    return committed_offsets(cluster, "group").get(Partition(cluster.name("in"), 0))


@contextmanager
def running(cluster, stage):
    loop = Loop(cluster, "group", cluster.name("in"), 0, cluster.name("loop"), stage, Stop())
    with ThreadPoolExecutor() as threads:
        ended = threads.submit(loop.run)
        try:
            yield ended
        finally:
            loop.stop.requested = True
        ended.result()


def test_retention_that_empties_a_quiet_partition_is_not_taken_for_a_loss(cluster, admin):
    stage = Notes()
    write(cluster, b"a", b"b")
    with running(cluster, stage):
        eventually(lambda: committed(cluster) == 3, "an offset past the marker")
    admin.trim(cluster.name("in"), [0], before=3)

    write(cluster, b"c")
    with running(cluster, stage) as ended:
        eventually(lambda: len(stage.done) > 2 or ended.done())
    assert stage.done == [b"a", b"b", b"c"]


def test_a_worker_that_wakes_behind_what_its_successor_trimmed_joins_again(cluster, admin, caplog):
    stage, topic = Notes(), cluster.name("in")
    write(cluster, b"a", b"b")
    write(cluster, b"c")

    def overtaken(_):
        """After this worker has learnt where to start, and before it fetches."""
        del stage.assigned
        successor = cluster.producer(transactional_id=cluster.name("successor"))
        successor.init_transactions()
        successor.begin_transaction()
        with closing(cluster.consumer("group")) as outsider:
            successor.send_offsets_to_transaction(
                [TopicPartition(topic, 0, 3)], outsider.consumer_group_metadata()
            )
        successor.commit_transaction()
        eventually(lambda: committed(cluster) == 3)
        admin.trim(topic, [0], before=3)

    start = ConsumerGroupTopicPartitions(cluster.name("group"), [TopicPartition(topic, 0, 1)])
    await_all(cluster.admin.alter_consumer_group_offsets([start]).values())
    stage.assigned = overtaken
    with running(cluster, stage) as ended:
        eventually(lambda: stage.done or ended.done())
    assert stage.done == [b"c"]
    assert "another worker has gone on" in caplog.text


def test_the_end_of_a_partition_is_not_committed_over_records_that_must_wait(cluster):
    stage = Notes()
    stage.available = False
    write(cluster, b"a", b"b")
    with running(cluster, stage):
        # The later pauses are long enough for the end to be reported in each.
        eventually(lambda: stage.refusals >= 6)
        assert committed(cluster) is None
        stage.available = True
        eventually(lambda: committed(cluster) == 3, "an offset past the marker")
    assert stage.done == [b"a", b"b"]


def test_an_earlier_owners_open_transaction_is_waited_out_however_long_it_takes(cluster, caplog):
    stage = Notes()
    write(cluster, b"a", b"b")
    earlier = cluster.producer(transactional_id=cluster.name("earlier"))
    earlier.init_transactions()
    earlier.begin_transaction()
    with closing(cluster.consumer("group")) as outsider:
        offsets = [TopicPartition(cluster.name("in"), 0, 1)]
        earlier.send_offsets_to_transaction(offsets, outsider.consumer_group_metadata())
    with running(cluster, stage) as ended:
        eventually(lambda: "Failed to get committed offsets" in caplog.text or ended.done())
        earlier.commit_transaction()
        eventually(lambda: stage.done or ended.done())
    assert stage.done == [b"b"]
