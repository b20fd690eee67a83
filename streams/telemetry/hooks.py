"""What the loops tell telemetry. With no listener it costs a few calls a batch, and nothing a record."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from confluent_kafka import Message

from fivegate.schemas.errors import describe_bug
from fivegate.streams.telemetry.health import Pulse
from fivegate.streams.telemetry.judged import Judged

if TYPE_CHECKING:
    from fivegate.streams.kafka.transactions import Write
    from fivegate.streams.metering.meter import Meter
    from fivegate.streams.telemetry.tracing import Tracing

log = logging.getLogger(__name__)


class LoopInput(NamedTuple):
    """What a loop reads, and for which gate."""

    gate: str
    group: str
    topic: str
    others: Sequence[str] = ()


class Commit(NamedTuple):
    """Times are seconds since the epoch."""

    source: LoopInput
    batch: Sequence[Message]
    writes: Sequence["Write"]
    began: float
    ended: float

    def judged(self) -> list[Judged]:
        return [write.judged for write in self.writes if write.judged]


class Telemetry:
    """One worker's. A worker's start sets the parts that were asked for."""

    def __init__(self) -> None:
        self.meter: Meter | None = None
        self.tracing: Tracing | None = None
        self.listeners: list[Callable[[Commit], None]] = []
        self.pulses: list[Pulse] = []

    def pulse(self, name: str, *, started: bool = True) -> Pulse:
        pulse = Pulse(name)
        pulse.started = started
        self.pulses.append(pulse)
        return pulse

    def watch(self, source: LoopInput) -> "LoopWatch":
        if self.meter:
            self.meter.follow(source)
        return LoopWatch(self, source, self.pulse(source.group, started=False))

    def restoring(self, keys_left: int) -> None:
        if self.meter:
            self.meter.metrics.restore.replace({(): keys_left})


@dataclass
class LoopWatch:
    telemetry: Telemetry
    source: LoopInput
    pulse: Pulse
    _began: float = 0.0

    def assigned(self) -> None:
        self.pulse.started = True
        if meter := self.telemetry.meter:
            meter.metrics.rebalances.add((self.source.gate,))

    def polled(self) -> None:
        self.pulse.beat()
        self._began = time.time()

    @contextmanager
    def committing(self, batch: Sequence[Message], writes: Sequence["Write"]) -> Iterator[None]:
        """Listeners hear only of what has been committed, so a batch that comes again counts once."""
        try:
            yield
        except Exception:
            if meter := self.telemetry.meter:
                meter.metrics.aborts.add((self.source.gate,))
            raise
        if batch:
            commit = Commit(self.source, batch, writes, self._began, time.time())
            for listener in self.telemetry.listeners:
                with harmless():
                    listener(commit)


@contextmanager
def harmless() -> Iterator[None]:
    """A fault in measuring the work must not stop it."""
    try:
        yield
    except Exception as error:
        log.error("Internal error in telemetry: %s", describe_bug(error))
