"""A turn that writes before it has the lock: what it waits for, and what makes it start over."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import permutations
from unittest import mock

import pytest

from fivegate.reconcile.adapters import Done, Receipt, Refused, Unknown
from fivegate.reconcile.ledger import entities, ledger, sending
from fivegate.reconcile.ledger.closing import outcome_of
from fivegate.reconcile.ledger.entities import move_on
from fivegate.reconcile.ledger.entries import Command, identity
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.operations import budgets

from support.ledger import Books, change, charge, command, flush, system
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


def overtake(books, ours, other, theirs):
    """`ours` is done up to its wait for the lock, and `theirs` then commits first."""
    with ThreadPoolExecutor() as pool:
        with other.ledger.turn() as turn:
            runs = start(pool, books, ours, "fivegate_head")
            theirs(turn)
        return runs()


@pytest.mark.parametrize("has_written", [False, True])
def test_of_two_grants_the_one_with_the_lock_stands_whoever_reached_the_row_first(books, other, has_written):
    books.reserve(record := command("a"))

    def granting(turn):
        return sending.grant(turn, TRUSTED, effect_of(turn, record), "g", None)

    with ThreadPoolExecutor() as pool:
        with other.ledger.turn() as turn:
            assert granting(turn)
            if has_written:
                flush(turn)
            runs = start(pool, books, granting, "FOR NO KEY UPDATE" if has_written else "fivegate_head")
        assert runs() == [True, False]
    assert books.rows("SELECT count(*) FROM fivegate_history WHERE event = 'granted'") == [(1,)]


def test_outcomes_and_steps_that_were_ready_first_are_numbered_as_committed(books, other):
    books.reserve(ours := command("ours"), theirs := command("theirs"))
    for record in (ours, theirs):
        books.step(sending.grant, record, "g", None)

    def hearing(record):
        return lambda turn: sending.hear(turn, TRUSTED, effect_of(turn, record), "g", DONE)

    overtake(books, hearing(ours), other, hearing(theirs))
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


def assert_each_pair_is_as_if_in_turn(books, other, steps, new_subject):
    for theirs, ours in permutations(steps, 2):
        raced, serial = (new_subject(f"{how}-{theirs}-{ours}") for how in ("raced", "serial"))
        for step in (theirs, ours):
            with books.ledger.turn() as turn:
                getattr(serial, step)(turn)
        overtake(books, getattr(raced, ours), other, getattr(raced, theirs))
        assert raced.standing() == serial.standing(), (theirs, ours)


class Line:
    """An entity of its own, whose head has been sent, and what a turn can do to it."""

    def __init__(self, books, name, length):
        self._books = books
        self._records = [change(f"{name} {number}", name) for number in range(4)]
        books.reserve(*self._records[:length])
        if length:
            books.step(sending.grant, self._records[0], "g", None)

    def join(self, turn):
        reserve(turn, [Command.of(self._records[2])])

    def join_another(self, turn):
        reserve(turn, [Command.of(self._records[3])])

    def settle(self, turn):
        sending.hear(turn, TRUSTED, effect_of(turn, self._records[0]), "g", DONE)

    def doubt(self, turn):
        sending.hear(turn, TRUSTED, effect_of(turn, self._records[0]), "g", Unknown("reply_lost"))

    def withdraw(self, turn):
        if (second := effect_of(turn, self._records[1])).state == "ready":
            sending.withdraw(turn, TRUSTED, second, outcome_of(turn, second, "expired", "expired", ""))

    def standing(self):
        query = "SELECT state, place = 0, due_at < '9000-01-01' FROM fivegate_effects WHERE id = :id"
        return [(self._books.rows(query, id=identity(it)), self._books.told(it)) for it in self._records]


@pytest.mark.parametrize("length", [0, 1, 2])
def test_two_turns_at_one_line_leave_it_as_if_one_had_followed_the_other(books, other, length, monkeypatch):
    steps = ["join", "join_another", *["settle", "doubt"] * (length > 0), *["withdraw"] * (length > 1)]
    monkeypatch.setattr(ledger, "_CONTESTED_SECONDS", 0)
    assert_each_pair_is_as_if_in_turn(books, other, steps, lambda name: Line(books, name, length))


def test_a_head_that_is_settled_just_as_it_is_read_strands_nobody(books, other):
    line, runs = Line(books, "order", 1), []

    def joining(turn):
        find = turn.find

        def overtaken(ids):
            other.ledger.briefly(line.settle)
            return find(ids)

        line.join(turn)
        if not runs:
            turn.find = overtaken
        runs.append(turn)

    books.ledger.briefly(joining)
    assert (len(runs), line.standing()[2]) == (2, ([("ready", True, True)], []))


def test_a_line_is_moved_on_before_the_lock_is_taken(books, other):
    ours, theirs, moved = Line(books, "ours", 2), Line(books, "theirs", 2), []

    def meanwhile(turn, lock):
        move_on(turn, lock)
        if lock.head is None:
            with other.ledger.turn() as other_turn:
                getattr(theirs, step)(other_turn)
            moved.append(step)

    with mock.patch.object(entities, "move_on", meanwhile):
        for step in ("join", "settle"):
            books.ledger.briefly(getattr(ours, step))
    assert (moved, ours.standing()) == (["join", "settle"], theirs.standing())


def test_after_a_clash_over_a_line_the_lock_comes_first_for_a_while(books, other, monkeypatch):
    def runs(name):
        line = Line(books, name, 0)
        return len(overtake(books, line.join, other, line.join_another))

    monkeypatch.setattr(ledger, "time", clock := mock.Mock(**{"monotonic.return_value": 100}))
    assert [runs("first"), runs("soon")] == [2, 1]
    clock.monotonic.return_value += 60
    assert runs("later") == 2


def test_a_turn_stops_giving_way_once_it_has_the_lock(books):
    edits = Edits(books, "north")
    with books.ledger.turn(locks_late=True) as turn:
        edits.refuse_edit(turn)
        assert turn.connection.exec_driver_sql("SHOW lock_timeout").scalar() == "0"


class Edits:
    """An intent that holds an entity and its further edit, both sent, and what a turn can do to them."""

    def __init__(self, books, tenant):
        self._books, self._own = books, {"tenant": tenant, "entity": tenant, "edits": "further"}
        self._sent = [command("a", **self._own), command("b", supersedes="a", **self._own)]
        for record in self._sent:
            books.reserve(record)
            books.step(sending.grant, record, "g", None)

    def refuse_original(self, turn):
        sending.hear(turn, TRUSTED, effect_of(turn, self._sent[0]), "g", Refused())

    def refuse_edit(self, turn):
        sending.hear(turn, TRUSTED, effect_of(turn, self._sent[1]), "g", Refused())

    def retry(self, turn):
        reserve(turn, [Command.of(command("a", **self._own))])

    def rival(self, turn):
        reserve(turn, [Command.of(command("rival", **self._own))])

    def edit_again(self, turn):
        reserve(turn, [Command.of(command("c", supersedes="b", **self._own))])

    def standing(self):
        rows = self._books.rows(
            "SELECT intent, state, split_part(name, ' ', 1) FROM fivegate_intents NATURAL JOIN"
            " fivegate_effects LEFT JOIN fivegate_holds ON holder = id WHERE tenant = :tenant",
            tenant=self._own["tenant"],
        )
        return Counter(rows)


def test_a_refusal_frees_names_as_if_one_turn_had_followed_the_other(books, other):
    steps = ["refuse_original", "refuse_edit", "retry", "rival", "edit_again"]
    assert_each_pair_is_as_if_in_turn(books, other, steps, lambda name: Edits(books, name))


def test_a_refusal_is_entered_before_the_lock_is_taken(books, other):
    ours, theirs = Edits(books, "ours"), Edits(books, "theirs")
    with books.ledger.turn(locks_late=True) as turn:
        ours.refuse_original(turn)
        # This would give up if the lock were held.
        with other.ledger.turn(locks_late=True) as other_turn:
            theirs.refuse_original(other_turn)
    assert ours.standing() == theirs.standing()
