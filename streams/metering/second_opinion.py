"""Gives a few live payloads to a second validator, and counts where the two differ. It decides nothing."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import jsonschema
import orjson
from msgspec.structs import replace
from referencing import Registry

from fivegate.gates.structure.envelope import open_envelope
from fivegate.gates.structure.gate import Structure
from fivegate.gates.structure.validator import Validator
from fivegate.schemas.contracts.contract import StructureTerms
from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.records.record import Record
from fivegate.schemas.values import Json, JsonObject
from fivegate.streams.encodings import wire
from fivegate.streams.metering.contracts import Contracts
from fivegate.streams.telemetry.commit import Written
from fivegate.streams.telemetry.judged import Judged
from fivegate.streams.telemetry.metrics import Metrics

RESULTS = AGREED, DISAGREED, SKIPPED = "agreed", "disagreed", "skipped"

_SHARE_OF_TIME = 0.005
_MAX_SECONDS = 0.05
_MAX_SUBMISSION_BYTES = 65_536
# Python's patterns are another dialect and can backtrack for ever, most of its formats need further
# packages, and its test of uniqueness is quadratic. For these the first validator answers.
_BORROWED = ("pattern", "format", "uniqueItems")

log = logging.getLogger(__name__)


class _OutOfTime(Exception):
    pass


class SecondValidator:
    """For one thread at a time."""

    def __init__(self, schema: Json) -> None:
        self._deadline = 0.0
        dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        checks = {**dialect.VALIDATORS, **{keyword: partial(_borrowed, keyword) for keyword in _BORROWED}}
        timed = {keyword: partial(self._in_time, check) for keyword, check in checks.items()}
        # Wherever it meets `$schema`, the library goes back to its own checks.
        if isinstance(schema, dict):
            schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
        self._usable = not any(
            node.keys() & {"$schema", "patternProperties"} for node in SchemaReader(schema).subschemas()
        )
        extended = jsonschema.validators.extend(dialect, timed)  # type: ignore[no-untyped-call]
        self._validator = extended(schema, registry=Registry())

    def accepts(self, payload: Json) -> bool | None:
        """None if it cannot say at a bounded cost."""
        self._deadline = time.thread_time() + _MAX_SECONDS
        try:
            return bool(self._validator.is_valid(payload)) if self._usable else None
        except (_OutOfTime, RecursionError):
            return None

    def _in_time(self, check: Any, *arguments: object) -> Any:
        if time.thread_time() > self._deadline:
            raise _OutOfTime
        return check(*arguments)


def _borrowed(keyword: str, _: object, value: Json, instance: Json, __: object) -> Iterator[Exception]:
    if _first_validator(orjson.dumps({keyword: value})).violations(instance):
        yield jsonschema.ValidationError(keyword)


@cache
def _first_validator(schema: bytes) -> Validator:
    return Validator(orjson.loads(schema))


class SecondOpinion:
    """Takes at most one record of a batch, and then rests for 200 times as long as that took."""

    def __init__(self, metrics: Metrics, contracts: Contracts) -> None:
        self._metrics, self._contracts = metrics, contracts
        self._validators: dict[tuple[str, str], SecondValidator] = {}
        self._lock = threading.Lock()
        self._rests_until = 0.0

    def sample(self, writes: Sequence[Written]) -> None:
        """`writes` are the structure gate's."""
        with self._lock:
            if not writes or time.monotonic() < self._rests_until:
                return
            began, write = time.thread_time(), random.choice(writes)
            if write.judged and write.judged.reason in ("", "schema_violation"):
                self._compare(write.judged, write.value or b"")
            self._rests_until = time.monotonic() + (time.thread_time() - began) / _SHARE_OF_TIME

    def _compare(self, judged: Judged, written: bytes) -> None:
        (named,) = self._contracts.name([judged.labels.contract]).values()
        if named.document is None:
            return
        contract, terms = named[:2], named.document["structure"]
        if contract not in self._validators:
            self._validators[contract] = SecondValidator(as_meant(terms["schema"]))
            # So that the first disagreement is an increase.
            for each in RESULTS:
                self._metrics.second_opinions.add((each, *contract), 0)
        passed, record = judged.outcome is None, None
        if len(judged.arrival.value) <= _MAX_SUBMISSION_BYTES:
            record = wire.decode_if_ours(written) if passed else _read_again(judged, terms)
        accepts = record and self._validators[contract].accepts(record.payload)
        verdict = SKIPPED if accepts is None else AGREED if accepts == passed else DISAGREED
        self._metrics.second_opinions.add((verdict, *contract))
        if verdict == DISAGREED and record:
            log.warning("The two validators disagree on %s, under %s@%s", record.arrival.origin, *contract)


def _read_again(judged: Judged, terms: JsonObject) -> Record | None:
    """An outcome does not keep a payload that broke its schema."""
    envelope, output, reasons = open_envelope(judged.arrival.value)
    if reasons or envelope.contract != judged.labels.contract:
        return None
    record = Record(judged.arrival, envelope)
    verdict = _any_payload(tuple(terms.get("repairs", ()))).judge(record, output)
    if verdict.reasons or not verdict.findings:
        return None
    return replace(record, **verdict.findings)


@cache
def _any_payload(repairs: tuple[str, ...]) -> Structure:
    terms = StructureTerms.model_validate({"schema": True, "repairs": list(repairs)})
    return Structure(terms, as_written=True)
