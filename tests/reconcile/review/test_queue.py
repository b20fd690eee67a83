"""Finding requests, on both databases."""

import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import text

from fivegate.reconcile.review import queue, reviews
from fivegate.schemas.settings.project import Settings
from fivegate.store.database.queue_rows import fold

from support import ROOT
from support.desk import shutdown, without_asset
from support.ledger import Books
from support.maintenance import drafted


def asking(intent, summary="", change=shutdown, **envelope):
    def changed(draft):
        change(draft)
        draft.output["summary"] = summary

    return drafted(intent, changed, **envelope)


def costly(draft):
    draft.cost(7_654_321_000)


@pytest.fixture(params=[1000, 2], ids=["in order", "by the index"])
def window(request, monkeypatch):
    monkeypatch.setattr(queue, "_WINDOW", request.param)


def test_a_search_finds_what_people_would_type_in_any_script(desk, window):
    written = {
        "درخواست-۱۲": "از آب‌بند کمپرسور نشت می‌کند",
        "zh": "三号水泵漏油",
        "th": "ปั๊มน้ำรั่ว",
        "ar": "تَسَرُّب في المضخة",
        "de": "Ölpumpe in der Hauptstraße",
        "tr": "IŞIK arızası",
        "ko": "펌프가 고장났습니다",
        "sql": "50% off_'x' \\ a|b:*",
    }
    desk.ask(*(asking(*each) for each in written.items()))
    desk.ask(asking("money", change=costly, actor="assistant", on_behalf_of="tech-1"))
    for typed, intents in {
        "درخواست-12": ["درخواست-۱۲"],
        "درخواست ١٢ كمپرسور": ["درخواست-۱۲"],
        "水泵": ["zh"],
        "油": ["zh"],
        "水油": [],
        "น้ำ": ["th"],
        "مضخه تسرب": ["ar"],
        "PUMPE strasse": ["de"],
        "olpumpe": ["de"],
        "ışık": ["tr"],
        "펌프": ["ko"],
        "off_'x' a|b:*": ["sql"],
        "7,654,321,000": ["money"],
        "۷۶۵۴۳۲۱۰۰۰ irr": ["money"],
        "Assistant": ["money"],
        "assistant 水泵": [],
        "%": [],
        "evidence_refs": [],
    }.items():
        assert desk.found(typed) == intents, typed
    assert len(desk.found("tech-1")) == len(desk.found(" ")) == 9


@given(st.text(), st.text(), st.text())
def test_any_part_of_a_text_is_found_in_it(before, part, after):
    assert fold(part) in fold(before + part + after)
    assert not set(fold(part)) & set(" '\\#%_\0")


def test_a_search_cannot_probe_a_quotation(desk):
    def quoting(draft):
        shutdown(draft)
        draft.source("note").update(readers=["tech-1"], text=draft.source("note")["text"] + " confidential")
        draft.output["finding"]["quote"] = "confidential"

    desk.ask(drafted("a", quoting))
    assert (desk.found("shutdown"), desk.found("confidential")) == (["a"], [])


def test_filters_orders_pages_and_counts_agree_with_a_plain_reading(desk, window):
    rng, sent = random.Random(1), []
    for number in range(12):
        hours, is_costly = rng.choice([None, 1, 2, 3]), rng.random() < 0.4
        deadline = {"deadline": (desk.books.now + timedelta(hours=hours)).isoformat()} if hours else {}
        word = rng.choice(["pump", "valve"])
        request = desk.ask(asking(f"n{number}", f"the-{word}", costly if is_costly else shutdown, **deadline))
        sent.append({"request": request, "word": word, "costly": is_costly, "hours": hours or 99})
        desk.books.wait(seconds=1)
    orders = {"oldest": sent, "newest": sent[::-1], "deadline": sorted(sent, key=lambda each: each["hours"])}
    requests = {each["request"].intent: each["request"] for each in sent}
    for terms, matches in [
        ({}, lambda each: True),
        ({"text": "the-valve", "contract": "maintenance-triage"}, lambda each: each["word"] == "valve"),
        ({"reason": "over_approval_limit", "tenants": ["north", "east"]}, lambda each: each["costly"]),
        ({"contract": "maintenance-triage@1.0.0"}, lambda each: True),
        ({"contract": "maintenance"}, lambda each: False),
        ({"reason": "over%"}, lambda each: False),
        ({"tenants": ["south"]}, lambda each: False),
        ({"tenants": []}, lambda each: False),
    ]:
        for order, ordered in orders.items():
            paged = []
            while page := desk.found(
                most=5, after=(paged and requests[paged[-1]]) or None, order=order, **terms
            ):
                paged += page
            assert paged == [each["request"].intent for each in ordered if matches(each)], (terms, order)
        (counted,) = queue.survey(desk.ledger, queue.Search(["review"], **terms), 1).values()
        assert len(counted.rows) == len(paged) if counted.are_all else 0 < len(counted.rows) <= len(paged)


def test_an_abstention_is_found_by_its_other_values_and_leaves_nothing_once_decided(desk):
    proposal, texts = without_asset()
    desk.ask(proposal)
    assert desk.found("minor", kinds=["abstained"]) == ["a"]
    desk.supply(texts)
    assert desk.books.rows("SELECT * FROM fivegate_queue") == []


def test_what_an_earlier_release_opens_and_closes_during_an_upgrade_is_caught_up_with(desk):
    opened, closed = desk.ask(asking("opened")), desk.ask(asking("closed"))
    with desk.books.database.transaction() as connection:
        for table in ("queue", "request_keys"):
            connection.execute(text(f"DELETE FROM fivegate_{table} WHERE request = '{opened.id}'"))
        connection.execute(text(f"UPDATE fivegate_requests SET open = false WHERE id = '{closed.id}'"))
    queue.tidy(desk.ledger, None)
    assert desk.books.rows("SELECT request FROM fivegate_queue") == [(opened.id,)]
    assert [each.id for each in reviews.waiting(desk.ledger, None, 9)] == [opened.id]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_the_open_requests_of_the_first_release_can_be_searched(engine, tmp_path, request, monkeypatch):
    monkeypatch.setattr(queue, "_WINDOW", 0)
    dump, url = (ROOT / f"tests/formats/0.1.0/{engine}.sql").read_text(), f"sqlite:///{tmp_path}/ledger.db"
    if engine == "sqlite":
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
            database.executescript(dump)
    else:
        server = request.getfixturevalue("postgres_server")
        server.start()
        server.execute("CREATE DATABASE first_queue")
        with psycopg.connect(url := server.url.removesuffix("postgres") + "first_queue") as connection:
            connection.execute(dump)
    with closing(Books(url, Settings(kafka={"prefix": f"{engine}."}))) as books:
        search = queue.Search(["review", "abstained"], ["north"], "TECH-1", "maintenance-triage")
        assert [each.intent for each in queue.page(books.ledger, None, search, 9).requests] == ["abstained"]
        assert len(books.rows("SELECT * FROM fivegate_request_keys")) == 2
