"""Sends a model's responses to the gates, and accounts for every one."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Self, Unpack

from confluent_kafka import KafkaError, KafkaException, Message

from fivegate.clients.attempt import Attempt, NotDelivered, Progress
from fivegate.clients.connection import Deployment, connect
from fivegate.clients.submissions import Fields, encode, envelope_of
from fivegate.clients.watcher import OutcomeReader, Watcher
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.records.record import Origin
from fivegate.schemas.values import JsonObject
from fivegate.streams.encodings import submissions
from fivegate.streams.encodings.frames import BadFrame
from fivegate.streams.kafka.cluster import RAW, Cluster, kafka_faults
from fivegate.streams.kafka.reader import offset_of, partition_of

log = logging.getLogger(__name__)


class Producer:
    """One serves a whole process, from any thread or event loop.

    With `outcomes`, attempts can be waited for, which needs the right to read the outcome topics.
    """

    def __init__(
        self, deployment: Deployment | Cluster = ".", *, outcomes: bool = True, delivery_timeout: float = 60
    ) -> None:
        self._watcher, self._closed = Watcher(), False
        # Failed deliveries that the application has not yet been told of.
        self._unreported: dict[Attempt, str] = {}
        self._lock = threading.Lock()
        with ExitStack() as stack:
            cluster = stack.enter_context(connect(deployment))
            self._topic = cluster.partitions([RAW])[0].topic
            self._frames = cluster.frames
            if self._frames and (encoding := self._frames.settings.submissions):
                # The schema's id is asked for now, so that no `submit` waits for the registry.
                self._frames.frame(self._topic, "submission", encoding)
            with kafka_faults():
                self._kafka = cluster.producer(
                    linger_ms=5,
                    message_timeout_ms=int(delivery_timeout * 1000),
                    queue_buffering_max_kbytes=131_072,
                )
            if outcomes:
                self._reader = OutcomeReader(cluster, self._watcher)
                self._reader.start()
                stack.callback(self._reader.close)
            else:
                self._watcher.fail(FivegateError("this producer was made with outcomes=False"))
            self._reports = threading.Thread(target=self._serve_reports, name="fivegate reports", daemon=True)
            self._reports.start()
            self._resources = stack.pop_all()

    def submit(self, response: object, **fields: Unpack[Fields]) -> Attempt:
        """Returns at once, unless 128 MiB or 100,000 records are still unsent.

        `response` is an SDK's response, a list of its stream's events, or else bytes, text or parsed JSON.
        """
        return self._send(response, envelope_of(fields), 1)

    def flush(self) -> None:
        """Wait until Kafka has answered for all. Raises `NotDelivered` for failures not yet raised."""
        with kafka_faults():
            self._kafka.flush()
        with self._lock:
            failed, self._unreported = self._unreported, {}
        if failed:
            causes = "; ".join(dict.fromkeys(failed.values()))
            raise NotDelivered(f"{len(failed)} not delivered: {causes}", list(failed))

    def close(self) -> None:
        """Flush, and end the waits that are left."""
        if self._closed:
            return
        self._closed = True
        with self._resources:
            self._reports.join()
            self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, response: object, envelope: JsonObject, number: int) -> Attempt:
        if self._closed:
            raise FivegateError("the producer is closed")
        value = encode(response, envelope)
        # Attempts at one intent share a partition, and so keep their order.
        progress = Progress(envelope.get("intent", uuid.uuid4().hex).encode())
        frame = partial(submissions.encode, self._frames, self._topic, value)
        return self._dispatch(frame, progress, envelope, number)

    def _dispatch(
        self,
        value: Callable[[], bytes],
        progress: Progress,
        envelope: JsonObject,
        number: int,
        traceparent: str | None = None,
    ) -> Attempt:
        attempt = Attempt(envelope, number, progress, self._send, self._reported)
        self._watcher.expect(progress)
        try:
            self._produce(value(), attempt, progress, traceparent)
        except KafkaException as exception:
            self._failed(attempt, progress, exception.args[0].str())
        except BadFrame as error:
            self._failed(attempt, progress, str(error))
        return attempt

    def _produce(self, value: bytes, attempt: Attempt, progress: Progress, traceparent: str | None) -> None:
        while True:
            try:
                self._kafka.produce(
                    self._topic,
                    value,
                    progress.key,
                    headers=[("traceparent", traceparent)] if traceparent else None,
                    on_delivery=partial(self._on_report, attempt, progress),
                )
            except BufferError:
                time.sleep(0.01)
            else:
                return

    def _on_report(
        self, attempt: Attempt, progress: Progress, error: KafkaError | None, message: Message
    ) -> None:
        if error is not None or offset_of(message) < 0:
            self._failed(attempt, progress, "Kafka gave no offset" if error is None else error.str())
            return
        origin = Origin(*partition_of(message), offset_of(message))
        progress.delivery.set_result(origin)
        self._watcher.delivered(progress, origin)

    def _failed(self, attempt: Attempt, progress: Progress, cause: str) -> None:
        log.warning("A submission for the intent %r was not delivered: %s", attempt.intent, cause)
        with self._lock:
            self._unreported[attempt] = cause
        self._watcher.delivered(progress, None)
        progress.fail(NotDelivered(f"not delivered: {cause}", [attempt]))

    def _reported(self, attempt: Attempt) -> None:
        with self._lock:
            self._unreported.pop(attempt, None)

    def _serve_reports(self) -> None:
        while not self._closed:
            self._kafka.poll(0.1)
