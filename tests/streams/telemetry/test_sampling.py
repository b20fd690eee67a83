from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio, TraceIdRatioBased
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.streams.telemetry.sampling import Sampler
from fivegate.streams.telemetry.tracing import exporters_from_environment

NOW = datetime.now(UTC)
SDK = {"traceidratio": TraceIdRatioBased, "parentbased_traceidratio": ParentBasedTraceIdRatio}


def arrival(offset=0, traceparent=None):
    return Arrival(Origin("raw", offset % 4, offset), NOW, b"", traceparent=traceparent)


@given(st.sampled_from(list(SDK)), st.floats(0, 1), st.integers(1, 2**128 - 1), st.integers(0, 255))
def test_it_decides_as_the_sdk_would(name, ratio, trace_id, flags):
    header = f"00-{trace_id:032x}-{1:016x}-{flags:02x}"
    context = TraceContextTextMapPropagator().extract({"traceparent": header})
    expected = SDK[name](ratio).should_sample(context, trace_id, "").decision.is_sampled()
    sampler = Sampler.of({"OTEL_TRACES_SAMPLER": name, "OTEL_TRACES_SAMPLER_ARG": str(ratio)})
    assert sampler.parent(arrival(0, header)) == ((trace_id, 1, False) if expected else None)


def test_by_default_one_in_a_thousand_with_no_parent_gets_a_trace_of_its_own():
    sampler = Sampler.of({})
    traces = [parent.trace_id for offset in range(200_000) if (parent := sampler.parent(arrival(offset)))]
    assert 180 < len(set(traces)) == len(traces) < 220


@pytest.mark.parametrize(
    "header", [f"00-{0:032x}-{1:016x}-01", f"00-{1:032x}-{0:016x}-01", f"ff-{1:032x}-{1:016x}-01"]
)
def test_a_forbidden_context_counts_as_none(header):
    assert Sampler.of({"OTEL_TRACES_SAMPLER": "always_on"}).parent(arrival(0, header)).is_ours


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_TRACES_SAMPLER", "xray"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%"),
        ("OTEL_TRACES_SAMPLER_ARG", "nan"),
    ],
)
def test_a_sampler_that_it_cannot_follow_is_named(variable, value):
    with pytest.raises(SetupError, match=f"{variable} must"):
        Sampler.of({variable: value})


def test_a_missing_exporter_names_its_package(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(SetupError, match="add opentelemetry-exporter-otlp-proto-grpc"):
        exporters_from_environment()
