from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Histogram, generate_latest

from fivegate.streams.telemetry import instruments
from fivegate.streams.telemetry.commit import LoopInput
from fivegate.streams.telemetry.hooks import Telemetry
from fivegate.streams.telemetry.instruments import IDLE_SECONDS, MAX_SERIES, MAX_VALUES, OTHER

from support.monitoring import Scrape


def scraped(registry):
    return Scrape(generate_latest(registry).decode())


@given(st.lists(st.lists(st.floats(0, 1e6) | st.sampled_from([0.01, 1.0, 60.0])), min_size=1, max_size=4))
def test_durations_by_the_batch_equal_the_librarys_histogram(batches):
    ours, theirs = CollectorRegistry(), CollectorRegistry()
    durations = instruments.Durations(ours, "time", "")
    histogram = Histogram("time", "", buckets=instruments._BOUNDS, registry=theirs)
    for batch in batches:
        durations.add((), batch)
        for seconds in batch:
            histogram.observe(seconds)
    expected = [each for each in scraped(theirs).samples if each.name != "time_created"]
    assert [each[:3] for each in scraped(ours).samples] == [
        (each.name, each.labels, pytest.approx(each.value)) for each in expected
    ]


def test_a_counter_past_its_limit_keeps_its_totals():
    counts = instruments.Counts(registry := CollectorRegistry(), "seen", "", "outcome", "reason")
    for number in range(2 * MAX_SERIES):
        counts.add(("expired", str(number)))
    values = scraped(registry).values("seen_total", outcome="expired")
    assert (len(values), sum(values)) == (MAX_SERIES + 1, 2 * MAX_SERIES)


def test_an_idle_value_makes_room_and_a_busy_one_keeps_its_place():
    now = 0
    slices = instruments.Slices(registry := CollectorRegistry(), "seen", "", lambda: now)

    def send(*values):
        slices.add("release", Counter((value, "accepted") for value in values))
        return {each.labels["value"]: each.value for each in scraped(registry).samples}

    send(*map(str, range(MAX_VALUES)))
    now = IDLE_SECONDS - 1
    assert send("0", "new")[OTHER] == 1
    now = IDLE_SECONDS
    shown = send("new")
    assert (shown["0"], shown["new"], "1" in shown, len(shown)) == (2, 1, False, MAX_VALUES + 1)


def test_listeners_hear_only_of_commits_and_their_faults_stop_nothing(caplog):
    telemetry, heard = Telemetry(), []
    telemetry.listeners += [lambda _: int("SECRET"), lambda commit: heard.extend(commit.batch)]
    watch = telemetry.watch(LoopInput("policy", "policy", "in"))
    with pytest.raises(ConnectionError), watch.committing(["aborted"], []):
        raise ConnectionError
    with watch.committing(["committed"], []):
        assert heard == []
    assert heard == ["committed"]
    assert "ValueError" in caplog.text
    assert "SECRET" not in caplog.text
