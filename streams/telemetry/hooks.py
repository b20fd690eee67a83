"""What the loops tell telemetry. With no listener it costs a few calls a batch, and nothing a record."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from confluent_kafka import Message

from fivegate.schemas.errors import describe_bug
from fivegate.streams.telemetry.commit import Commit, LoopInput, Written
from fivegate.streams.telemetry.health import Pulse

if TYPE_CHECKING:
    from fivegate.streams.telemetry.metrics import Metrics
    from fivegate.streams.telemetry.tracing import Tracing

log = logging.getLogger(__name__)


class Telemetry:
    """One worker's. A worker's start sets the parts that were asked for."""

    def __init__(self) -> None:
        self.metrics: Metrics | None = None
        self.tracing: Tracing | None = None
        self.listeners: list[Callable[[Commit], None]] = []
        self.pulses: list[Pulse] = []
        self.on_new_loop: Callable[[LoopInput], None] = lambda _: None

    def pulse(self, name: str, *, started: bool = True) -> Pulse:
        pulse = Pulse(name)
        pulse.started = started
        self.pulses.append(pulse)
        return pulse

    def watch(self, source: LoopInput) -> "LoopWatch":
        self.on_new_loop(source)
        return LoopWatch(self, source, self.pulse(source.group, started=False))

    def restoring(self, keys_left: int) -> None:
        if self.metrics:
            self.metrics.restore.replace({(): keys_left})


@dataclass
class LoopWatch:
    telemetry: Telemetry
    source: LoopInput
    pulse: Pulse
    _began: float = 0.0

    def assigned(self) -> None:
        self.pulse.started = True
        if metrics := self.telemetry.metrics:
            metrics.rebalances.add((self.source.gate,))

    def polled(self) -> None:
        self.pulse.beat()
        self._began = time.time()

    @contextmanager
    def committing(self, batch: Sequence[Message], writes: Sequence[Written]) -> Iterator[None]:
        """Listeners hear only of what has been committed, so a batch that comes again counts once."""
        try:
            yield
        except Exception:
            if metrics := self.telemetry.metrics:
                metrics.aborts.add((self.source.gate,))
            raise
        if batch or writes:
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
