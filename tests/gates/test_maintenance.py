"""The example's rules, through all five gates."""

import json
import random
from datetime import timedelta
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate import Project
from fivegate.schemas import batches
from fivegate.schemas.records.record import Arrival, Origin

from support.maintenance import EXAMPLE, cases
from support.projects import NOW, codes

PROJECT = Project.load(EXAMPLE)


def draft_at(site):
    drafts = (cases.draft(random.Random(seed), NOW, "x") for seed in range(100))
    return next(draft for draft in drafts if draft.site["id"] == site)


def check(draft):
    return PROJECT.check(draft.submission(), now=NOW)


def shutdown(site, start, end):
    draft = draft_at(site)
    draft.shutdown("supervisor")
    draft.output["requested_window"]["value"] = {"start": start, "end": end}
    return check(draft)


@pytest.mark.parametrize("seed", range(8))
def test_every_generated_case_gets_its_outcome(seed):
    now = NOW + timedelta(days=47 * seed, hours=5 * seed)
    generated = list(cases.generate(150, seed, now, 0.8, cases.CASES))
    arrivals = [
        Arrival(Origin("t", 0, n), now, json.dumps(each).encode()) for n, (each, _) in enumerate(generated)
    ]
    for outcome, (_, expected) in zip(PROJECT.check_batch(arrivals, {}, now), generated, strict=True):
        assert outcome.outcome == expected["outcome"], expected["case"]
        assert next(iter(codes(outcome)), None) == expected["reason"], expected["case"]


@pytest.mark.parametrize(
    ("site", "start", "end", "inside"),
    [
        ("tehran-1", "2027-03-10T08:00:00+03:30", "2027-03-10T18:00:00+03:30", True),
        ("tehran-1", "2027-03-10T04:30:00Z", "2027-03-10T14:30:00Z", True),
        ("tehran-1", "2027-03-10t04:30:00z", "2027-03-10t14:30:00z", True),
        ("tehran-1", "2027-03-09T20:30:00-08:00", "2027-03-10T06:30:00-08:00", True),
        ("tehran-1", "2027-03-10T07:59:59+03:30", "2027-03-10T10:00:00+03:30", False),
        ("tehran-1", "2027-03-10T09:00:00+03:30", "2027-03-10T18:00:00.001+03:30", False),
        ("tehran-1", "2027-03-10T09:00:00+03:30", "2027-03-11T10:00:00+03:30", False),
        ("tabriz-2", "2027-03-10T13:00:00+03:30", "2027-03-10T15:00:00+03:30", False),
        ("leeds-1", "2027-03-27T06:00:00Z", "2027-03-27T08:00:00Z", False),
        ("leeds-1", "2027-03-28T06:00:00Z", "2027-03-28T18:00:00Z", True),
        ("leeds-1", "2027-03-28T17:00:00Z", "2027-03-28T19:00:00Z", False),
        ("leeds-1", "2027-10-31T17:00:00Z", "2027-10-31T19:00:00Z", True),
    ],
)
def test_a_shutdown_lies_within_one_days_hours_at_the_site(site, start, end, inside):
    assert codes(shutdown(site, start, end)) == ([] if inside else ["outside_site_hours"])


def test_a_window_has_length_and_starts_after_now():
    assert codes(shutdown("leeds-1", "2027-03-10T09:00:00Z", "2027-03-10T10:00:00+01:00")) == [
        "window_reversed"
    ]
    assert codes(shutdown("leeds-1", NOW.isoformat(), "2027-03-01T13:00:00Z")) == ["window_past"]


def test_the_command_holds_the_window_in_utc_and_the_payload_as_written():
    outcome = shutdown("tehran-1", "2027-03-10T09:00:00+03:30", "2027-03-10T10:00:00+03:30")
    assert outcome.command["window"] == {"start": "2027-03-10T05:30:00Z", "end": "2027-03-10T06:30:00Z"}
    assert outcome.payload["requested_window"]["value"]["start"].endswith("+03:30")
    assert set(outcome.command) == {
        "tenant",
        "site",
        "asset",
        "procedure",
        "action",
        "severity",
        "window",
        "cost",
    }


def note(**fields):
    return lambda draft: draft.source("note").update(fields)


def photo(*claims):
    def change(draft):
        draft.cite("photo", "photo", None)
        draft.source("photo")["digest"] = "sha256:00"
        for name in claims:
            draft.output[name]["evidence_refs"] = ["photo"]

    return change


both, sends, sets = cases.both, cases.sends, cases.sets
DELEGATED = sends(actor="assistant", on_behalf_of="tech-1")
CRITICAL = sets("severity", value="critical")
CHANGES = {
    "no site": (sends(context=None), ["unknown_site"]),
    "another tenant's site": (sends(context={"site": "leeds-1"}), ["unknown_site"]),
    "wrong site": (sends(context={"site": "tabriz-2"}), ["wrong_site"]),
    "invented procedure": (sets("procedure_ref", value="PR-999"), ["unknown_procedure"]),
    "procedure for another kind": (
        both(lambda d: d.rename_asset("C-101"), sets("procedure_ref", value="PR-110")),
        ["procedure_mismatch"],
    ),
    "shutdown with no window": (sets("proposed_action", value="shutdown"), ["shutdown_needs_window"]),
    "repair at night": (lambda d: d.window(3, -5, -4), []),
    "critical, by a technician": (CRITICAL, ["needs_supervisor"]),
    "critical, by a supervisor": (both(CRITICAL, sends(actor="super-1")), []),
    "critical, by a viewer": (both(CRITICAL, sends(actor="viewer-1")), ["not_permitted"]),
    "critical and costly": (
        both(CRITICAL, lambda d: d.cost(10**9)),
        ["needs_supervisor", "over_approval_limit"],
    ),
    "a whole cost with a point": (lambda d: d.cost(1000.0), []),
    "the subject's limit counts": (both(DELEGATED, lambda d: d.cost(500_000_000)), []),
    "another site's supervisor": (sends(actor="super-2"), ["not_permitted"]),
    "an agent by itself": (sends(actor="assistant"), ["not_permitted"]),
    "delegated by another site": (sends(actor="assistant", on_behalf_of="tech-2"), ["not_permitted"]),
    "acting for oneself": (sends(on_behalf_of="tech-1"), ["not_delegated"]),
    "the subject may read": (both(DELEGATED, note(readers=["tech-1"])), []),
    "only the actor may read": (both(DELEGATED, note(readers=["assistant"])), ["source_forbidden"]),
    "own tenant's note": (note(tenant="north"), []),
    "another tenant's note": (note(tenant="south"), ["source_forbidden"]),
    "a note of seven days": (note(retrieved_at=(NOW - timedelta(days=7)).isoformat()), []),
    "an older note": (note(retrieved_at=(NOW - timedelta(days=7, seconds=1)).isoformat()), ["source_stale"]),
    "severity from a photo": (photo("severity"), []),
    "a tag from a photo": (photo("asset_ref"), ["value_not_in_source"]),
    "a quote from a photo": (photo("finding"), ["quote_not_found"]),
    "a procedure from a photo": (photo("procedure_ref"), ["source_class"]),
}


@pytest.mark.parametrize("name", CHANGES)
def test_rules_beyond_the_generated_cases(name):
    change, expected = CHANGES[name]
    draft = draft_at("tehran-1")
    change(draft)
    assert list(dict.fromkeys(codes(check(draft)))) == expected


def assert_sound(outcome):
    assert "internal_error" not in codes(outcome)
    assert json.loads(outcome.to_json())["outcome"] == outcome.outcome


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(st.characters(), max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)


@given(st.binary(), st.integers(0, 2500), st.integers(0, 3000))
def test_any_bytes_get_an_outcome(noise, start, length):
    data = json.dumps(draft_at("leeds-1").submission()).encode()
    assert_sound(PROJECT.check(noise, now=NOW))
    assert_sound(PROJECT.check(data[:start] + noise + data[start + length :], now=NOW))


@given(values)
def test_any_value_in_any_field_gets_an_outcome(value):
    whole = draft_at("leeds-1").submission()
    for field in (*whole, "deadline", "call", "on_behalf_of"):
        assert_sound(PROJECT.check(json.dumps({**whole, field: value}), now=NOW))
    assert_sound(PROJECT.check(json.dumps({**whole, "context": {"site": value}}), now=NOW))
    for format in cases.FORMATS:
        assert_sound(PROJECT.check(json.dumps({**whole, "format": format, "output": value}), now=NOW))


@pytest.mark.parametrize(
    "time",
    [
        "0000-01-01T00:00:00Z",
        "0001-01-01T00:00:00+23:59",
        "9999-12-31T23:59:59-23:59",
        "2027-06-30T23:59:60Z",
    ],
)
def test_a_time_at_the_edge_of_the_calendar_is_rejected_soundly(time):
    outcome = shutdown("tehran-1", "2027-03-10T09:00:00Z", time)
    assert outcome.outcome == "rejected_semantics"
    assert_sound(outcome)


@given(st.integers(0, 2**32), st.integers(1, 40))
@settings(max_examples=10)
def test_a_batch_gets_the_same_outcomes_in_parts_as_whole(seed, size):
    sent = [json.dumps(each).encode() for each, _ in cases.generate(60, seed, NOW, 0.5, cases.CASES)]
    arrivals = [Arrival(Origin("t", 0, n), NOW, value) for n, value in enumerate(sent + sent[:5])]

    def outcomes(at_once):
        with patch.object(batches, "_OPEN_RECORDS", at_once):
            return PROJECT.check_batch(arrivals, {}, NOW)

    assert outcomes(size) == outcomes(len(arrivals))
