"""The ways in which a request ends, and what is then said of it."""

import pytest

from fivegate.reconcile.adapters import Refused
from fivegate.reconcile.review import queue, reviews
from fivegate.reconcile.review.reviews import AlreadyDone, NotAllowed

from support.desk import CONTRACT, shutdown, without_asset
from support.maintenance import drafted


def test_nothing_is_decided_while_another_attempt_is_carried_out_or_once_it_has_been(desk):
    request, abstention = desk.ask(drafted("a", shutdown)), desk.ask(without_asset()[0])
    other = desk.reserve(drafted("a", id="retry"))
    with pytest.raises(NotAllowed, match="retry, another attempt at this intent, is being carried out"):
        desk.decide(approved=False, request=request)
    assert desk.found() == ["a"]
    desk.confirm(other, "WO-7")
    for each in (request, abstention):
        with pytest.raises(AlreadyDone, match="retry carried out this intent, as erp WO-7"):
            desk.decide(approved=False, request=each)
    with pytest.raises(AlreadyDone):
        reviews.withdraw(desk.ledger, request, requester="tech-1", reason="so")
    assert desk.found() == []
    queue.tidy(desk.ledger, None)
    assert (
        desk.books.rows("SELECT id FROM fivegate_requests WHERE open")
        == desk.books.published("resubmissions")
        == []
    )
    progress = desk.progress(request)
    assert (progress["state"], progress["other_attempt"]["receipt"]["id"]) == ("already done", "WO-7")


def test_an_attempt_that_came_to_nothing_leaves_the_request_open(desk):
    desk.ask(drafted("a", shutdown))
    assert desk.books.send(desk.reserve(drafted("a")), Refused()) == "void"
    desk.decide()


def test_with_no_system_the_journal_says_what_is_done_and_only_while_the_key_is_held(desk):
    desk.edit(CONTRACT, "  system: erp\n", "")
    desk.edit(CONTRACT, "max_age: 7d", "max_age: 70d")
    desk.edit(CONTRACT, "timestamp(value.requested_window.start) > now", "true")
    request = desk.ask(proposal := drafted("a", shutdown))
    desk.send(drafted("a", id="retry"))
    assert desk.progress(request)["other_attempt"] == {"attempt": "retry", "done": True, "receipt": None}
    with pytest.raises(AlreadyDone):
        desk.decide(request=request)
    desk.books.wait(days=15)
    desk.send(proposal)
    assert desk.found() == ["a"]


def test_the_same_answer_twice_is_one_decision_and_any_other_is_refused(desk):
    request = desk.ask(drafted("a", shutdown))
    proposal, texts = without_asset()
    abstention = desk.ask(proposal | {"intent": "b"})
    for _ in range(2):
        desk.decide(request=request)
        desk.supply(texts, request=abstention)
    assert len(desk.books.published("resubmissions")) == 2
    for other in ({"approved": False}, {"reviewer": "super-2"}, {"reason": "else"}):
        with pytest.raises(NotAllowed, match="super-1 has already approved it"):
            desk.decide(request=request, **other)


def test_a_decision_is_on_its_way_until_the_ledger_or_the_journal_has_its_outcome(desk):
    approved, denied = (desk.ask(drafted(name, shutdown)) for name in "ab")
    desk.decide(request=approved)
    desk.decide(request=denied, approved=False)
    first, second = desk.books.published("resubmissions")
    record = desk.reserve(first, approved.origin)
    assert [desk.progress(each)["result"]["outcome"] for each in (approved, denied)] == [None, None]
    desk.confirm(record, "WO-8")
    desk.send(second, replay_of=denied.origin)
    progress = desk.progress(approved)
    assert (progress["result"]["outcome"], progress["result"]["receipt"]["id"]) == ("accepted", "WO-8")
    assert progress["other_attempt"] is None
    assert desk.progress(denied)["result"]["reasons"][0]["code"] == "review_denied"


def test_a_supplied_value_leads_to_the_request_that_follows(desk):
    proposal, texts = without_asset(shutdown)
    abstention = desk.ask(proposal)
    desk.supply(texts)
    desk.send(proposal, replay_of=abstention.origin)
    (following,) = reviews.waiting(desk.ledger, None, 9)
    assert desk.progress(abstention)["result"]["request"] == following.id


def test_a_request_above_every_limit_is_withdrawn_by_its_requester_or_closed_by_an_operator(desk):
    mine, theirs = (desk.ask(drafted(name, lambda draft: draft.cost(9_000_000_001))) for name in "ab")
    with pytest.raises(NotAllowed, match="whose limit covers the cost"):
        desk.decide(approved=False, request=mine)
    with pytest.raises(NotAllowed, match="only whoever asked"):
        reviews.withdraw(desk.ledger, mine, requester="tech-2", reason="so")
    reviews.withdraw(desk.ledger, mine, requester="tech-1", reason="too dear")
    reviews.close(desk.ledger, theirs, operator="sre-1", reason="nobody can")
    assert desk.found() == []
    for request, sent in zip((mine, theirs), desk.books.published("resubmissions"), strict=True):
        assert desk.judge(sent, request.origin) == "rejected_policy/review_denied"
    told = [desk.progress(each)["decision"] for each in (mine, theirs)]
    assert [(it["verdict"], it["reason"]) for it in told] == [
        ("withdrawn", "too dear"),
        ("closed", "nobody can"),
    ]


def test_nobody_ends_an_abstention_on_their_own_submission(desk):
    request = desk.ask(without_asset()[0] | {"actor": "assistant", "on_behalf_of": "tech-1"})
    for name in ("assistant", "tech-1"):
        with pytest.raises(NotAllowed, match="their own request"):
            desk.decide(name, approved=False, request=request)
        with pytest.raises(NotAllowed, match="their own request"):
            reviews.close(desk.ledger, request, operator=name, reason="so")
        with pytest.raises(NotAllowed, match="cannot be withdrawn"):
            reviews.withdraw(desk.ledger, request, requester=name, reason="so")
    desk.decide(approved=False, request=request)
    assert (desk.progress(request)["state"], desk.progress(request)["result"]) == ("dismissed", None)


def test_an_edit_and_what_it_replaces_name_each_other_if_they_are_one_persons(desk):
    original, edit = desk.ask(drafted("a", shutdown)), desk.ask(drafted("b", shutdown, supersedes="a"))
    desk.edit("tables/actors.csv", "tech-2,technician,tabriz-2", "tech-2,technician,tehran-1")
    strangers = desk.ask(drafted("c", shutdown, supersedes="a", actor="tech-2"))
    assert desk.progress(edit)["replaces"] == {"intent": "a", "request": original.id}
    assert desk.progress(strangers)["replaces"] == {"intent": "a", "request": None}
    desk.reserve(drafted("d", supersedes="a"))
    assert desk.progress(original)["edits"] == [
        {"intent": "d", "request": None},
        {"intent": "b", "request": edit.id},
    ]
    with pytest.raises(NotAllowed, match="an edit has superseded"):
        desk.decide(request=original)
