import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from itertools import permutations
from unittest.mock import Mock

import pytest

from fivegate.reconcile.adapters import Done, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.accounts import period_of
from fivegate.schemas.settings.project import Settings
from fivegate.store.database.bulk import inserting

from support import ROOT
from support.ledger import Books, charge, command, system

UNASKED = system(asked=False)


def test_a_redelivered_record_changes_nothing_even_if_its_verdict_would_now_differ(books):
    records = [command("a"), command("b", charges=[charge(5)])]
    assert books.reserve(*records, *records) == ["ready", "void"] * 2
    before = books.rows("SELECT count(*) FROM fivegate_history"), books.published()
    books.limit(100)
    assert books.reserve(*records) == ["ready", "void"]
    assert (books.rows("SELECT count(*) FROM fivegate_history"), books.published()) == before


def test_an_offset_that_is_used_again_by_a_new_topic_is_a_new_record(books):
    assert books.reserve(command("a", offset=0), command("b", offset=0)) == ["ready", "ready"]


def test_repeats_conflicts_and_entities(books):
    first, again, other = command("a", entity="e"), command("a", entity="e"), command("a", 2)
    twin = command("b", entity="e")
    books.reserve(first, again)
    books.reserve(other, twin)
    assert [books.told(each) for each in (first, again, other, twin)] == [
        [],
        ["duplicate/already_seen"],
        ["rejected_effect/key_conflict"],
        ["rejected_effect/not_unique"],
    ]
    assert books.published("duplicate")[0]["duplicate_of"]["id"] == first.id
    assert books.send(first, Refused()) == "void"
    assert books.reserve(command("a", 2), command("b", entity="e")) == ["ready", "ready"]


def test_a_budget_has_no_room_until_it_is_set_and_a_retry_can_then_succeed(books):
    first = command("a", charges=[charge(60)])
    books.reserve(first)
    assert books.told(first) == ["rejected_policy/budget_exhausted"]
    books.limit(100)
    amounts = {"a": 60, "b": 41, "c": 40, "d": 0}
    retries = [command(intent, charges=[charge(amount)]) for intent, amount in amounts.items()]
    assert books.reserve(*retries) == ["ready", "void", "ready", "ready"]
    assert "has 40 of 100 left for 2027-03-01" in books.published()[-1]["reasons"][0]["message"]
    assert books.reserve(command("b", charges=[charge(100)], tenant="south")) == ["ready"]
    books.wait(hours=12)
    assert books.reserve(command("b", charges=[charge(100)])) == ["ready"]


def test_the_most_specific_limit_applies_and_never_raises_the_contracts(books):
    books.limit(10)
    books.limit(99, "north")
    books.limit(20, "north")
    books.limit(30, "north", "c-1")
    for number, (tenant, scope, cap, room) in enumerate(
        [
            ("south", "c-1", None, 10),
            ("north", "c-2", 50, 20),
            ("north", "c-1", None, 30),
            ("north", "c-3", 5, 5),
        ]
    ):
        pair = [
            command(f"{number}", charges=[charge(n, scope=scope, limit=cap)], tenant=tenant)
            for n in (room + 1, room)
        ]
        assert books.reserve(*pair) == ["void", "ready"]


def test_no_room_in_one_budget_takes_nothing_from_another(books):
    charges = [charge(5, limit=10), charge(5, budget="other", limit=4)]
    assert books.reserve(command("a", charges=charges)) == ["void"]
    assert not any(books.use())


def test_an_overrun_is_recorded_in_full_and_counts_against_later_reservations(books):
    books.limit(100)
    priced = charge(50, price={"page": 3}, actual="usage.pages * price.page")
    measured, silent = command("a", charges=[priced]), command("b", charges=[priced])
    books.reserve(measured, silent)
    books.wait(hours=1)
    books.send(measured, Done(Receipt("1", usage={"pages": 40})), to=UNASKED)
    books.send(silent, Done(Receipt("2")), to=UNASKED)
    assert [each["receipt"]["budgets"] for each in books.published("accepted")] == [
        [{"budget": "spend", "units": 120, "basis": "actual", "price": {"page": 3}}],
        [{"budget": "spend", "units": 50, "basis": "estimate", "price": {"page": 3}}],
    ]
    assert books.use() == (0, 170)
    books.limit(170)
    assert books.reserve(command("c", charges=[charge(1)])) == ["void"]


def test_an_effect_settles_in_the_period_that_it_was_reserved_in(books):
    books.reserve(late := command("a", charges=[charge(7, limit=7)]))
    books.wait(days=1)
    books.send(late, Done(Receipt("1")), to=UNASKED)
    assert books.rows("SELECT period, reserved, spent FROM fivegate_accounts") == [("2027-03-01", 0, 7)]


@pytest.mark.parametrize(
    ("period", "zone", "name", "end"),
    [
        ("day", "UTC", "2026-12-31", "2027-01-01T00:00"),
        ("day", "Asia/Tehran", "2027-01-01", "2027-01-01T20:30"),
        ("week", "UTC", "2026-W53", "2027-01-04T00:00"),
        ("month", "America/New_York", "2026-12", "2027-01-01T05:00"),
        ("year", "Asia/Tehran", "2027", "2027-12-31T20:30"),
    ],
)
def test_periods_follow_their_zone(period, zone, name, end):
    found = period_of(charge(1, period=period, time_zone=zone), datetime(2026, 12, 31, 21, tzinfo=UTC))
    assert found == (name, datetime.fromisoformat(end + "Z"))


@pytest.mark.parametrize("together", [True, False])
def test_a_line_of_edits_leaves_only_the_last_in_whatever_order_they_arrive(books, together):
    for number, order in enumerate(permutations(range(3))):
        line = [
            command(f"{number}-{n}", n, entity=str(number), supersedes=f"{number}-{n - 1}" if n else None)
            for n in range(3)
        ]
        for batch in [order] if together else zip(order):
            books.reserve(*(line[n] for n in batch))
        # With the middle edit yet to come, only the entity shows that the last is related to the first.
        if order == (0, 2, 1) and not together:
            assert books.told(line[2]) == ["rejected_effect/not_unique"]
            continue
        assert [books.state(each) for each in line] == ["void", "void", "ready"], order


def test_an_edit_takes_over_the_budget_of_what_it_replaces(books):
    original = command("a", charges=[charge(80, limit=100)])
    too_big, edit = (command("b", charges=[charge(n, limit=100)], supersedes="a") for n in (101, 100))
    assert books.reserve(original, too_big) == ["ready", "void"]
    assert books.reserve(edit, original, command("a")) == ["ready", "void", "void"]
    assert books.told(original) == ["rejected_effect/superseded"]
    assert books.use() == (100, 0)


@pytest.mark.parametrize("answer", [Done(Receipt("1")), Unknown("timeout")])
def test_an_edit_of_what_has_been_sent_is_refused_and_so_is_an_edit_of_that_edit(books, answer):
    books.reserve(original := command("a"))
    books.send(original, answer)
    books.reserve(edit := command("b", supersedes="a"), second := command("c", supersedes="b"))
    assert books.told(edit) == books.told(second) == ["rejected_effect/already_sent"]


def test_what_was_not_sent_can_still_be_edited(books):
    books.reserve(original := command("a"))
    books.send(original, NotSent("unreachable"))
    assert books.reserve(command("b", supersedes="a"), original) == ["ready", "void"]


def test_an_edit_may_be_a_further_effect(books):
    books.reserve(original := command("a", entity="e"))
    books.send(original, Done(Receipt("1")), to=UNASKED)
    edit, rival = (command(name, entity="e", supersedes="a", edits="further") for name in "bc")
    assert books.reserve(edit, rival, original) == ["ready", "void", "confirmed"]


def test_an_intent_has_one_successor_and_from_the_same_person(books):
    books.reserve(command("a"), stranger := command("x", supersedes="a", actor="clerk-2"))
    assert books.told(stranger) == ["rejected_policy/not_permitted"]
    books.reserve(
        command("b", supersedes="a"), command("c", supersedes="b"), rival := command("d", supersedes="a")
    )
    assert books.told(rival) == ["rejected_effect/key_conflict"]
    assert (
        books.reserve(command("y", supersedes="unseen", actor="clerk-2"), command("unseen")) == ["ready"] * 2
    )


def test_a_trial_takes_a_stable_share_and_no_intent_changes_sides(database_url):
    def route(percent, by, records):
        trial = {"system": "new", "percent": percent, "by": by}
        systems = {"erp": {"adapter": "http", "trial": trial}, "new": {"adapter": "sql"}}
        with closing(Books(database_url, Settings.model_validate({"systems": systems}))) as books:
            books.reserve(*records)
            found = dict(
                books.rows("SELECT attempt, system FROM fivegate_intents NATURAL JOIN fivegate_effects")
            )
        return [found[record.id] for record in records]

    first = route(25, "intent", [command(str(n)) for n in range(400)])
    assert 70 < first.count("new") < 130
    assert route(100, "intent", [command(str(n)) for n in range(400)]) == first
    by_tenant = route(50, "tenant", [command(f"t{n}", tenant=str(n % 20)) for n in range(40)])
    assert by_tenant[:20] == by_tenant[20:]
    assert set(by_tenant) == {"erp", "new"}


RACE = """
import multiprocessing, sys
import alembic.command
from fivegate.streams.kafka.stop import Backoff, Stop
from support.ledger import Books, charge, command

def race(number):
    # As a reconciler does, when SQLite's one writer is slow.
    retry = Backoff(Stop()).retry
    together.wait(60)
    books = retry(lambda: Books(sys.argv[1]))
    together.wait(60)
    for round in range(25):
        key = command(f"key-{round}", offset=1000 * number + round)
        spend = command(f"spend-{number}-{round}", charges=[charge(3, limit=10, scope=str(round))])
        retry(lambda: books.reserve(key, spend))

forks = multiprocessing.get_context("fork")
together = forks.Barrier(6)
racers = [forks.Process(target=race, args=[number], daemon=True) for number in range(6)]
for racer in racers:
    racer.start()
for racer in racers:
    racer.join(120)
    assert racer.exitcode == 0
"""


def test_racing_processes_migrate_once_reserve_a_key_once_and_never_overspend(database_url):
    subprocess.run([sys.executable, "-c", RACE, database_url], cwd=ROOT / "tests", check=True)
    with closing(Books(database_url)) as books:
        ready = books.rows(
            "SELECT intent FROM fivegate_intents NATURAL JOIN fivegate_effects WHERE state = 'ready'"
        )
        assert sorted(intent for (intent,) in ready if "key" in intent) == sorted(
            f"key-{n}" for n in range(25)
        )
        assert books.rows("SELECT reserved FROM fivegate_accounts") == [(9,)] * 25
        assert len(books.published("duplicate")) == 5 * 25
        books.assert_balanced()


def test_a_further_edit_keeps_the_entity_when_its_original_is_refused(books):
    books.reserve(original := command("a", entity="e"))
    assert books.step(sending.grant, original, "g", None)
    edit = command("b", entity="e", supersedes="a", edits="further")
    assert books.reserve(edit) == ["ready"]
    books.step(sending.hear, original, "g", Refused())
    books.reserve(other := command("c", entity="e"))
    assert books.told(other) == ["rejected_effect/not_unique"]
    books.send(edit, Refused())
    assert books.reserve(command("c", entity="e")) == ["ready"]


def test_a_line_of_further_edits_does_not_fork_when_one_of_them_is_refused(books):
    books.reserve(original := command("a"))
    books.send(original, Done(Receipt("1")), to=UNASKED)
    books.reserve(edit := command("b", supersedes="a", edits="further"))
    assert books.step(sending.grant, edit, "g", None)
    assert books.reserve(command("c", supersedes="b", edits="further")) == ["ready"]
    books.step(sending.hear, edit, "g", Refused())
    books.reserve(rival := command("d", supersedes="a", edits="further"))
    assert books.told(rival) == ["rejected_effect/key_conflict"]


def test_a_batch_of_edits_writes_its_rows_together(books, monkeypatch):
    """Writing them at each edit would cost the square of the batch, with the ledger locked."""
    books.reserve(*(command(f"first-{number}") for number in range(5)))
    monkeypatch.setattr("fivegate.reconcile.ledger.turn.inserting", inserts := Mock(wraps=inserting))
    edits = [command(f"second-{number}", supersedes=f"first-{number}") for number in range(5)]
    edits += [command(f"third-{number}", supersedes=f"second-{number}") for number in range(5)]
    assert books.reserve(*edits) == ["void"] * 5 + ["ready"] * 5
    written = [call.args[1].name for call in inserts.call_args_list if call.args[2]]
    assert written.count("fivegate_holds") == 1
