"""The `topic` adapter: the user's own consumer carries the command out, and fivegate confirms it."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from math import inf
from queue import Empty, SimpleQueue
from typing import Annotated, Literal

import orjson
from confluent_kafka import KafkaError, KafkaException, Producer
from pydantic import ConfigDict, Field

from fivegate.reconcile.adapters.http.asker import HttpAsker
from fivegate.reconcile.adapters.interface import (
    Answer,
    Call,
    Cause,
    Done,
    Held,
    NotSent,
    Receipt,
    Refused,
    Surroundings,
    Unknown,
)
from fivegate.reconcile.adapters.receipts import Idempotency
from fivegate.reconcile.adapters.sql.adapter import SqlAsker
from fivegate.schemas.mistakes import Mistake, at, validated
from fivegate.schemas.values import JsonObject, Model
from fivegate.streams.admin.topics import own_topics
from fivegate.streams.kafka.cluster import Cluster

_FRESH_SECONDS = 1.0
_CAUSES: dict[int, Cause] = {
    KafkaError._MSG_TIMED_OUT: "timeout",
    KafkaError._QUEUE_FULL: "throttled",
    KafkaError._AUTHENTICATION: "unauthorised",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "unauthorised",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "unauthorised",
    KafkaError._INVALID_ARG: "misconfigured",
    KafkaError._UNKNOWN_TOPIC: "misconfigured",
    KafkaError.UNKNOWN_TOPIC_OR_PART: "misconfigured",
    KafkaError.MSG_SIZE_TOO_LARGE: "misconfigured",
}


class Asking(Model):
    """Any other key is the named adapter's."""

    model_config = ConfigDict(extra="allow")

    adapter: Literal["http", "sql"]


class TopicOptions(Model):
    topic: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
    ask: Asking = Field(repr=False)
    idempotency: Idempotency | None = None


class TopicAdapter:
    can_be_asked = True

    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        given = validated(TopicOptions, options)
        self.honours_key_for = given.idempotency.honoured_for if given.idempotency else None
        self._cluster, self._topic = Cluster(surroundings.servers, surroundings.settings), given.topic
        if self._topic in map(self._cluster.name, own_topics(self._cluster)):
            raise Mistake("is one of fivegate's own topics; name one of yours", "topic")
        with at("ask"):
            if "conclusive_after" in (given.ask.model_extra or {}):
                raise Mistake("cannot be set for a topic, whose consumer may lag", "conclusive_after")
            kind = HttpAsker if given.ask.adapter == "http" else SqlAsker
            self._asker = kind.alone(given.ask.model_extra or {}, surroundings)
        self._seconds = surroundings.timeout.total_seconds()
        self._opening = threading.Lock()
        self._outlet: _Outlet | None = None

    def send(self, call: Call) -> Answer:
        deadline = time.monotonic() + self._seconds
        reports: SimpleQueue[KafkaError | None] = SimpleQueue()
        try:
            outlet = self._open()
            outlet.find(self._topic, self._seconds)
            outlet.producer.produce(
                self._topic,
                orjson.dumps(asdict(call)),
                call.action_key,
                on_delivery=lambda error, _: reports.put(error),
            )
        except BufferError:
            return NotSent("throttled")
        except KafkaException as exception:
            code = exception.args[0].code()
            if code == KafkaError.MSG_SIZE_TOO_LARGE:
                return Refused("invalid_command")
            if code == KafkaError._FATAL:
                outlet.has_ended = True
            return NotSent(_CAUSES.get(code, "unreachable"))
        with suppress(Empty):
            error = reports.get(timeout=max(deadline - time.monotonic(), 0))
            # No error is proof: the client may have written the record on an earlier try.
            return Done(Receipt(None)) if error is None else Unknown(_CAUSES.get(error.code(), "reply_lost"))
        return Unknown("timeout")

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        return self._asker.ask(call)

    def close(self) -> None:
        if self._outlet:
            self._outlet.close()
        self._asker.close()

    def _open(self) -> "_Outlet":
        with self._opening:
            if self._outlet is None or self._outlet.has_ended:
                milliseconds = round(self._seconds * 1000)
                self._outlet = _Outlet(self._cluster.producer(linger_ms=2, message_timeout_ms=milliseconds))
            return self._outlet


class _Outlet:
    """A producer, and the thread that hands out its delivery reports."""

    def __init__(self, producer: Producer) -> None:
        self.producer, self.has_ended = producer, False
        self._found_at = -inf
        self._reporter = threading.Thread(target=self._report, name="topic-reports", daemon=True)
        self._reporter.start()

    def find(self, topic: str, seconds: float) -> None:
        """An absent topic or cluster shows here, while it is still certain that nothing was sent."""
        if time.monotonic() - self._found_at > _FRESH_SECONDS:
            if error := self.producer.list_topics(topic, timeout=seconds).topics[topic].error:
                raise KafkaException(error)
            self._found_at = time.monotonic()

    def close(self) -> None:
        self.has_ended = True
        self._reporter.join()

    def _report(self) -> None:
        try:
            while not self.has_ended:
                self.producer.poll(0.1)
        except KafkaException:
            # Only a fatal error is raised here, and the next call opens another producer.
            self.has_ended = True
