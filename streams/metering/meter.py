"""One worker's metrics at work: it counts what is committed, and asks now and then what is waiting."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from fivegate.schemas.errors import FivegateError
from fivegate.schemas.values import Json
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.metering.backlog import Backlog
from fivegate.streams.metering.contracts import Contracts
from fivegate.streams.metering.counting import count_outcomes, count_structure
from fivegate.streams.metering.second_opinion import SecondOpinion
from fivegate.streams.telemetry.commit import Commit, LoopInput
from fivegate.streams.telemetry.health import Pulse
from fivegate.streams.telemetry.hooks import harmless
from fivegate.streams.telemetry.instruments import Readings
from fivegate.streams.telemetry.metrics import Metrics

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 30
_LAST_READING_SECONDS = 2

log = logging.getLogger(__name__)


class Meter(AbstractContextManager["Meter"]):
    def __init__(self, cluster: Cluster, pulses: Sequence[Pulse]) -> None:
        # Clients of its own, so that a slow measurement never holds up a loop's.
        own = Cluster(cluster.servers, cluster.settings)
        self._readers = Reader(own), Reader(own)
        self._pulses, self._closing = pulses, threading.Event()
        self.metrics = metrics = Metrics()
        self.contracts = Contracts(Registry(own, self._readers[0]))
        self._second_opinion = SecondOpinion(metrics, self.contracts)
        self._backlog = Backlog(metrics, own, self._readers[1])
        gauges = [metrics.lag, metrics.oldest, metrics.open_transaction]
        gauges += [metrics.set_aside, metrics.oldest_set_aside]
        self._asking = self.keep_reading(self._backlog.measure, gauges)

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._readers[0].__exit__()
        self._asking.join(_LAST_READING_SECONDS)
        if not self._asking.is_alive():
            self._readers[1].__exit__()

    def follow(self, source: LoopInput) -> None:
        self._backlog.sources.append(source)
        # A series that began with its first event would show no increase.
        gate = (source.gate,)
        self.metrics.aborts.add(gate, 0)
        self.metrics.rebalances.add(gate, 0)
        self.metrics.in_gate.add(gate, ())
        if source.gate == "effect":
            self.metrics.restore.replace({(): 0})

    def keep_reading(self, measure: Callable[[], None], gauges: Sequence[Readings]) -> threading.Thread:
        """The longer that `measure` takes, the less often it runs. While it fails, `gauges` are absent."""

        def repeat() -> None:
            pause = _SHORTEST_PAUSE_SECONDS / 4
            while not self._closing.wait(pause):
                began, measured = time.monotonic(), False
                with harmless():
                    try:
                        measure()
                        measured = True
                    except FivegateError as cause:
                        log.debug("Cannot measure: %s", cause)
                for gauge in () if measured else gauges:
                    gauge.replace({})
                took = time.monotonic() - began
                pause = min(max(10 * took, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        return thread

    def committed(self, commit: Commit) -> None:
        metrics, gate, now = self.metrics, (commit.source.gate,), commit.ended
        stamps = [message.timestamp()[1] for message in commit.batch]
        metrics.in_gate.add(gate, [now - stamp / 1000 if stamp > 0 else 0 for stamp in stamps])
        metrics.batches.add(gate, [now - commit.began])
        judged = commit.judged()
        endings = [
            (
                it.outcome,
                it.reason,
                it.labels.contract,
                now - it.arrival.received_at.timestamp(),
                it.labels.release,
                it.labels.language,
                it.labels.tenant,
                it.labels.channel,
            )
            for it in judged
            if it.outcome
        ]
        count_outcomes(metrics, self.contracts, endings)
        if commit.source.gate == "structure":
            count_structure(metrics, self.contracts, judged)
            self._second_opinion.sample(commit.writes)

    def snapshot(self) -> Json:
        """For the supervisor, which merges those of all its workers."""
        loops = [pulse.state() for pulse in self._pulses]
        self.metrics.waiting.replace({(loop.name,): int(loop.waiting) for loop in loops})
        self.metrics.silent.replace({(loop.name,): loop.silent_seconds for loop in loops})
        return [
            (family.name, family.documentation, family.type, [sample[:3] for sample in family.samples])
            for family in self.metrics.registry.collect()
            if family.samples
        ]
