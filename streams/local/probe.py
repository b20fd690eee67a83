"""Whether a broker is ready for groups and transactions. Asking makes Kafka create their topics."""

import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

_NAME = "fivegate-probe"


def coordinators_answer(address: str, timeout: float) -> bool:
    client = {"bootstrap.servers": address, "log_level": 0, "retry.backoff.ms": 10}
    # Both are always asked, so that both topics are created at once.
    answers = [_answers_for_groups(client, timeout), _answers_for_transactions(client, timeout)]
    return all(answers)


def _answers_for_groups(client: dict[str, object], timeout: float) -> bool:
    with closing(Consumer(client | {"group.id": _NAME, "enable.auto.commit": False})) as consumer:
        try:
            consumer.committed([TopicPartition(_NAME, 0)], timeout)
        except KafkaException:
            return False
    return True


def _answers_for_transactions(client: dict[str, object], timeout: float) -> bool:
    # An id of its own, so that users who arrive together do not fence each other.
    producer = Producer(client | {"transactional.id": f"{_NAME}-{uuid.uuid4()}"})
    # The producer is dropped rather than closed: after a timeout, closing it raises a warning.
    try:
        producer.init_transactions(timeout)
    except KafkaException:
        return False
    return True
