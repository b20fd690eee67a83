"""Reads what a contract has accepted, as the application's own model."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from confluent_kafka import KafkaException, Message, TopicPartition
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import TypeAdapter

from fivegate.clients.connection import Deployment, connect, read_outcome
from fivegate.clients.payloads import as_model
from fivegate.gates.versions import Unconvertible, VersionAdapter, Versions
from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.records.outcome import Outcome
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import CONTRACTS, fault, kafka_faults, subscriber_group
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of
from fivegate.streams.kafka.stop import Backoff, Stop

log = logging.getLogger(__name__)

T = TypeVar("T")

_COMMIT_SECONDS = 1
_POLL_SECONDS = 0.2
# So many in a row show that the model is at fault, and not the records.
_MAX_PASSED_OVER = 100


@dataclass(frozen=True)
class Accepted(Generic[T]):
    payload: T
    # The version that `payload` is in. The outcome's own payload is as it was judged.
    version: str
    outcome: Outcome


class Unreadable(FivegateError):
    """An accepted record that cannot be made into the model. The message never quotes its payload."""

    def __init__(self, message: str, outcome: Outcome | None) -> None:
        super().__init__(message)
        self.outcome = outcome


class _NoRoute(Unconvertible):
    """A fault of the set-up, which all the records of a version share."""


class Subscriber(Generic[T]):
    """Yields each committed record at least once, for use from one thread.

    A record counts as handled when the next is asked for, or when the `with` block ends with no error.
    One that is `Unreadable` goes to `on_unreadable`, or else is logged and passed over. It is raised
    again and again if its version has no adapter, or after too many in a row.
    """

    def __init__(
        self,
        contract: str,
        versions: str,
        model: type[T],
        *,
        group: str,
        deployment: Deployment = ".",
        on_unreadable: Callable[[Unreadable], None] | None = None,
    ) -> None:
        try:
            self._range = SpecifierSet(versions)
        except InvalidSpecifier:
            raise SetupError(f"'{versions}' is not a range of versions, such as '>=1,<2'") from None
        self._id, self._model, self._on_unreadable = contract, TypeAdapter(model), on_unreadable
        self._routes: dict[str, list[VersionAdapter]] = {}
        self._patience = Backoff(Stop())
        self._in_hand: Message | None = None
        # Since the last readable record: how many were passed over. And the partitions that end in one.
        self._passed_over, self._held_back = 0, set[tuple[str, int]]()
        self._committed_at = time.monotonic()
        with ExitStack() as stack:
            self._cluster = cluster = stack.enter_context(connect(deployment))
            topic = cluster.partitions(["accepted", CONTRACTS])[0].topic
            self._registry = Registry(cluster, stack.enter_context(Reader(cluster)))
            published = [terms.version for terms in self._registry.versions(contract)]
            if not any(map(self._range.contains, published)):
                known = f"; there are {', '.join(published)}" if published else ""
                raise SetupError(f"no version {versions} of the contract '{contract}' is published{known}")
            with kafka_faults():
                self._kafka = cluster.consumer(
                    subscriber_group(contract, group),
                    auto_offset_reset="earliest",
                    enable_auto_offset_store=False,
                )
                stack.callback(self._kafka.close)
                self._kafka.subscribe([topic], on_revoke=lambda *_: self._commit(wait=True))
            self._resources = stack.pop_all()

    def poll(self, timeout: float) -> Accepted[T] | None:
        """The next record, or None if none comes in that many seconds. Outages are waited out."""
        deadline = time.monotonic() + timeout
        while True:
            self._handled()
            if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
                self._commit(wait=False)
            try:
                if accepted := self._next(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0))):
                    self._patience.succeeded()
                    return accepted
            except Unavailable as cause:
                self._patience.wait(cause)
            if time.monotonic() >= deadline:
                return None

    def __iter__(self) -> Iterator[Accepted[T]]:
        while True:
            if accepted := self.poll(_POLL_SECONDS):
                yield accepted

    def close(self) -> None:
        """Leave the group. The last record counts as handled."""
        self._handled()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._in_hand = None
        self.close()

    def _next(self, timeout: float) -> Accepted[T] | None:
        with kafka_faults():
            message = self._kafka.poll(timeout)
        if message is None:
            return None
        if (error := message.error()) is not None:
            raise fault(error)
        try:
            accepted = self._read_or_hand_over(message)
        except BaseException:
            # Or the next poll would go on past it.
            with kafka_faults():
                self._kafka.seek(TopicPartition(*partition_of(message), offset_of(message)))
            raise
        if accepted:
            self._passed_over = 0
            self._held_back.discard(partition_of(message))
        # What was passed over is committed only with a later record, so a wrong model loses nothing.
        if partition_of(message) not in self._held_back:
            self._in_hand = message
        return accepted

    def _read_or_hand_over(self, message: Message) -> Accepted[T] | None:
        try:
            return self._read(message)
        except Unreadable as error:
            if self._on_unreadable is not None:
                self._on_unreadable(error)
                return None
            if isinstance(error.__context__, _NoRoute) or self._passed_over >= _MAX_PASSED_OVER:
                raise
            self._passed_over += 1
            self._held_back.add(partition_of(message))
            log.error("Passed over an accepted record: %s. To keep such records, give on_unreadable", error)
            return None

    def _read(self, message: Message) -> Accepted[T] | None:
        if (outcome := read_outcome(self._cluster, message)) is None:
            topic, partition = partition_of(message)
            raise Unreadable(f"{topic}:{partition}:{offset_of(message)} is not an outcome", None)
        id, _, version = (outcome.contract or "").partition("@")
        if id != self._id:
            return None
        payload = outcome.payload
        try:
            for adapter in self._route(version):
                payload, version = adapter.convert(payload), adapter.target.version
            return Accepted(as_model(self._model, payload), version, outcome)
        except Unconvertible as error:
            raise Unreadable(f"{outcome.origin}, of {outcome.contract}: {error}", outcome) from None

    def _route(self, version: str) -> list[VersionAdapter]:
        """A version that is new to this subscriber brings its adapters with it, on the `contracts` topic."""
        if version not in self._routes:
            route = Versions(self._registry.versions(self._id)).route(version, self._range.contains)
            if route is None:
                raise _NoRoute(f"no adapter leads to a version {self._range}")
            self._routes[version] = route
        return self._routes[version]

    def _handled(self) -> None:
        message, self._in_hand = self._in_hand, None
        if message is not None:
            # If the partition has gone to another member, that one reads the record again.
            with suppress(KafkaException):
                self._kafka.store_offsets(message)

    def _commit(self, *, wait: bool) -> None:
        self._committed_at = time.monotonic()
        # There may be nothing new to commit, and a commit that fails only means reading again.
        with suppress(KafkaException):
            if wait:
                self._kafka.commit(asynchronous=False)
            else:
                self._kafka.commit()
