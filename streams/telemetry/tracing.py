"""Spans, by OpenTelemetry. Its names for messaging are not yet stable, so they stand here alone."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import entry_points, version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import Record
from fivegate.streams.telemetry.commit import Commit
from fivegate.streams.telemetry.judged import Judged
from fivegate.streams.telemetry.sampling import Parent, Sampler

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

log = logging.getLogger(__name__)


class Tracing(AbstractContextManager["Tracing"]):
    def __init__(self, role: str, sampler: Sampler, exporters: list[SpanExporter]) -> None:
        self._sampler, self._ids = sampler, _Ids()
        ours = {"service.name": "fivegate", "service.version": version("fivegate"), "fivegate.role": role}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("fivegate")

    def __exit__(self, *_: object) -> None:
        self._provider.shutdown()

    def committed(self, commit: Commit) -> None:
        """A gate's spans are made after its commit, so a batch that is judged again leaves none."""
        parent_of = self._sampler.parent
        for judged in commit.judged():
            if parent := parent_of(judged.arrival):
                self._gate_span(commit, parent, judged)

    @contextmanager
    def calling(self, name: str, record: Record) -> Iterator[tuple[trace.Span, str | None]]:
        """Gives the call's span, and the `traceparent` to send with it."""
        if (parent := self._sampler.parent(record.arrival)) is None:
            yield trace.INVALID_SPAN, record.arrival.traceparent
            return
        span = self._tracer.start_span(
            name, _context(parent), trace.SpanKind.CLIENT, _identity(Judged.of(record.arrival, record))
        )
        try:
            yield span, Parent(parent.trace_id, span.get_span_context().span_id).header
        finally:
            span.end()

    def _gate_span(self, commit: Commit, parent: Parent, judged: Judged) -> None:
        source = commit.source
        attributes = {
            "messaging.system": "kafka",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": source.topic,
            "fivegate.gate": source.gate,
            **_identity(judged),
        }
        if judged.outcome:
            attributes |= {"fivegate.outcome": judged.outcome, "fivegate.reason": judged.reason}
        self._ids.fixed = root = parent if parent.is_ours and source.gate == "structure" else None
        span = self._tracer.start_span(
            f"process {source.topic}",
            Context() if root else _context(parent),
            trace.SpanKind.CONSUMER,
            attributes,
            start_time=int(commit.began * 1e9),
        )
        self._ids.fixed = None
        span.end(int(commit.ended * 1e9))


def exporters_from_environment() -> list[SpanExporter]:
    variable = os.environ.get
    protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp = _OTLP.get((protocol or "http/protobuf").strip().lower())
    if otlp is None:
        raise SetupError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {' or '.join(_OTLP)}")
    library_log = logging.getLogger("opentelemetry")
    library_log.handlers, library_log.propagate = [_WithoutValues(logging.WARNING)], False
    installed, exporters = entry_points(group="opentelemetry_traces_exporter"), []
    for given in (variable("OTEL_TRACES_EXPORTER") or "otlp").lower().split(","):
        name = otlp if given.strip() == "otlp" else given.strip()
        if name not in installed.names:
            raise SetupError(
                f"the trace exporter {name} is not installed; add opentelemetry-exporter-"
                f"{name.replace('_', '-')}, or change OTEL_TRACES_EXPORTER or OTEL_EXPORTER_OTLP_PROTOCOL"
            )
        exporters.append(installed[name].load()())
    return exporters


def _identity(judged: Judged) -> dict[str, str]:
    labels = judged.labels
    known = {
        "fivegate.id": judged.id,
        "fivegate.origin": str(judged.arrival.origin),
        "fivegate.action_key": judged.action_key,
        "fivegate.contract": labels.contract,
        "fivegate.tenant": labels.tenant,
        "fivegate.release": labels.release,
    }
    return {name: value for name, value in known.items() if value is not None}


def _context(parent: Parent) -> Context:
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    remote = trace.SpanContext(parent.trace_id, parent.span_id, is_remote=True, trace_flags=flags)
    return trace.set_span_in_context(trace.NonRecordingSpan(remote), Context())


class _Ids(RandomIdGenerator, threading.local):
    """The SDK offers no other way to give a root span the ids that later gates will derive."""

    fixed: Parent | None = None

    def generate_trace_id(self) -> int:
        return self.fixed.trace_id if self.fixed else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.fixed.span_id if self.fixed else super().generate_span_id()

    def is_trace_id_random(self) -> bool:
        return False


class _WithoutValues(logging.Handler):
    """The library quotes what it cannot use, such as a malformed header with its token. Numbers may pass."""

    def emit(self, record: logging.LogRecord) -> None:
        values = record.args if isinstance(record.args, tuple) else ()
        shown = [each if isinstance(each, int | float) else "…" for each in values]
        log.warning(f"OpenTelemetry: {record.msg}", *shown)
