"""Which records a trace holds, what it says of them, and the defects that are reported in them."""

import pytest

from fivegate.reconcile.journal import defects
from fivegate.reconcile.journal.trace import trace
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.streams.kafka.cluster import Cluster

from support.desk import CONTRACT, shutdown, without_asset
from support.ledger import SETTINGS
from support.maintenance import drafted


def standings(desk, name, **options):
    return [
        (it["story"], it["outcome"]) for it in trace(desk.journal, desk.ledger, name, **options)["standings"]
    ]


def test_with_no_intent_a_record_has_only_its_replays(desk):
    desk.edit(CONTRACT, "  system: erp\n", "")
    submission = {name: it for name, it in drafted("a").items() if name != "intent"}
    first, twin = desk.send(submission, submission)
    desk.books.wait(seconds=1)
    (second,) = desk.send(submission, replay_of=first["origin"])
    desk.send(submission | {"id": "forged"}, replay_of=first["origin"])
    desk.edit(CONTRACT, "risk: high\n", "risk: high\nwaive: [intent]\n")
    desk.books.wait(seconds=1)
    (third,) = desk.send(submission, replay_of=second["origin"])

    def records(row):
        return [each["record"] for each in trace(desk.journal, desk.ledger, row["record"])["records"]]

    assert (
        records(first) == records(second) == records(third) == [it["record"] for it in (first, second, third)]
    )
    assert records(twin) == [twin["record"]]
    assert sorted(outcome for _, outcome in standings(desk, "a")) == ["accepted", "rejected_structure"]


def test_an_intent_that_was_accepted_stays_so_however_often_it_is_retried(desk):
    desk.send(drafted("a"))
    for number in range(5):
        desk.books.wait(seconds=1)
        desk.send(drafted("a", id=f"retry-{number}", format="unknown"))
    assert standings(desk, "a") == standings(desk, "retry-4", most=2) == [(1, "accepted")]


def test_the_ledger_says_how_a_record_ended_that_the_journal_lacks(desk):
    record = desk.reserve(drafted("a"))
    assert standings(desk, "a") == [(1, None)]
    desk.confirm(record, "WO-1")
    desk.books.wait(seconds=1)
    desk.reserve(drafted("a"))
    assert standings(desk, "a") == [(1, "accepted")]
    assert [each["outcome"] for each in trace(desk.journal, desk.ledger, "a")["records"]] == [
        "accepted",
        "duplicate",
    ]


def test_no_defect_is_kept_whose_case_could_not_fail(desk):
    def report(name, expected):
        about = desk.journal, desk.ledger, Cluster("", SETTINGS), name, None
        return defects.report(*about, expected=expected, reporter="planning", description="wrong")

    request = desk.ask(proposal := drafted("reviewed", shutdown))
    desk.decide()
    desk.send(proposal, replay_of=request.origin)
    with pytest.raises(NotAllowed, match="did go to review"):
        report("reviewed", "review")

    proposal, texts = without_asset()
    request = desk.ask(proposal)
    desk.supply(texts)
    desk.send(proposal, replay_of=request.origin)
    with pytest.raises(NotAllowed, match="a reviewer supplied values"):
        defects.as_case(desk.ledger, report("a", "rejected_semantics"), None)
