"""Publishes submissions to `raw`, and accounts for every one."""

from collections.abc import Iterable, Iterator
from functools import partial

import orjson
from confluent_kafka import KafkaError, KafkaException, Message

from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.streams.encodings.frames import BadFrame
from fivegate.streams.encodings.submissions import encode
from fivegate.streams.kafka.cluster import RAW, Cluster, kafka_faults
from fivegate.streams.kafka.transactions import Write

_DELIVERY_SECONDS = 60


def send(cluster: Cluster, submissions: Iterable[tuple[int, bytes]]) -> tuple[int, dict[int, str]]:
    """Takes numbered submissions. Returns how many Kafka took, and by number why it did not take the rest."""
    topic = cluster.name(RAW)
    unfit: dict[int, str] = {}

    def writes() -> Iterator[tuple[int, Write]]:
        for number, value in submissions:
            try:
                yield number, Write(topic, _intent(value), encode(cluster.frames, topic, value))
            except BadFrame as error:
                unfit[number] = str(error)

    sent, failures = publish(cluster, writes())
    return sent, failures | unfit


def publish(cluster: Cluster, writes: Iterable[tuple[int, Write]]) -> tuple[int, dict[int, str]]:
    sent, failures = 0, {}

    def on_delivery(number: int, error: KafkaError | None, _: Message) -> None:
        nonlocal sent
        if error is None:
            sent += 1
        else:
            failures[number] = error.str()

    with kafka_faults():
        producer = cluster.producer(
            message_timeout_ms=_DELIVERY_SECONDS * 1000, queue_buffering_max_kbytes=131_072
        )
    for number, write in writes:
        while True:
            try:
                producer.produce(
                    write.topic,
                    write.value,
                    write.key,
                    write.partition,
                    headers=write.headers,
                    on_delivery=partial(on_delivery, number),
                )
            except BufferError:
                producer.poll(0.1)
                continue
            except KafkaException as exception:
                failures[number] = exception.args[0].str()
            break
        producer.poll(0)
    producer.flush()
    return sent, failures


def _intent(submission: bytes) -> bytes | None:
    """Attempts at one intent share a partition, and so keep their order. Judging is the gates' job."""
    try:
        intent = orjson.loads(submission).get("intent")
    except (orjson.JSONDecodeError, AttributeError):
        return None
    return intent.encode() if isinstance(intent, str) and 0 < len(intent) <= MAX_IDENTIFIER else None
