"""The floor: a transactional hop that only copies, tuned as a gate is. Usage: copy_hop.py SERVERS FROM TO"""

import sys

from confluent_kafka import Consumer, Producer, TopicPartition

from fivegate.schemas.records.record import BATCH_RECORDS


def main(servers: str, source: str, target: str) -> None:
    common = {"bootstrap.servers": servers, "retry.backoff.ms": 2, "log_level": 0}
    reading = {"group.id": source, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer({**common, **reading, "fetch.queue.backoff.ms": 10})
    writing = {"compression.type": "lz4", "linger.ms": 100, "batch.size": 2**23, "message.max.bytes": 2**24}
    producer = Producer({**common, **writing, "partitioner": "murmur2_random", "transactional.id": source})
    producer.init_transactions()
    consumer.subscribe([source])
    while True:
        first = consumer.poll(1)
        if first is None:
            continue
        batch = [first, *consumer.consume(BATCH_RECORDS - 1, 0)]
        producer.begin_transaction()
        for message in batch:
            producer.produce(target, message.value(), message.key())
        ends = {message.partition(): message.offset() + 1 for message in batch}
        offsets = [TopicPartition(source, partition, end) for partition, end in ends.items()]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
