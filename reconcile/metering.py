"""Telemetry for the reconciler's work: its calls to systems of record, and the outcomes that it publishes."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from sqlalchemy import Row

from fivegate.reconcile.adapters import Call, Done, NotSent, Refused, Unknown
from fivegate.reconcile.ledger.closing import RECEIVED_AT
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import Origin, Record
from fivegate.schemas.values import JsonObject
from fivegate.streams.metering.start import log_outcome
from fivegate.streams.telemetry.hooks import Telemetry, harmless

if TYPE_CHECKING:
    from fivegate.streams.metering.meter import Meter

_T = TypeVar("_T")
_ANSWERS: dict[type, str] = {Done: "done", Refused: "refused", NotSent: "not_sent", Unknown: "unknown"}
# Each stage, with the one before it: of any effect, and of the second in a chain.
_STAGES = {"dispatched": "accepted", "confirmed": "dispatched"}
_CHAIN_STAGES = {"validated": "dispatched", "attached": "validated"}

log = logging.getLogger(__name__)


def metered_call(
    telemetry: Telemetry, system: str, verb: str, make: Callable[[Call], _T], call: Call, record: Record
) -> _T:
    """With tracing off, the system still gets the producer's own context."""
    tracing, began = telemetry.tracing, time.monotonic()
    untraced = nullcontext((None, record.arrival.traceparent))
    with tracing.calling(f"{verb} {system}", record) if tracing else untraced as (span, traceparent):
        answer = make(replace(call, traceparent=traceparent))
        name = _ANSWERS.get(type(answer)) or ("found" if answer else "absent")
        if span is not None:
            span.set_attributes({"fivegate.system": system, "fivegate.answer": name})
            if isinstance(answer, NotSent | Unknown):
                span.set_attribute("error.type", answer.cause)
    if metrics := telemetry.metrics:
        metrics.calls.add((system, verb, name))
        metrics.call_seconds.add((system, verb), [time.monotonic() - began])
    return answer


def note_published(meter: "Meter | None", rows: Sequence[Row[Any]]) -> None:
    """`rows` are of the outbox, and now in Kafka."""
    logs = log.isEnabledFor(logging.DEBUG)
    if not (meter or logs):
        return
    with harmless():
        outcomes = [(orjson.loads(row.value), row.headers) for row in rows if row.topic in OUTCOMES]
        if meter:
            _count(meter, outcomes)
        for outcome, headers in outcomes if logs else ():
            log_outcome(
                outcome, Origin(**outcome["origin"]), _first_reason(outcome), headers.get("traceparent")
            )


def _count(meter: "Meter", outcomes: list[tuple[JsonObject, JsonObject]]) -> None:
    from fivegate.streams.metering.counting import Ending, count_outcomes

    now, endings = time.time(), []
    for outcome, headers in outcomes:
        seconds = now - float(headers.get(RECEIVED_AT, now))
        labels = [outcome[name] for name in ("release", "language", "tenant", "channel")]
        endings.append(
            Ending(outcome["outcome"], _first_reason(outcome), outcome["contract"], seconds, *labels)
        )
        if receipt := outcome["receipt"]:
            meter.metrics.confirmations.add((receipt["system"], receipt["confirmed_by"]))
            _time_stages(meter, receipt["system"], receipt["times"], _STAGES)
            if receipt["chain"]:
                _time_stages(meter, receipt["system"], receipt["chain"]["times"], _CHAIN_STAGES)
    count_outcomes(meter.metrics, meter.contracts, endings)


def _first_reason(outcome: JsonObject) -> str:
    return outcome["reasons"][0]["code"] if outcome["reasons"] else ""


def _time_stages(meter: "Meter", system: str, times: JsonObject, stages: dict[str, str]) -> None:
    for stage, before in stages.items():
        if times[stage] and times[before]:
            took = datetime.fromisoformat(times[stage]) - datetime.fromisoformat(times[before])
            meter.metrics.stages.add((system, stage), [took.total_seconds()])
