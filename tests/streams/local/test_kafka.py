"""What clients get from a running kafka."""

import os
from contextlib import closing

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

MIB = 1024 * 1024
PATIENCE = 60


def transactional_producer(kafka, name, settings=None):
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": name} | (settings or {}))
    producer.init_transactions(PATIENCE)
    return producer


def subscriber(kafka, topic):
    consumer = Consumer(
        {
            "bootstrap.servers": kafka.address,
            "group.id": topic,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "session.timeout.ms": 3000,
            "heartbeat.interval.ms": 500,
        }
    )
    consumer.subscribe([topic])
    return closing(consumer)


def test_a_transaction_commits_records_and_offsets_and_an_aborted_one_is_unseen(kafka):
    producer = transactional_producer(kafka, "round-trip")
    for value, finish in (b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce("round-trip", value)
        producer.flush(PATIENCE)
        finish(PATIENCE)

    with subscriber(kafka, "round-trip") as consumer:
        record = consumer.poll(PATIENCE)
        position = TopicPartition("round-trip", 0, record.offset() + 1)
        producer.begin_transaction()
        producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata(), PATIENCE)
        producer.commit_transaction(PATIENCE)

        assert record.value() == b"kept"
        assert consumer.committed([TopicPartition("round-trip", 0)], PATIENCE)[0].offset == position.offset


@pytest.mark.parametrize("codec", ["none", "lz4", "snappy", "zstd"])
def test_a_17_mib_record_passes(kafka, codec):
    value = os.urandom(16 * MIB) + bytes(MIB)
    settings = {"message.max.bytes": 32 * MIB, "compression.type": codec}
    producer = transactional_producer(kafka, codec, settings)
    producer.begin_transaction()
    producer.produce(codec, value)
    producer.commit_transaction(PATIENCE)

    with subscriber(kafka, codec) as consumer:
        assert consumer.poll(PATIENCE).value() == value


def test_it_listens_for_clients_and_its_controller_on_loopback_alone(kafka):
    sockets = psutil.Process(kafka.pid).net_connections()
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]

    assert [address.ip for address in listening] == ["127.0.0.1", "127.0.0.1"]
    assert kafka.address in [f"{ip}:{port}" for ip, port in listening]
