"""Turns on the parts of a worker's telemetry that were asked for, and loads no library for the others."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from fivegate.schemas.records.record import Origin
from fivegate.schemas.values import Json
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.telemetry.commit import Commit
from fivegate.streams.telemetry.sampling import Sampler

if TYPE_CHECKING:
    from fivegate.streams.metering.meter import Meter

_LOGGED = ("id", "outcome", "contract", "tenant", "action_key")

log = logging.getLogger(__name__)


@contextmanager
def telemetry_on(cluster: Cluster, role: str, *, metrics: bool) -> Iterator["Meter | None"]:
    telemetry, meter = cluster.telemetry, None
    with ExitStack() as parts:
        if _wants_traces():
            from fivegate.streams.telemetry.tracing import Tracing, exporters_from_environment

            tracing = Tracing(role, Sampler.of(os.environ), exporters_from_environment())
            telemetry.tracing = parts.enter_context(tracing)
            telemetry.listeners.append(tracing.committed)
        if metrics:
            from fivegate.streams.metering.meter import Meter

            meter = parts.enter_context(Meter(cluster, telemetry.pulses))
            telemetry.metrics, telemetry.on_new_loop = meter.metrics, meter.follow
            telemetry.listeners.append(meter.committed)
        if log.isEnabledFor(logging.DEBUG):
            telemetry.listeners.append(_log_outcomes)
        yield meter


def log_outcome(
    labels: Mapping[str, Json], origin: Origin, reason: str | None, traceparent: str | None
) -> None:
    """A reason's path and message may quote the payload, so only its code is told."""
    fields = {name: labels[name] for name in _LOGGED} | {
        "origin": str(origin),
        "reason": reason,
        "trace_id": traceparent and traceparent.split("-")[1],
    }
    log.debug("Outcome", extra={"fields": {name: value for name, value in fields.items() if value}})


def _log_outcomes(commit: Commit) -> None:
    for it in commit.judged():
        if it.outcome:
            labels = asdict(it.labels) | {"id": it.id, "outcome": it.outcome, "action_key": it.action_key}
            log_outcome(labels, it.arrival.origin, it.reason, it.arrival.traceparent)


def _wants_traces() -> bool:
    """Unlike the SDK, it assumes no collector on localhost."""
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return bool(exporter) or any(map(os.environ.get, endpoints))
