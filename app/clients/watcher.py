"""Pairs outcomes with a producer's attempts, by origin. One reader serves any number of them."""

import threading
from collections import Counter
from collections.abc import Collection

from fivegate.clients.attempt import Progress
from fivegate.clients.connection import read_outcome
from fivegate.schemas.errors import FivegateError, describe_bug
from fivegate.schemas.records.outcome import OUTCOMES, Outcome
from fivegate.schemas.records.record import Origin
from fivegate.streams.kafka.cluster import Cluster, Partition
from fivegate.streams.kafka.reader import Reader, offset_of, partition_of
from fivegate.streams.kafka.stop import Backoff, Stop


class Watcher:
    """An outcome can overtake its own delivery report, so it is kept while its key has one outstanding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: Counter[bytes] = Counter()
        self._undelivered: Counter[bytes] = Counter()
        self._early: dict[bytes, dict[Origin, list[Outcome]]] = {}
        self._by_origin: dict[Origin, list[Progress]] = {}
        self._failure: FivegateError | None = None

    def expect(self, progress: Progress) -> None:
        with self._lock:
            self._open[progress.key] += 1
            self._undelivered[progress.key] += 1

    def delivered(self, progress: Progress, origin: Origin | None) -> None:
        """With no origin, there will be no outcome to tell."""
        with self._lock:
            early = self._early.get(progress.key, {}).pop(origin, []) if origin else []
            if not _decrement(self._undelivered, progress.key):
                self._early.pop(progress.key, None)
            if origin is None or self._failure:
                _decrement(self._open, progress.key)
                if origin and self._failure:
                    progress.fail(self._failure)
                return
            self._by_origin.setdefault(origin, []).append(progress)
            for outcome in early:
                self._tell(outcome)

    def forget(self, progress: Progress, origin: Origin) -> None:
        """For one that was delivered, and that nobody waits for any more."""
        with self._lock:
            if progress in self._by_origin.get(origin, ()):
                self._drop(progress, origin)

    def require_working(self) -> None:
        if self._failure:
            raise self._failure

    def wants(self, key: bytes) -> bool:
        """An outcome has its submission's key, so those of other producers need not be parsed."""
        return key in self._open

    def heard(self, key: bytes, outcome: Outcome) -> None:
        with self._lock:
            if outcome.origin in self._by_origin:
                self._tell(outcome)
            if key in self._undelivered:
                self._early.setdefault(key, {}).setdefault(outcome.origin, []).append(outcome)

    def fail(self, error: FivegateError) -> None:
        """Ends every wait, now and to come."""
        with self._lock:
            self._failure = self._failure or error
            while self._by_origin:
                for progress in self._by_origin.popitem()[1]:
                    progress.fail(error)

    def _tell(self, outcome: Outcome) -> None:
        # The two outcomes of a record are on two topics, so the second may be read first.
        for progress in [*self._by_origin.get(outcome.origin, ())]:
            if outcome.outcome != "indeterminate_effect":
                self._drop(progress, outcome.origin)
                progress.settled.set_result(outcome)
            if not progress.first.done():
                progress.first.set_result(outcome)

    def _drop(self, progress: Progress, origin: Origin) -> None:
        self._by_origin[origin].remove(progress)
        if not self._by_origin[origin]:
            del self._by_origin[origin]
        _decrement(self._open, progress.key)


class OutcomeReader(threading.Thread):
    """Starts at the topics' present ends, so it must be made before anything is sent."""

    def __init__(self, cluster: Cluster, watcher: Watcher) -> None:
        super().__init__(name="fivegate outcomes", daemon=True)
        self._cluster, self._watcher = cluster, watcher
        self._positions = cluster.offsets(cluster.partitions(OUTCOMES))
        self._closing = Stop()
        self._wanted: Collection[Partition] = ()

    def run(self) -> None:
        try:
            with Reader(self._cluster) as reader:
                while not self._closing.requested:
                    Backoff(self._closing).retry(lambda: self._follow(reader))
        except FivegateError as error:
            self._watcher.fail(error)
        except Exception as error:
            self._watcher.fail(FivegateError(f"cannot read outcomes: {describe_bug(error)}"))

    def widen(self, partitions: Collection[Partition]) -> None:
        """Those that are new to it are read from their beginning."""
        self._wanted = partitions

    def close(self) -> None:
        self._closing.requested = True
        self.join()
        self._watcher.fail(FivegateError("the producer was closed before the outcome came"))

    def _follow(self, reader: Reader) -> None:
        self._positions = dict.fromkeys(self._wanted, 0) | self._positions
        for message in reader.follow(self._positions):
            if self._closing.requested or len(self._wanted) > len(self._positions):
                return
            if message is None:
                continue
            key = message.key() or b""
            if self._watcher.wants(key) and (outcome := read_outcome(self._cluster, message)):
                self._watcher.heard(key, outcome)
            self._positions[partition_of(message)] = offset_of(message) + 1


def _decrement(counts: Counter[bytes], key: bytes) -> int:
    counts[key] -= 1
    return counts[key] or counts.pop(key)
