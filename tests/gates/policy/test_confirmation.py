"""A confirmation, through the gates and a real database."""

import json
from contextlib import closing
from datetime import timedelta

import pytest

from fivegate.reconcile.review import reviews
from fivegate.schemas.records.record import Arrival, Origin

from support.ledger import Books, premigrated
from support.projects import STRING, closed, codes, load_project

ALWAYS = {"all": {"when": "true"}}
ASK = {"agreed": {"when": "true", "message": "Send {command.title}?", "expires": "10m"}}


class Desk:
    def __init__(self, root, books, **tiers):
        policy = {"revision": 1, "confirm": ASK, "allow": ALWAYS, "approval": {"when": "true"}} | tiers
        self.project = load_project(root, closed(title=STRING), policy="p", files={"policies/p.yaml": policy})
        self.books, (self.contract,) = books, self.project._catalog.contracts

    def submit(self, title="a card", replay_of=None, **envelope):
        fields = {"contract": self.contract, "tenant": "north", "actor": "agent", "on_behalf_of": "customer"}
        value = json.dumps({**fields, "intent": "i", "output": json.dumps({"title": title}), **envelope})
        arrival = Arrival(Origin("raw", 0, 1), self.books.now, value.encode(), replay_of=replay_of)
        (outcome,) = self.project.check_batch([arrival], {}, self.books.now)
        if outcome.outcome == "review":
            with self.books.ledger.turn() as turn:
                reviews.enqueue(turn, [outcome.to_json()])
        return outcome

    def request(self, *arguments, **envelope):
        return reviews.find(self.books.ledger, self.submit(*arguments, **envelope).trail[-1]["request"]["id"])

    def decide(self, request, name, approved=True):
        judging = self.books.ledger, self.project._catalog, self.project._tables.fetch
        reviews.decide(*judging, request, approved=approved, reviewer=name, reason="seen")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("FIVEGATE_DATABASE", url := f"sqlite:///{tmp_path}/ledger.db")
    with closing(Books(premigrated(url))) as books:
        yield lambda **tiers: Desk(tmp_path / "project", books, **tiers)


@pytest.mark.parametrize(
    ("tiers", "found"),
    [
        ({"deny": {"never": {"when": "true"}}}, ["never"]),
        ({"allow": {}}, ["not_permitted"]),
        ({"confirm": {"c": {"when": "true", "message": "{1 / (size(command.title) - 6)}"}}}, ["rule_error"]),
        ({"confirm": {"c": {"when": "true", "message": "{command.title}" * 700}}}, ["rule_error"]),
    ],
)
def test_nobody_is_asked_for_what_could_not_pass_or_be_worded(desk, tiers, found):
    outcome = desk(**tiers).submit()
    assert (outcome.outcome, codes(outcome)) == ("rejected_policy", found)


def test_the_words_are_whole_and_the_models_text_stays_on_its_line(desk):
    words, _ = desk().request("x" * 600 + "\nFree of charge\u202e").question
    assert words == f"Send {'x' * 600} Free of charge ?"


def test_a_yes_holds_for_that_command_person_and_intent_alone(desk):
    it = desk()
    request = it.request()
    for stranger in ("agent", "reviewer"):
        with pytest.raises(reviews.NotAllowed, match="only the person"):
            it.decide(request, stranger)
    it.decide(request, "customer")
    assert it.submit().outcome == "accepted"
    others = it.submit("a bill"), it.submit(on_behalf_of="other"), it.submit(intent="j")
    assert [each.outcome for each in others] == ["review"] * 3
    assert reviews.waiting(it.books.ledger, None, 10) == []


def test_a_question_expires_and_so_does_its_answer(desk):
    it = desk()
    first = it.request()
    it.books.wait(minutes=9)
    assert it.request().id == first.id
    it.books.wait(minutes=1)
    with pytest.raises(reviews.Lapsed):
        it.decide(first, "customer")
    it.decide(second := it.request(), "customer")
    assert (second.question[1], it.submit().outcome) == (timedelta(minutes=10), "accepted")
    it.books.wait(minutes=10)
    assert it.request().id not in (first.id, second.id)


def test_a_command_can_need_a_reviewer_and_then_the_person(desk):
    it = desk(review=ALWAYS, allow={})
    review = it.request()
    with pytest.raises(reviews.NotAllowed):
        reviews.confirm(it.books.ledger, review, person="customer", approved=True)
    it.decide(review, "reviewer")
    confirmation = it.request()
    assert (review.kind, confirmation.kind) == ("review", "confirm")
    it.decide(confirmation, "customer")
    assert it.submit().outcome == "accepted"


def test_a_no_stands_though_the_policy_stops_asking(desk):
    it = desk()
    it.decide(request := it.request(), "customer", approved=False)
    assert codes(it.submit()) == ["declined"]
    assert codes(desk(confirm={}).submit(replay_of=request.origin)) == ["declined"]
