"""A turn that writes before it has the lock: what it waits for, and what makes it start over."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fivegate.reconcile.adapters import Done, Receipt, Refused
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.entries import Command, identity
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.operations import budgets

from support.ledger import Books, charge, command, system
from support.waits import eventually

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
TRUSTED, DONE = system(asked=False), Done(Receipt("R-1"))
WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE :sql"


@pytest.fixture
def other(books, database_url):
    books.reserve(command("first"))
    with closing(Books(database_url)) as other:
        yield other


def effect_of(turn, record):
    return turn.find([identity(record)])[identity(record)]


def start(pool, books, work, waits_in):
    """Gives what each run of `work` gave, once the turn is waiting in that statement, or has given way."""
    runs = []
    done = pool.submit(books.ledger.briefly, lambda turn: runs.append(work(turn)))
    eventually(lambda: books.rows(WAITING, sql=f"%{waits_in}%") != [(0,)] or runs[1:] or done.done())
    return lambda: done.result(30) or runs


@pytest.mark.parametrize("has_written", [False, True])
def test_of_two_grants_the_one_with_the_lock_stands_whoever_reached_the_row_first(books, other, has_written):
    books.reserve(record := command("a"))

    def granting(turn):
        return sending.grant(turn, TRUSTED, effect_of(turn, record), "g", None)

    with ThreadPoolExecutor() as pool:
        with other.ledger.turn() as turn:
            assert granting(turn)
            if has_written:
                turn.flush()
            runs = start(pool, books, granting, "FOR NO KEY UPDATE" if has_written else "fivegate_head")
        assert runs() == [True, False]
    assert books.rows("SELECT count(*) FROM fivegate_history WHERE event = 'granted'") == [(1,)]


def test_outcomes_and_steps_that_were_ready_first_are_numbered_as_committed(books, other):
    books.reserve(ours := command("ours"), theirs := command("theirs"))
    for record in (ours, theirs):
        books.step(sending.grant, record, "g", None)

    def hearing(record):
        return lambda turn: sending.hear(turn, TRUSTED, effect_of(turn, record), "g", DONE)

    with ThreadPoolExecutor() as pool:
        with other.ledger.turn() as turn:
            runs = start(pool, books, hearing(ours), "fivegate_head")
            hearing(theirs)(turn)
        runs()
    assert [each["intent"] for each in books.published()] == ["theirs", "ours"]
    assert books.rows("SELECT position FROM fivegate_outbox ORDER BY 1") == [(1,), (2,)]
    steps = books.rows("SELECT id FROM fivegate_history WHERE event = 'found' ORDER BY number")
    assert steps == [(identity(theirs),), (identity(ours),)]


def test_a_budget_is_judged_again_only_if_the_answer_may_have_changed(books, other):
    def asking(name, amount, scope):
        return command(f"{name} {scope}", charges=[charge(amount, scope=scope)])

    def race(scope, amount, meanwhile):
        """The limit is 10, of which 4 are taken."""
        books.limit(10, scope=scope)
        books.reserve(held := asking("held", 4, scope))
        ours, runs = Command.of(asking("ours", amount, scope)), []

        def work(turn):
            runs.extend(each.state for each in reserve(turn, [ours]))
            if len(runs) == 1:
                meanwhile(scope, held)

        books.ledger.briefly(work)
        books.assert_balanced()
        return runs

    def taking(amount):
        return lambda scope, _: other.reserve(asking("theirs", amount, scope))

    def removing(scope, _):
        budgets.remove_limit(other.ledger, "spend", tenant=None, scope=scope, by="sre-1")

    assert race("a", 3, taking(3)) == ["ready"]
    assert race("b", 3, taking(4)) == ["ready", "void"]
    assert race("c", 6, lambda _, held: other.send(held, DONE, to=TRUSTED)) == ["ready"]
    assert race("d", 7, lambda _, held: other.send(held, Refused())) == ["void", "ready"]
    assert race("e", 7, taking(1)) == ["void", "void"]
    assert race("f", 3, lambda scope, _: other.limit(6, scope=scope)) == ["ready", "void"]
    assert race("g", 3, removing) == ["ready", "void"]
    assert race("h", 3, lambda *_: other.limit(1)) == ["ready"]
    assert race("i", 3, lambda *_: other.limit(1, tenant="south")) == ["ready"]
    assert race("j", 3, lambda *_: other.limit(1, tenant="north")) == ["ready", "void"]


def test_two_turns_that_open_one_account_both_count(books, other):
    ours, theirs = (command(name, charges=[charge(2, limit=9)]) for name in "ab")
    books.ledger.briefly(
        lambda turn: (reserve(turn, [Command.of(ours)]), books.use() or other.reserve(theirs))
    )
    assert books.use() == (4, 0)
