"""Retention takes the content of what has been settled for long enough, and only if it is set."""

import json
import os
from datetime import timedelta

import pytest

from fivegate.reconcile.adapters import Done, Receipt
from fivegate.reconcile.forgetting import place
from fivegate.reconcile.journal import defects
from fivegate.reconcile.journal.trace import trace
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.review import reviews
from fivegate.schemas.settings.objects import Label, ObjectSettings, reference_to
from fivegate.schemas.values import digest
from fivegate.store.objects.storage import Objects
from fivegate.streams.kafka.cluster import Cluster

from support.desk import shutdown, without_asset
from support.forgetting import MARKER, configure, erase, marked, sweep
from support.ledger import SETTINGS, command, system

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
MONTH = timedelta(days=30)


def whole(books, table):
    return {it for (it,) in books.rows(f"SELECT intent FROM fivegate_{table} WHERE erased IS NULL")}


def after(desk, **duration):
    desk.books.wait(**duration)
    sweep(desk.books, desk.root)


def test_it_counts_from_the_settlement_and_spares_what_is_open(desk, places, monkeypatch):
    monkeypatch.setattr(place, "WINDOW", 2)
    books = desk.books
    records = {name: desk.reserve(marked(name)) for name in ("a", "b", "c", "slow", "open")}
    for name in "abc":
        desk.confirm(records[name], f"WO-{name}")
    (accepted,) = desk.send(marked("accepted"))
    report = {"expected": "review", "reporter": "sre-1", "description": MARKER}
    defects.report(desk.journal, desk.ledger, Cluster("", SETTINGS), accepted["record"], None, **report)
    desk.decide(request=desk.ask(marked("decided", shutdown)), reason=MARKER)
    waiting = desk.ask(marked("waiting", shutdown))
    desk.ask(without_asset()[0] | {"intent": "unanswered"})
    after(desk, days=3000)
    assert len(whole(books, "intents")) == 5

    books.wait(days=-2980)
    configure(books, retention=MONTH)
    desk.confirm(records["slow"], "WO-4")
    after(desk, days=9)
    assert (len(whole(books, "intents")), len(whole(books, "requests"))) == (5, 3)
    after(desk, days=2)
    assert (whole(books, "intents"), whole(books, "requests")) == ({"slow", "open"}, {"waiting"})
    assert whole(books, "defects") == whole(books, "journal_outcomes") == set()
    (record,) = trace(desk.journal, desk.ledger, "b")["records"]
    assert (record["outcome"], record["command"], record["erased"][0]["erasure"]) == ("accepted", None, None)

    desk.confirm(records["open"], "WO-5")
    reviews.close(desk.ledger, waiting, operator="sre-1", reason=MARKER)
    after(desk, days=29)
    assert (whole(books, "intents"), whole(books, "requests")) == ({"open"}, {"waiting"})
    after(desk, days=2)
    assert places(MARKER) == set()
    assert books.rows("SELECT * FROM fivegate_deferred") == []


@on_sqlite
def test_supplied_values_last_as_long_as_the_review_that_needs_them(desk):
    configure(desk.books, retention=timedelta(hours=1))
    submission, texts = without_asset(shutdown)
    desk.supply(texts, request=(abstention := desk.ask(submission)))
    assert desk.judge(submission, replay_of=abstention.origin) == "review/needs_supervisor"
    after(desk, hours=2)
    assert desk.books.rows("SELECT count(supplied) FROM fivegate_decisions") == [(1,)]
    (review,) = reviews.waiting(desk.ledger, None, 9)
    reviews.close(desk.ledger, review, operator="sre-1", reason="so")
    after(desk, hours=2)
    assert whole(desk.books, "requests") == set()


@on_sqlite
def test_a_question_goes_once_it_has_lapsed_and_a_late_request_is_not_missed(desk, places):
    configure(desk.books, retention=timedelta(minutes=10))
    ask = f"confirm:\n  sure: {{when: 'true', message: '{MARKER}?', expires: 1h}}\n\nallow:"
    desk.edit(next(desk.root.glob("policies/*.yaml")), "allow:", ask)
    question = desk.ask(marked("a"))
    assert question.question[0] == f"{MARKER}?"
    after(desk, minutes=65)
    assert whole(desk.books, "requests") == {"a"}
    late = json.loads(question.outcome)
    late["trail"][-1]["request"] |= {"id": "late", "round": 2}
    with desk.ledger.turn() as turn:
        reviews.enqueue(turn, [json.dumps(late).encode()])
    after(desk, minutes=10)
    assert places(MARKER) == set()
    with pytest.raises(reviews.Lapsed):
        reviews.confirm(desk.ledger, reviews.find(desk.ledger, question.id), person="tech-1", approved=True)


class Store:
    def __init__(self, books, root):
        self.books, self.root, self.objects = books, root, Objects(ObjectSettings(), root)

    def put(self, name, kind="upload", tenant="north"):
        data = name.encode()
        reference = reference_to(kind, tenant, name)
        self.objects.put(reference, Label(tenant=tenant, digest=digest(data), size=len(data)), data)
        for path in self.root.glob(f".fivegate/objects/*/{reference}/*"):
            os.utime(path, (self.books.now.timestamp(),) * 2)
        return reference

    def use(self, intent, reference, receipt="R-1", **envelope):
        self.books.reserve(record := command(intent, context={"upload": reference}, **envelope))
        if receipt:
            self.books.send(record, Done(Receipt(receipt)), to=system(asked=False))
        return record

    def held(self):
        paths = self.root.glob(".fivegate/objects/*/*/*")
        return {path.read_text() for path in paths if path.name != "label.json"}


@on_sqlite
def test_an_image_goes_with_the_last_record_that_names_it(books, tmp_path):
    store = Store(books, tmp_path)
    store.use("own", store.put("own"), receipt=store.put("made", "asset"), actor="jane")
    for person in ("jane", "bob"):
        store.use(f"shared by {person}", store.put("shared"), actor=person)
    store.use("open", store.put("needed"), receipt=None, actor="jane")
    store.use("again", store.put("again"), receipt=None, actor="jane")
    store.put("unnamed"), store.put("south", tenant="south")
    erase(books, tmp_path, person="jane")
    assert store.held() == {"shared", "needed", "again", "unnamed", "south"}

    books.wait(hours=1)
    store.put("again")
    for (id,) in books.rows("SELECT id FROM fivegate_effects WHERE state = 'ready'"):
        with books.ledger.turn() as turn:
            sending.grant(turn, trusted := system(asked=False), effect := turn.find([id])[id], "g", None)
            sending.hear(turn, trusted, effect, "g", Done(Receipt("R-2")))
    sweep(books, tmp_path)
    assert store.held() == {"shared", "again", "unnamed", "south"}
    erase(books, tmp_path, person="bob")
    assert store.held() == {"again", "unnamed", "south"}
    erase(books, tmp_path, tenant="north")
    assert store.held() == {"south"}
    assert len(list(tmp_path.glob(".fivegate/objects/*/*"))) == 1


@on_sqlite
def test_an_old_image_stays_while_a_record_has_use_for_it(books, tmp_path):
    store = Store(books, tmp_path)
    configure(books, retention=MONTH)
    logo, _, _ = store.put("logo"), store.put("unnamed"), store.use("open", store.put("needed"), receipt=None)
    books.wait(days=20)
    store.use("recent", logo)
    store.put("new")
    books.wait(days=11)
    sweep(books, tmp_path)
    assert store.held() == {"logo", "needed", "new"}
    books.wait(days=20)
    sweep(books, tmp_path)
    assert store.held() == {"needed"}
