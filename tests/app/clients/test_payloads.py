import json
from datetime import UTC, datetime, time
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, TypeAdapter

from fivegate import Project
from fivegate.clients import Subscriber, Unreadable

LEAP = "2016-12-31T23:59:60Z"
BEFORE = datetime(2016, 12, 31, 23, 59, 59, 999_999, UTC)


def read(model, payload):
    """What a subscriber makes of one accepted record, with no Kafka."""
    outcome = Project.for_schema(True).check({"contract": "a@1.0.0", "output": json.dumps(payload)})
    subscriber = object.__new__(Subscriber)
    subscriber._id, subscriber._model, subscriber._routes = "a", TypeAdapter(model), {"1.0.0": []}
    subscriber._cluster = SimpleNamespace(outcomes=SimpleNamespace(to_json=lambda each: each.to_json()))
    return subscriber._read(outcome)


@pytest.mark.parametrize(
    ("format", "model", "text", "expected"),
    [
        ("date-time", datetime, LEAP, BEFORE),
        ("date-time", AwareDatetime, "2016-12-31t15:59:60.5-08:00", BEFORE),
        ("date-time", Annotated[datetime, Field(strict=True)], LEAP, BEFORE),
        ("date-time", int | datetime | None, LEAP, BEFORE),
        ("date-time", str, LEAP, LEAP),
        ("time", time, "23:59:60z", BEFORE.timetz()),
    ],
)
def test_a_leap_second_is_read_as_the_instant_before_it(format, model, text, expected):
    assert Project.for_schema({"format": format}).check({"output": json.dumps(text)}).outcome == "accepted"
    assert read(model, text).payload == expected


def test_only_what_the_model_reads_as_a_time_is_changed():
    class Timed(BaseModel):
        kind: Literal["at"]
        at: list[datetime] = Field(alias="times")
        quote: str

    class Untimed(BaseModel):
        kind: Literal["never"]

    payload = [{"kind": "at", "times": [LEAP, LEAP], "quote": LEAP}]
    accepted = read(list[Annotated[Timed | Untimed, Field(discriminator="kind")]], payload)
    assert (accepted.payload[0].at, accepted.payload[0].quote) == ([BEFORE, BEFORE], LEAP)
    assert accepted.outcome.payload == payload


def test_any_other_misfit_is_still_unreadable():
    with pytest.raises(Unreadable, match=r"does not take /1 \(\w+\)$"):
        read(list[datetime], [LEAP, "0000-01-01T00:00:00Z"])


def test_a_validator_that_breaks_makes_a_record_unreadable_so_that_it_can_be_set_aside():
    in_utc = Annotated[datetime, AfterValidator(lambda it: it.astimezone(UTC))]
    with pytest.raises(Unreadable, match=r"the model raises OverflowError$") as raised:
        read(in_utc, "9999-12-31T23:59:59-23:59")
    assert raised.value.outcome.outcome == "accepted"
