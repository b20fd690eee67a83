"""A committed batch, as telemetry is told of it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from confluent_kafka import Message

from fivegate.streams.telemetry.judged import Judged


class Written(Protocol):
    value: bytes | None
    judged: Judged | None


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
    writes: Sequence[Written]
    began: float
    ended: float

    def judged(self) -> list[Judged]:
        return [write.judged for write in self.writes if write.judged]
