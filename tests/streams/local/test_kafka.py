"""What clients get from a running broker."""

import os
from contextlib import closing

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from fivegate.streams.local import LocalBroker

MIB = 1024 * 1024
PATIENCE = 60


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Meant for some other Java: the broker would refuse to start with two collectors.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseParallelGC")
        with LocalBroker(tmp_path_factory.mktemp("broker")) as broker:
            yield broker


def transactional_producer(broker, name, settings=None):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": name} | (settings or {}))
    producer.init_transactions(PATIENCE)
    return producer


def subscriber(broker, topic):
    consumer = Consumer(
        {
            "bootstrap.servers": broker.address,
            "group.id": topic,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "session.timeout.ms": 3000,
            "heartbeat.interval.ms": 500,
        }
    )
    consumer.subscribe([topic])
    return closing(consumer)


def test_internal_topics_exist_from_the_start(broker):
    admin = AdminClient({"bootstrap.servers": broker.address})

    assert {"__consumer_offsets", "__transaction_state"} <= admin.list_topics(timeout=PATIENCE).topics.keys()


def test_a_transaction_commits_records_and_offsets_and_an_aborted_one_is_unseen(broker):
    producer = transactional_producer(broker, "round-trip")
    for value, finish in (b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce("round-trip", value)
        producer.flush(PATIENCE)
        finish(PATIENCE)

    with subscriber(broker, "round-trip") as consumer:
        record = consumer.poll(PATIENCE)
        position = TopicPartition("round-trip", 0, record.offset() + 1)
        producer.begin_transaction()
        producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata(), PATIENCE)
        producer.commit_transaction(PATIENCE)

        assert record.value() == b"kept"
        assert consumer.committed([TopicPartition("round-trip", 0)], PATIENCE)[0].offset == position.offset


@pytest.mark.parametrize("codec", ["none", "lz4", "snappy", "zstd"])
def test_a_17_mib_record_passes(broker, codec):
    value = os.urandom(16 * MIB) + bytes(MIB)
    settings = {"message.max.bytes": 32 * MIB, "compression.type": codec}
    producer = transactional_producer(broker, codec, settings)
    producer.begin_transaction()
    producer.produce(codec, value)
    producer.commit_transaction(PATIENCE)

    with subscriber(broker, codec) as consumer:
        assert consumer.poll(PATIENCE).value() == value


def test_it_listens_for_clients_and_its_controller_on_loopback_alone(broker):
    sockets = psutil.Process(broker.pid).net_connections()
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]

    assert [address.ip for address in listening] == ["127.0.0.1", "127.0.0.1"]
    assert broker.address in [f"{ip}:{port}" for ip, port in listening]
