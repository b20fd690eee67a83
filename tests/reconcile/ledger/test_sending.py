from dataclasses import replace
from datetime import timedelta

import pytest

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.adapters.comparing import differences
from fivegate.reconcile.ledger.entries import identity
from fivegate.reconcile.ledger.sending import grant, hear, learn
from fivegate.reconcile.operations import operating, settling
from fivegate.reconcile.operations.report import compare_systems
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.settings.systems import SystemSettings

from support.ledger import START, charge, command, system

DONE, LOST = Done(Receipt("R-1")), Unknown("reply_lost")
HELD = Held(Receipt("R-1"), {"value": 1, "added": "by the system"})


@pytest.fixture
def order(books):
    record = command("a", charges=[charge(5, limit=5)], sources=[])
    books.reserve(record)
    return record


def settle(books, record, receipt_id):
    settling.settle(books.ledger, identity(record), receipt_id=receipt_id, operator="sre-1", reason="looked")


def attention(books):
    return [
        each.attention.partition(":")[0]
        for each in operating.listed(books.ledger, every_open=False, tenants=None, most=9)
    ]


def test_a_receipt_is_no_confirmation_where_the_system_can_be_asked(books, order):
    assert books.send(order, DONE) == "sent"
    books.step(learn, order, [])
    assert books.told(order) == []
    books.step(learn, order, [HELD])
    (outcome,) = books.published()
    assert (outcome["outcome"], outcome["receipt"]["id"], outcome["submission"]["text"]) == (
        "accepted",
        "R-1",
        None,
    )
    standing = operating.standing(books.ledger, order.action_key)
    assert (standing.state, standing.receipt["id"]) == ("confirmed", "R-1")


def test_one_grant_allows_one_call(books, order):
    assert [books.step(grant, order, name, None) for name in "ab"] == [True, False]


def test_a_repeated_receipt_changes_nothing_and_a_different_one_is_a_conflict(books, order):
    books.send(order, DONE)
    for confirmed in (False, True):
        before = books.rows("SELECT count(*) FROM fivegate_history")
        books.step(hear, order, "g", DONE)
        assert books.rows("SELECT count(*) FROM fivegate_history") == before
        books.step(learn, order, [HELD])
        assert confirmed or books.use() == (0, 5)
    books.step(hear, order, "g", Done(Receipt("R-2")))
    assert (books.told(order), attention(books), books.use()) == (["accepted"], ["different_receipt"], (0, 5))
    settle(books, order, "R-1")
    assert (books.told(order), attention(books)) == (["accepted"], [])


@pytest.mark.parametrize(
    ("held", "code"),
    [
        ([HELD, replace(HELD, receipt=Receipt("R-2"))], "held_twice"),
        ([replace(HELD, fields={"value": 2})], "held_differently"),
        ([replace(HELD, receipt=Receipt("R-2"))], "different_receipt"),
    ],
)
def test_a_conflict_waits_for_an_operator_and_keeps_its_reservation(books, order, held, code):
    books.send(order, DONE)
    books.step(learn, order, held)
    books.step(learn, order, [HELD])
    assert (books.told(order), attention(books), books.use()) == (
        [f"indeterminate_effect/{code}"],
        [code],
        (5, 0),
    )
    settle(books, order, "R-2")
    assert books.told(order)[1:] == ["accepted"]
    assert books.published()[-1]["receipt"]["id"] == "R-2"
    assert books.published()[-1]["ledger"]["settles_indeterminate"]


def test_neither_time_nor_an_empty_lookup_is_proof_and_checking_goes_on(books, order):
    books.send(order, LOST)
    for _ in range(30):
        books.wait(hours=1)
        (due,) = books.sweep()
        assert not system().wants_call(due, books.now)
        books.step(learn, order, [])
    assert (books.told(order), books.use()) == (["indeterminate_effect/no_answer"], (5, 0))
    assert books.reserve(command("a")) == ["void"]
    books.step(learn, order, [HELD])
    assert books.told(order) == ["indeterminate_effect/no_answer", "accepted"]
    assert not books.published()[-1]["receipt"]["answered"]


def test_an_operator_frees_the_intent_and_is_named(books, order):
    blind = system(asked=False)
    with pytest.raises(NotAllowed, match="needs no operator"):
        settle(books, order, None)
    books.send(order, LOST, to=blind)
    with pytest.raises(NotAllowed, match="needs a reason"):
        settling.settle(books.ledger, identity(order), receipt_id=None, operator="sre-1", reason=" ")
    settle(books, order, None)
    assert books.told(order) == ["indeterminate_effect/no_answer", "rejected_effect/settled_by_operator"]
    (effect,) = operating.matching(books.ledger, "a")
    last = operating.account_of(books.ledger, effect)["history"][-1]["detail"]
    assert (last["operator"], last["reason"], books.use()) == ("sre-1", "looked", (0, 0))
    books.step(hear, order, "g", DONE, to=blind)
    assert attention(books) == ["different_receipt"]


def test_a_command_is_repeated_only_while_its_key_is_honoured_and_a_refusal_then_clears_nothing(books, order):
    keyed = system(asked=False, honours=timedelta(hours=1))
    assert books.send(order, LOST, to=keyed) == "unknown"
    for answer in (Refused(), NotSent("throttled"), LOST):
        assert books.send(order, answer, to=keyed) == "unknown"
    books.wait(minutes=59, seconds=50)
    assert not books.step(grant, order, "late", None, to=keyed)
    assert books.sweep(keyed) == []
    assert books.told(order) == ["indeterminate_effect/no_answer"]


def test_a_sender_that_goes_silent_is_swept_and_only_its_receipt_still_counts(books, order):
    books.step(grant, order, "g", None)
    books.wait(seconds=14)
    assert books.sweep() == []
    books.wait(seconds=1)
    assert [effect.state for effect in books.sweep()] == ["unknown"]
    for late in (Refused(), NotSent("unreachable")):
        books.step(hear, order, "g", late)
        assert books.state(order) == "unknown"
    books.step(hear, order, "g", DONE)
    assert books.state(order) == "sent"


def test_a_refusal_frees_the_key_before_it_is_told(books, order):
    books.send(order, Refused("superseded"))
    assert books.rows("SELECT topic FROM fivegate_outbox ORDER BY position") == [
        ("passed.policy",),
        ("rejected_effect",),
    ]
    assert books.told(order) == ["rejected_effect/superseded"]


def test_retry_after_is_honoured(books, order):
    books.send(order, NotSent("throttled", timedelta(seconds=30)))
    books.wait(seconds=29)
    assert books.sweep() == []
    books.wait(seconds=1)
    assert len(books.sweep()) == 1


def test_a_chain_submits_the_receipt_without_the_sources(books):
    source = {
        "id": "s",
        "class": "call",
        "document": "d",
        "version": "1",
        "retrieved_at": "2027-01-01T00:00:00Z",
    }
    books.reserve(first := command("a", then="next@1.0.0", sources=[source | {"text": "secret"}]))
    books.send(first, Done(Receipt("R-1", {"size": 3})), to=system(asked=False))
    assert books.published("resubmissions") == [
        {
            "contract": "next@1.0.0",
            "tenant": "north",
            "actor": "clerk-1",
            "intent": "a",
            "output": {"command": {"value": 1}, "receipt": {"id": "R-1", "size": 3}},
        }
    ]


def test_the_report_counts_pass_rates_and_times(books):
    books.reserve(*(records := [command(name) for name in "abcd"]))
    books.wait(seconds=2)
    for record, answer in zip(records, (DONE, Refused(), DONE), strict=False):
        books.send(record, answer, to=system(asked=False))
    (row,) = compare_systems(books.ledger, START)
    assert (row["sent"], row["refused"], row["pass_rate"], row["median_seconds_to_confirm"]) == (
        3,
        1,
        2 / 3,
        2,
    )


@pytest.mark.parametrize(
    ("held", "settings", "expected"),
    [
        ({"name": "Ab", "n": 1.0, "at": "2027-01-01T03:30:00+03:30", "lines": [{"q": 1, "x": 0}]}, {}, []),
        (
            {"name": "AB", "n": True, "at": "2027-01-01T00:00:01Z", "lines": [], "no": 0},
            {},
            "name n at lines no",
        ),
        (
            {"NAME": "AB", "n": 1, "at": "2027-01-01T00:00:00Z", "lines": [{"q": 2}]},
            {"ignore_case": True},
            "lines/0/q",
        ),
        ({"doc": [{"title": "Ab"}]}, {"compare": {"/name": "/doc/0/title", "/no/deeper": "/x"}}, []),
        ({}, {"compare": {"/misspelt": "/misspelt"}}, "misspelt"),
    ],
)
def test_comparing(held, settings, expected):
    sent = {"name": "Ab", "n": 1, "at": "2027-01-01T00:00:00Z", "lines": [{"q": 1}], "no": None}
    found = differences(sent, held, SystemSettings(adapter="http", **settings))
    assert found == ["/" + name for name in (expected or "").split()]


def test_a_number_equals_text_only_by_the_setting_and_only_as_its_exact_decimal():
    def same(one, other, **settings):
        return not differences({"n": one}, {"n": other}, SystemSettings(adapter="http", **settings))

    assert not same(2, "2")
    for pair in [(2, "2"), ("2.50", 2.5), (0.1, "0.10"), (-3, "-3.00"), (2**53 + 1, "9007199254740993")]:
        assert same(*pair, numbers_as_text=True)
    unequal = [(2**53, "9007199254740993"), (0.1, "0.10000000000000001"), (True, "1"), ("1.1", "1.10")]
    for pair in unequal + [(2, text) for text in ("02", " 2", "2e0", "۲", "2,0", "NaN", "")]:
        assert not same(*pair, numbers_as_text=True)


def test_effects_that_need_an_operator_do_not_hide_those_on_their_way(books, order):
    books.send(order, DONE)
    books.step(learn, order, [HELD, replace(HELD, receipt=Receipt("R-2"))])
    books.reserve(later := command("b"))
    assert attention(books) == ["held_twice"]
    assert [each.id for each in operating.underway(books.ledger, tenants=None, most=1)] == [identity(later)]
