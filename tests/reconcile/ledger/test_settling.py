from datetime import timedelta

import pytest

from fivegate.reconcile.adapters import Done, Held, Receipt, Unknown
from fivegate.reconcile.ledger.entries import identity
from fivegate.reconcile.ledger.sending import learn
from fivegate.reconcile.operations.settling import Selection, preview, settle, settle_many
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.records.record import record_id
from fivegate.schemas.values import digest

from support.ledger import START, command, system

BLIND, SIGNED = system(asked=False), {"operator": "sre-1", "reason": "looked"}


def doubted(books, intent, answer, *found, **envelope):
    books.reserve(record := command(intent, **envelope))
    books.send(record, answer, to=system() if isinstance(answer, Done) else BLIND)
    books.wait(hours=1)
    if isinstance(answer, Done):
        books.step(learn, record, [Held(Receipt(id), {"value": 1}) for id in found])
    return record


@pytest.fixture
def doubts(books):
    """An hour apart."""
    return [
        doubted(books, "a", Unknown("timeout")),
        doubted(books, "b", Unknown("server_error")),
        doubted(books, "c", Unknown("server_error"), tenant="south"),
        doubted(books, "unshown", Done(Receipt("R-1"))),
        doubted(books, "twice", Done(Receipt("R-2")), "R-2", "R-3"),
    ]


def test_effects_are_chosen_by_system_cause_time_and_tenant(books, doubts):
    def chosen(most=9, **selection):
        return [each.intent for each in preview(books.ledger, Selection(**selection), done=False, most=most)]

    assert (chosen(system="erp"), chosen(system="crm")) == (["a", "b", "c", "unshown", "twice"], [])
    assert [chosen(cause=it) for it in ("server_error", "no_answer", "held_twice", "%")] == [
        ["b", "c"],
        ["a", "b", "c"],
        ["twice"],
        [],
    ]
    assert chosen(since=START + timedelta(hours=1), until=START + timedelta(hours=2)) == ["b", "c"]
    assert chosen(tenants=["south"]) == ["c"]
    doubted(books, "d", Unknown("timeout"))
    assert chosen(most=4) == ["a", "b", "c", "d"]


def test_many_are_freed_and_replayed_once_but_none_that_the_system_has_or_that_moved_on(books, doubts):
    candidates = preview(books.ledger, Selection(), done=False, most=9)
    assert [each.bar is None for each in candidates] == [True, True, True, False, False]
    books.step(learn, doubts[0], [Held(Receipt("R-9"), {"value": 1})])
    ids = [each.id for each in candidates]
    for expected in (1, 0):
        assert settle_many(books.ledger, ids, ["north"], done=False, replay=True, **SIGNED) == expected
    assert [*map(books.state, doubts)] == ["confirmed", "void", "unknown", "sent", "conflict"]
    # The key is free before the replay can reach the effect gate.
    topics = [topic for (topic,) in books.rows("SELECT topic FROM fivegate_outbox ORDER BY position")]
    assert topics[-3:] == ["passed.policy", "rejected_effect", "resubmissions"]
    arrival = doubts[1].arrival
    assert books.rows("SELECT record FROM fivegate_replays") == [
        (record_id(str(arrival.origin), digest(arrival.value)),)
    ]


def test_many_are_done_only_with_the_systems_own_ids(books, doubts):
    ids = [*map(identity, doubts)]
    with pytest.raises(NotAllowed, match="did not happen"):
        settle_many(books.ledger, ids, None, done=True, replay=True, **SIGNED)
    assert settle_many(books.ledger, ids, None, done=True, replay=False, **SIGNED) == 1
    assert [each["receipt"]["id"] for each in books.published("accepted")] == ["R-1"]


def test_another_effects_id_is_refused_with_the_cause(books, doubts):
    a, b, c, unshown, twice = doubts
    for record, id, cause in [
        (a, "R-1", "erp gave the id R-1 for another effect, unshown"),
        (c, "R-1", r"for another effect\. If"),
        (a, identity(b), "fivegate's id for another effect, b"),
        (a, b.action_key, "fivegate's id for another effect, b"),
    ]:
        with pytest.raises(NotAllowed, match=cause):
            settle(books.ledger, identity(record), receipt_id=id, **SIGNED)
    assert books.published("accepted") == []
    settle(books.ledger, identity(a), receipt_id="R-1", is_shared=True, **SIGNED)
    settle(books.ledger, identity(b), receipt_id="R-3", **SIGNED)
    # The system itself gave these ids for these two.
    settle(books.ledger, identity(unshown), receipt_id="R-1", **SIGNED)
    settle(books.ledger, identity(twice), receipt_id="R-3", **SIGNED)
    assert len(books.published("accepted")) == 4
