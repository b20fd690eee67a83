"""Kinds of metric that Prometheus's library lacks. All are safe across threads."""

import threading
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

Labels: TypeAlias = tuple[str, ...]

OTHER = "(other)"
MAX_SERIES = 2000
MAX_VALUES = 100
MAX_VALUE_CHARACTERS = 100
IDLE_SECONDS = 3600

_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 7200, 86400, float("inf"))


class _Instrument:
    def __init__(self, registry: CollectorRegistry, name: str, text: str, *labels: str) -> None:
        self._name, self._text, self._labels = name, text, labels
        self._lock = threading.Lock()
        registry.register(self)

    def collect(self) -> list[Metric]:
        raise NotImplementedError


class Counts(_Instrument):
    """A counter that takes a batch at once. Past `MAX_SERIES`, a new series keeps only its first label."""

    def __init__(self, registry: CollectorRegistry, name: str, text: str, *labels: str) -> None:
        self._totals: Counter[Labels] = Counter()
        super().__init__(registry, name, text, *labels)

    def add(self, labels: Labels, count: int = 1) -> None:
        with self._lock:
            if labels not in self._totals and len(self._totals) >= MAX_SERIES:
                labels = (labels[0], *[OTHER] * (len(labels) - 1))
            self._totals[labels] += count

    def collect(self) -> list[Metric]:
        family = CounterMetricFamily(self._name, self._text, labels=self._labels)
        with self._lock:
            for labels, total in self._totals.items():
                family.add_metric(labels, total)
        return [family]


class Slices(_Instrument):
    """Outcomes by labels that producers choose: one label at a time, and `MAX_VALUES` values of each.

    A value keeps its place until it has been idle for an hour, so old releases make room for new ones.
    """

    def __init__(
        self, registry: CollectorRegistry, name: str, text: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock = clock
        # For each slice, its values in the order in which they were last seen.
        self._seen_at: dict[str, dict[str, float]] = {}
        self._totals: dict[tuple[str, str], Counter[str]] = {}
        super().__init__(registry, name, text, "slice", "value", "outcome")

    def add(self, slice: str, counts: Mapping[tuple[str | None, str], int]) -> None:
        """`counts` is by value and outcome."""
        now = self._clock()
        with self._lock:
            for (value, outcome), count in counts.items():
                place = self._admit(slice, (value or "(none)")[:MAX_VALUE_CHARACTERS], now)
                self._totals.setdefault((slice, place), Counter())[outcome] += count

    def collect(self) -> list[Metric]:
        family = CounterMetricFamily(self._name, self._text, labels=self._labels)
        with self._lock:
            for place, totals in self._totals.items():
                for outcome, total in totals.items():
                    family.add_metric([*place, outcome], total)
        return [family]

    def _admit(self, slice: str, value: str, now: float) -> str:
        seen_at = self._seen_at.setdefault(slice, {})
        if seen_at.pop(value, None) is None and len(seen_at) >= MAX_VALUES:
            stalest = next(iter(seen_at))
            if now - seen_at[stalest] < IDLE_SECONDS:
                return OTHER
            del seen_at[stalest], self._totals[slice, stalest]
        seen_at[value] = now
        return value


class Durations(_Instrument):
    """A histogram of seconds that takes a batch at once. Its labels must not come from producers."""

    def __init__(self, registry: CollectorRegistry, name: str, text: str, *labels: str) -> None:
        self._series: dict[Labels, tuple[list[int], float]] = {}
        super().__init__(registry, name, text, *labels)

    def add(self, labels: Labels, seconds: Iterable[float]) -> None:
        ordered = sorted(seconds)
        # Another host's clock may be ahead, and a sum that fell would look like a restart.
        total = sum(ordered[bisect_right(ordered, 0) :])
        with self._lock:
            counts, before = self._series.get(labels) or ([0] * len(_BOUNDS), 0.0)
            counts = [had + bisect_right(ordered, bound) for had, bound in zip(counts, _BOUNDS, strict=True)]
            self._series[labels] = counts, before + total

    def collect(self) -> list[Metric]:
        family = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        names = [*map(str, map(float, _BOUNDS[:-1])), "+Inf"]
        for labels, (counts, total) in self._series.copy().items():
            family.add_metric(labels, list(zip(names, counts, strict=True)), total)
        return [family]


class Readings(_Instrument):
    """A gauge whose series are replaced all at once, so that none outlives what it measured."""

    def __init__(self, registry: CollectorRegistry, name: str, text: str, *labels: str) -> None:
        self._values: Sequence[tuple[Labels, float]] = ()
        super().__init__(registry, name, text, *labels)

    def replace(self, values: Mapping[Labels, float]) -> None:
        self._values = list(values.items())

    def collect(self) -> list[Metric]:
        family = GaugeMetricFamily(self._name, self._text, labels=self._labels)
        for labels, value in self._values:
            family.add_metric(labels, value)
        return [family]
