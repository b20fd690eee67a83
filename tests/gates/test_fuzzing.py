"""Any bytes give an outcome, and none gives `internal_error`. The targets themselves assert that."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import fuzzing
from support.maintenance import cases

ODD_TEXT = ["", "\0", "\ud800", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "$[999999999]", "²"]
SPLINTERS = [
    b"1e999",
    b"-0",
    b"9" * 5000,
    b"[" * 300,
    b"\\ud800",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\r",
    b"\n\n",
    b"```",
]
SPLINTERS += [
    b"data: [DONE]\n\n",
    b"event: error\n",
    b"<think>",
    b"</think>",
    b'"',
    b"null",
    b"NaN",
    b"\\u0000",
]
INSERTS = st.binary(max_size=3) | st.sampled_from(SPLINTERS)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(ODD_TEXT),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


@st.composite
def spliced(draw, samples):
    data = draw(st.sampled_from(samples)).encode()
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(data) + 1)))
        end = start + draw(st.sampled_from([0, 1, 8, 200, len(data)]))
        data = data[:start] + draw(INSERTS) + data[end:]
    return data


@st.composite
def reshaped(draw, samples):
    """Still JSON, so that it gets past the parser: a part is replaced, moved, repeated or removed."""
    root = [json.loads(draw(st.sampled_from(samples)))]
    for _ in range(draw(st.integers(1, 2))):
        places = list(places_in(root))
        (parent, key), (other, its_key) = (
            places[draw(st.sampled_from(range(len(places))))] for _ in range(2)
        )
        if parent is not root and draw(st.booleans()):
            del parent[key]
        else:
            parent[key] = draw(VALUES | st.just(json.loads(json.dumps(other[its_key]))))
    return json.dumps(root[0]).encode()


def damaged(samples):
    whole = [each for each in samples if each.startswith(("{", "[")) and "\n" not in each]
    return st.binary() | spliced(samples) | reshaped(whole)


@pytest.mark.parametrize("format", cases.FORMATS)
def test_the_samples_get_past_the_provider_before_they_are_damaged(format):
    for sample in fuzzing.samples(format):
        outcome = fuzzing.output(format, sample.encode())[0]
        expected = {"schema_violation"} if "partialArgs" in sample else set()
        assert {reason.code for reason in outcome.reasons} == expected, sample


@settings(max_examples=500)
@given(
    damaged(
        [json.dumps(fuzzing.RIGHT | {"output": json.loads(fuzzing.PAYLOAD), "deadline": "2999-01-01T00:00Z"})]
    )
)
def test_envelopes(data):
    fuzzing.envelope(data)


@pytest.mark.parametrize("format", cases.FORMATS)
def test_bodies_streams_and_repairs(format):
    @settings(max_examples=250)
    @given(damaged(fuzzing.samples(format)))
    def survives(data):
        fuzzing.output(format, data)

    survives()


@settings(max_examples=300)
@given(st.text("0123456789۱٣४²½,.'’/:-−() \u00a0\u202f٫٬%$€CR\u200f") | st.text())
def test_values(text):
    fuzzing.values(text.encode())
