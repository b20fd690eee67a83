"""How a doubt ends with no operator, and how a command that is never taken does."""

from dataclasses import replace
from datetime import timedelta

import pytest

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.ledger.sending import grant, hear, learn
from fivegate.reconcile.operations import operating

from support.ledger import charge, command, system

MINUTE = timedelta(minutes=1)
CONCLUSIVE = system(conclusive=MINUTE, patience=10 * MINUTE)
LOST, FORBIDDEN = Unknown("reply_lost"), NotSent("unauthorised")

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def held(id, **status):
    return Held(Receipt(id), {"value": 1}, **status)


@pytest.fixture
def order(books):
    books.reserve(record := command("a", charges=[charge(5, limit=5)]))
    return record


def look(books, record, *found, to=CONCLUSIVE, began=None):
    books.step(learn, record, found, began or books.now, to=to)
    return books.state(record)


def attention(books):
    return [each.attention for each in operating.listed(books.ledger, every_open=True, tenants=None, most=9)]


def test_only_an_empty_lookup_that_begins_late_enough_and_succeeds_is_proof(books, order):
    books.step(grant, order, "g", None)
    books.wait(seconds=9)
    books.step(hear, order, "g", LOST, to=CONCLUSIVE)
    books.wait(seconds=59)
    assert look(books, order) == "unknown"
    began = books.now
    books.wait(seconds=1)
    assert len(books.sweep(CONCLUSIVE)) == 1
    assert look(books, order, began=began) == look(books, order, to=system()) == "unknown"
    books.step(learn, order, Unknown("incomplete"), books.now, to=CONCLUSIVE)
    assert books.state(order) == "unknown"
    assert (look(books, order), books.use(), attention(books)) == ("ready", (5, 0), [None])


def test_after_a_kill_the_time_counts_from_the_end_of_the_grant_and_the_timeout(books, order):
    books.step(grant, order, "g", None)
    books.wait(seconds=5 + 10 + 59)
    books.sweep(CONCLUSIVE)
    assert look(books, order) == "unknown"
    books.wait(seconds=1)
    assert look(books, order) == "ready"
    # Its sender was only frozen.
    books.step(hear, order, "g", LOST, to=CONCLUSIVE)
    assert look(books, order) == "unknown"


@pytest.mark.parametrize("answer", [Done(Receipt(None)), Unknown("pending", receipt=Receipt("R-1"))])
def test_what_the_system_said_that_it_has_is_never_found_absent(books, order, answer):
    books.send(order, answer, to=CONCLUSIVE)
    books.wait(days=1)
    assert look(books, order) == "sent"


def test_a_key_is_not_trusted_for_longer_because_its_first_call_had_no_effect(books, order):
    both = replace(CONCLUSIVE, honours_key_for=60 * MINUTE)
    books.send(order, LOST, to=both)
    books.wait(minutes=59)
    assert look(books, order, to=both) == "ready"
    books.send(order, LOST, to=both)
    books.wait(seconds=50)
    look(books, order, to=both)
    assert not books.step(grant, order, "again", None, to=both)


def test_a_lookup_that_waits_for_calls_is_proof_at_once_but_only_while_the_key_is_honoured(books, order):
    database = replace(system(honours=60 * MINUTE), asks_after_calls=True)
    books.send(order, LOST, to=database)
    assert look(books, order, to=database) == "ready"
    books.send(order, LOST, to=database)
    books.wait(hours=1)
    assert look(books, order, to=database) == "unknown"


@pytest.mark.parametrize(("answer", "code"), [(Done(Receipt("R-2")), "held_twice"), (Refused(), "different")])
def test_a_first_call_that_lands_after_all_is_a_conflict(books, order, answer, code):
    books.send(order, LOST, to=CONCLUSIVE)
    books.wait(minutes=1)
    look(books, order)
    books.send(order, answer, to=CONCLUSIVE)
    second = [held("R-2")] * isinstance(answer, Done)
    look(books, order, *second)
    told = books.told(order)
    books.wait(hours=1)
    assert (len(books.sweep(CONCLUSIVE)), attention(books)) == (1, [])
    look(books, order, held("R-1"), *second)
    assert (attention(books)[0].startswith(code), books.told(order)) == (True, told)


def test_the_watch_for_it_ends_after_a_day_and_takes_no_retry_for_it(books, order):
    books.send(order, LOST, to=CONCLUSIVE)
    books.wait(minutes=1)
    look(books, order)
    books.send(order, Refused(), to=CONCLUSIVE)
    books.reserve(retry := command("a"))
    books.send(retry, Done(Receipt("R-2")), to=system(asked=False))
    lookups = 0
    for _ in range(60):
        if books.sweep(CONCLUSIVE):
            lookups += 1
            look(books, order, held("R-2"))
        books.wait(hours=1)
    assert (5 < lookups < 15, attention(books)) == (True, [])
    assert not books.rows("SELECT id FROM fivegate_effects WHERE due_at IS NOT NULL")


def test_a_reply_that_may_mean_failure_is_confirmed_only_by_a_status_and_names_the_setting(books, order):
    books.send(order, Unknown("unlisted_status", receipt=Receipt("R-1")))
    books.wait(minutes=1)
    assert look(books, order, held("R-1"), to=system()) == "sent"
    assert "systems.erp.status" in books.published()[0]["reasons"][0]["message"]
    assert look(books, order, held("R-1", says_done=True)) == "confirmed"


def test_an_earlier_attempts_failure_does_not_settle_the_retry(books, order):
    first, second = (held(id, refusal=Refused(message="card closed")) for id in ("R-1", "R-2"))
    books.send(order, LOST)
    assert look(books, order, first) == "void"
    assert books.published()[0]["reasons"][0]["message"] == "erp refused it: card closed"
    assert "card closed" not in str(books.rows("SELECT detail FROM fivegate_history"))
    books.reserve(retry := command("a"))
    books.send(retry, LOST)
    assert (look(books, retry, first), look(books, retry, first, second)) == ("unknown", "void")
    books.reserve(third := command("a"))
    books.send(third, Refused())
    books.reserve(fourth := command("a"))
    books.send(fourth, LOST)
    # The third gave no id, so an unknown failure could be its own.
    assert look(books, fourth, first, second, held("R-3", refusal=Refused())) == "unknown"
    assert look(books, fourth, first, second, held("R-4")) == "confirmed"


def retry_for(books, record, hours, answer, *, others_are_taken, to=None):
    for _ in range(hours):
        books.wait(hours=1)
        if books.step(grant, record, "g", None, to=to):
            books.step(hear, record, "g", answer, books.now if others_are_taken else None, to=to)
    return books.state(record)


def test_a_command_that_is_never_taken_ends_after_a_day_with_its_cause(books, order):
    assert retry_for(books, order, 25, FORBIDDEN, others_are_taken=True) == "ready"
    assert retry_for(books, order, 1, FORBIDDEN, others_are_taken=True) == "void"
    assert (books.told(order), books.use()) == (["rejected_effect/not_taken"], (0, 0))
    assert books.published()[0]["reasons"][0]["message"].endswith(": unauthorised")


def test_an_outage_is_no_outcome_even_as_it_ends(books, order):
    retry_for(books, order, 50, FORBIDDEN, others_are_taken=False)
    assert retry_for(books, order, 2, FORBIDDEN, others_are_taken=True) == "ready"
    assert retry_for(books, order, 50, FORBIDDEN, others_are_taken=False) == "ready"
    assert retry_for(books, order, 50, NotSent("throttled"), others_are_taken=True) == "ready"


def test_nor_is_a_command_given_up_while_an_earlier_call_is_in_doubt(books, order):
    keyed = system(asked=False, honours=timedelta(days=9))
    books.send(order, LOST, to=keyed)
    assert retry_for(books, order, 50, FORBIDDEN, others_are_taken=True, to=keyed) == "unknown"
