"""The journal's counts, retention, traces and replays, on both databases. Only Kafka is left out."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from msgspec.structs import replace

from fivegate import Project
from fivegate.reconcile.journal import defects, replay
from fivegate.reconcile.journal.feeding import outcome_row
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.journal.listing import Slice
from fivegate.reconcile.journal.overview import overview
from fivegate.reconcile.journal.trace import trace
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.streams.kafka.cluster import Cluster

from support.ledger import SETTINGS, command
from support.maintenance import EXAMPLE, drafted

_OFFSETS = count()
SIGNED = {"operator": "sre-1", "reason": "mended"}


@pytest.fixture
def journal(books):
    books.now = datetime.now(UTC)
    return Journal(books.database, timedelta(days=3))


def judged(*submissions, days_ago=0):
    now = datetime.now(UTC)
    arrivals = [Arrival(Origin("raw", 0, next(_OFFSETS)), now, json.dumps(it).encode()) for it in submissions]
    with Project.load(EXAMPLE) as project:
        outcomes = project.check_batch(arrivals, {}, now)
    return [outcome_row(each.to_json(), now - timedelta(days=days_ago)) for each in outcomes]


def unknown_asset(draft):
    draft.output["asset_ref"]["value"] = "P-999"


def test_a_batch_that_comes_again_is_counted_once_and_each_filter_applies(journal, books):
    rows = judged(
        drafted("a", release="r1", language="fa"),
        drafted("b", unknown_asset, release="r2", language="en"),
        drafted("c", contract="other@1.0.0", tenant="south", release="r2", language="en"),
    )
    assert [journal.store([], rows[:2]), journal.store([], rows), journal.store([], rows)] == [2, 1, 0]

    def report(tenants=None, period="24h", **filters):
        return overview(journal, books.ledger, tenants, period, filters)

    books.now = datetime.now(UTC)
    assert [step["reached"] for step in report()["funnel"]] == [3, 2, 1, 1, 1]
    assert [report(period=period)["total"] for period in ("1h", "7d", "30d")] == [3, 3, 3]
    filters = [{"release": "r2"}, {"language": "fa"}, {"tenant": "north"}, {"contract": "other@1.0.0"}]
    assert [report(**each)["total"] for each in filters] == [2, 1, 2, 1]
    assert [each["code"] for each in report(["north"])["reasons"]] == ["unknown_asset"]
    assert report(["north"], tenant="south")["total"] == 0
    assert report(["south"])["choices"]["release"] == ["r2"]


def test_what_is_past_its_retention_goes_but_its_defect_stays(journal, books):
    rows = [*judged(drafted("new")), *judged(drafted("old"), days_ago=2), *judged(drafted("x"), days_ago=4)]
    assert journal.store([], rows) == 2
    about = (journal, books.ledger, Cluster("", SETTINGS), "old", None)
    report = {"expected": "review", "reporter": "planning", "description": "wrong"}
    defects.report(*about, **report)
    defects.report(*about, **report)
    with pytest.raises(NotAllowed, match="already been reported"):
        defects.report(*about, **report | {"reporter": "finance"})
    journal.prune(books.now + timedelta(days=2, hours=12))
    assert [len(trace(journal, books.ledger, name)["records"]) for name in ("new", "old")] == [1, 0]
    assert overview(journal, books.ledger, None, "7d", {})["total"] == 1
    assert [each["intent"] for each in defects.listed(books.ledger, Slice(), 9)] == ["old"]


def test_a_trace_joins_the_attempts_at_an_intent_within_their_tenant(journal, books):
    attempts = [drafted("a", unknown_asset, id="first"), drafted("a", id="second")]
    journal.store([], judged(*attempts, drafted("a", id="theirs", tenant="south")))

    def found(name, tenants=None):
        return sorted(each["attempt"] for each in trace(journal, books.ledger, name, tenants)["records"])

    assert found("first") == found("a", ["north"]) == ["first", "second"]
    assert found("first", ["south"]) == []


def test_a_replay_takes_only_what_was_selected_and_each_record_once(journal, books):
    wrong, made_good = drafted("a", unknown_asset), drafted("b", unknown_asset)
    rows = judged(wrong, made_good, drafted("b"), drafted("c", contract="other@1.0.0"))
    journal.store([], [*rows, *judged(drafted("d", unknown_asset), days_ago=2)])
    intents = {row["record"]: row["intent"] for row in rows}

    def selected(**terms):
        selection = replay.Selection(books.now - timedelta(days=1), datetime.now(UTC), **terms)
        return sorted(intents[each.record] for each in replay.candidates(journal, books.ledger, selection))

    assert selected() == ["a", "b", "c"]
    assert selected(reason="unknown_asset") == selected(contract="maintenance-triage") == ["a", "b"]
    assert selected(outcome="rejected_structure") == selected(contract="other@1.0.0") == ["c"]
    assert selected(reason="unknown%") == selected(tenants=["south"]) == []
    records = [row["record"] for row in rows[:3]]
    assert replay.send(journal, books.ledger, records, ["south"], **SIGNED) == 0
    assert [replay.send(journal, books.ledger, records, None, **SIGNED) for _ in range(2)] == [1, 0]
    assert books.published("resubmissions") == [wrong]
    assert selected() == ["b", "c"]


def test_a_trace_keeps_its_effect_however_many_tenants_use_the_same_intent(journal, books):
    ours = command("a")
    ours = replace(
        ours, entries_json=(json.dumps({"gate": "structure", "at": books.now.isoformat()}).encode(),)
    )
    books.reserve(ours)
    journal.store([], [outcome_row(Outcome.of(ours, "effect", "accepted").to_json(), books.now)])
    books.wait(seconds=1)
    books.reserve(*(command("a", tenant=f"other-{number}") for number in range(3)))
    found = trace(journal, books.ledger, ours.id, ["north"], most=3)
    assert [each["detail"]["step"] for each in found["timeline"] if each["event"] == "ledger"] == ["reserved"]


def test_a_trace_has_an_effect_that_only_the_ledger_knows_beside_another_tenants_record(journal, books):
    journal.store([], judged(drafted("a")))
    books.reserve(command("a", tenant="south"))
    assert {each["tenant"] for each in trace(journal, books.ledger, "a")["records"]} == {"north", "south"}
