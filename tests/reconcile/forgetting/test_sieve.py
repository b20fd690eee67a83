"""The journal reads erased records from the topics again, in any order, and keeps none of their content."""

import json
from datetime import timedelta
from itertools import count, permutations
from types import SimpleNamespace

import pytest

from fivegate.reconcile.forgetting.sieve import Sieve
from fivegate.reconcile.journal import defects, replay
from fivegate.reconcile.journal.feeding import Feeder, outcome_row
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.kafka.cluster import Cluster

from support.forgetting import MARKER, begin, configure, erase, in_tables, marked, sweep
from support.ledger import SETTINGS

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
CLUSTER = Cluster("", SETTINGS.model_copy(update={"kafka": SETTINGS.kafka.model_copy(update={"prefix": ""})}))
_OFFSETS = count()


def rows_of(desk, submission, *, as_before=False):
    """As the journal's loop would make them; `as_before`, as release 0.1.0 published the outcome."""
    value = submission if isinstance(submission, bytes) else json.dumps(submission).encode()
    offset, now = next(_OFFSETS), desk.books.now
    given = {"topic": "raw", "partition": 0, "offset": offset, "value": value, "key": None, "headers": None}
    given["timestamp"] = 1, round(now.timestamp() * 1000) - 1
    message = SimpleNamespace(**{name: lambda it=it: it for name, it in given.items()})
    received = Feeder(desk.journal, CLUSTER, None)._submission(feeds(CLUSTER)[0], message, now)
    (outcome,) = desk._project.check_batch([Arrival(Origin("raw", 0, offset), now, value)], {}, now)
    fields = json.loads(outcome.to_json())
    if as_before:
        del fields["on_behalf_of"]
    # So that `accepted`, which has no sources, has the marker too.
    return received, outcome_row(json.dumps(fields | {"key": MARKER}).encode(), now)


def delegated(**envelope):
    return marked("a", actor="assistant", on_behalf_of="tech-1", **envelope)


@on_sqlite
@pytest.mark.parametrize("as_before", [False, True])
def test_whichever_of_a_submission_its_outcome_and_the_erasure_comes_first(desk, database_url, as_before):
    sieve = Sieve(desk.journal, desk.ledger)
    for order in permutations(["submission", "outcome", "erasure"]):
        received, outcome = rows_of(desk, delegated(), as_before=as_before)
        assert outcome["outcome"] == "accepted"
        for step in order:
            if step == "erasure":
                erase(desk.books, desk.root, end=next(_OFFSETS), person="tech-1")
            else:
                sieve.store(*(([received], []) if step == "submission" else ([], [outcome])))
            # Until its submission comes, an old `accepted` does not say whose it is.
            if not as_before and order.index(step) >= order.index("erasure"):
                assert in_tables(MARKER, database_url) == set(), order
        assert sieve.store([received], [outcome]) == 0
        assert in_tables(MARKER, database_url) == set(), order
    assert desk.books.rows("SELECT sum(total) FROM fivegate_journal_counts WHERE seconds = 86400") == [(6,)]


def test_a_submission_that_is_broken_is_still_its_persons(desk, database_url):
    whole = json.dumps(delegated() | {"supersedes": "to be cut"}).encode()
    broken = [
        delegated(surplus=1),
        whole[:-9],
        whole.replace(MARKER.encode(), MARKER.encode() + b"\xff"),
        json.dumps(delegated() | {"padding": "x" * SETTINGS.max_submission_bytes}).encode(),
    ]
    rows = [rows_of(desk, each) for each in broken * 2]
    assert {outcome["outcome"] for _, outcome in rows} == {"rejected_structure"}
    sieve = Sieve(desk.journal, desk.ledger)
    sieve.store(*zip(*rows[:4], strict=True))
    erase(desk.books, desk.root, person="assistant")
    assert desk.books.rows("SELECT count(erased) FROM fivegate_journal_submissions") == [(0,)]
    erase(desk.books, desk.root, person="tech-1", tenant=json.loads(whole)["tenant"])
    sieve.store(*zip(*rows[4:], strict=True))
    assert in_tables(MARKER, database_url) == set()


@on_sqlite
def test_an_erasure_that_comes_while_a_batch_is_stored(desk, database_url, monkeypatch):
    store = desk.journal.store

    def overtaken(*rows):
        erase(desk.books, desk.root, person="tech-1")
        return store(*rows)

    monkeypatch.setattr(desk.journal, "store", overtaken)
    received, outcome = rows_of(desk, marked("a"))
    Sieve(desk.journal, desk.ledger).store([received], [outcome])
    assert in_tables(MARKER, database_url) == set()


@on_sqlite
def test_nothing_is_copied_from_a_journal_that_is_a_step_behind(desk):
    accepted, rejected = desk.send(marked("a"), marked("b", format="unknown"))
    begin(desk.books, person="tech-1")
    report = {"expected": "review", "reporter": "sre-1", "description": "wrong"}
    for _ in range(2):
        assert not replay.send(
            desk.journal, desk.ledger, [rejected["record"]], None, operator="o", reason="r"
        )
        with pytest.raises(NotAllowed, match="has been erased"):
            defects.report(desk.journal, desk.ledger, CLUSTER, accepted["record"], None, **report)
        sweep(desk.books, desk.root)


@on_sqlite
def test_what_is_past_retention_comes_without_its_content(desk, database_url):
    configure(desk.books, retention=timedelta(days=2))
    old = rows_of(desk, marked("old"))
    desk.books.wait(days=3)
    sweep(desk.books, desk.root)
    assert Sieve(desk.journal, desk.ledger).store(*zip(old, strict=True)) == 2
    assert in_tables(MARKER, database_url) == set()
