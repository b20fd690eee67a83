"""Which records are traced. It is decided here, since the SDK takes microseconds to make even no span."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple, Self

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import Arrival

DEFAULT_RATIO = 0.001

_RANGE = 2**64
# Odd, and the golden section of the range: its multiples spread evenly over it.
_STRIDE = 0x9E3779B97F4A7C15
_RATIOS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}


class Parent(NamedTuple):
    trace_id: int
    span_id: int
    # If so, the producer sent no context, and the structure gate's span has these very ids.
    is_ours: bool = False

    @property
    def header(self) -> str:
        return f"00-{self.trace_id:032x}-{self.span_id:016x}-01"


@dataclass(frozen=True, slots=True)
class Sampler:
    """Every worker comes to the same answer for a record, so a trace is whole or absent."""

    follows_parent: bool
    # A trace is taken if the low half of its id is below this, as in OpenTelemetry's own ratio sampler.
    bound: int

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Self:
        given = environment.get("OTEL_TRACES_SAMPLER", "").strip().lower()
        name = given or "parentbased_traceidratio"
        if (root := name.removeprefix("parentbased_")) not in _RATIOS:
            raise SetupError(
                f"OTEL_TRACES_SAMPLER must be one of {', '.join(_RATIOS)}, with or without parentbased_"
            )
        ratio = _RATIOS[root]
        if ratio is None:
            ratio = _ratio(environment.get("OTEL_TRACES_SAMPLER_ARG") or (1.0 if given else DEFAULT_RATIO))
        return cls(name != root, round(ratio * _RANGE))

    def parent(self, arrival: Arrival) -> Parent | None:
        """None if the record is not traced."""
        if (header := arrival.traceparent) and (parent := _valid(header)) is not None:
            taken = header[-1] in "13579bdf" if self.follows_parent else int(header[19:35], 16) < self.bound
            return Parent(int(parent[0], 16), int(parent[1], 16)) if taken else None
        origin = arrival.origin
        low = (origin.offset + 1 + (origin.partition << 40)) * _STRIDE % _RANGE
        if low >= self.bound:
            return None
        # Whole seconds, which a record keeps from gate to gate. They tell two deployments apart.
        seed = f"{origin} {int(arrival.received_at.timestamp())}".encode()
        high, span_id = divmod(int.from_bytes(blake2b(seed, digest_size=16).digest()), _RANGE)
        return Parent(high * _RANGE + low, span_id or 1, is_ours=True)


def _valid(header: str) -> tuple[str, str] | None:
    """Its form was checked on arrival. W3C Trace Context also forbids these values."""
    trace_id, span_id = header[3:35], header[36:52]
    if header.startswith("ff") or trace_id == "0" * 32 or span_id == "0" * 16:
        return None
    return trace_id, span_id


def _ratio(given: str | float) -> float:
    try:
        if 0 <= (ratio := float(given)) <= 1:
            return ratio
    except ValueError:
        pass
    raise SetupError("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1")
