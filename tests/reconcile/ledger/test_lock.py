"""A turn that takes the lock late, beside another process that writes meanwhile."""

from contextlib import closing

import pytest
from sqlalchemy.exc import IntegrityError

from fivegate.reconcile.adapters import Done, Receipt
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.entries import Command, identity
from fivegate.reconcile.ledger.ledger import Ledger, Restored
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.schemas.errors import SetupError
from fivegate.store.database import schema

from support.ledger import SETTINGS, Books, charge, command, system

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
TRUSTED, DONE = system(asked=False), Done(Receipt("R-1"))


@pytest.fixture
def other(books, database_url):
    books.reserve(command("first"))
    with closing(Books(database_url)) as other:
        yield other


def overtaken(books, work, meanwhile, afterwards=lambda turn: None):
    """What each run of `work` gave. `meanwhile` would wait for ever if the lock were held."""
    results = []

    def interrupted(turn):
        results.append(work(turn))
        if len(results) == 1:
            meanwhile()
        afterwards(turn)

    books.ledger.briefly(interrupted)
    return results


def effect_of(turn, record):
    return turn.find([identity(record)])[identity(record)]


def reserving(record):
    return lambda turn: [each.state for each in reserve(turn, [Command.of(record)])]


def test_it_is_done_again_only_if_what_it_read_has_changed(books, other):
    def race(ours, theirs, **more):
        return overtaken(books, reserving(ours), lambda: other.reserve(theirs), **more)

    assert race(command("a"), command("b")) == [["ready"]]
    assert race(command("c"), command("c")) == [["ready"], ["void"]]
    assert race(same := command("d"), same) == [["ready"], []]
    assert race(command("e", entity="pump"), command("f", entity="pump")) == [["ready"], ["void"]]
    assert race(command("g"), command("edit", supersedes="g")) == [["ready"], ["void"]]
    assert race(command("h"), command("h"), afterwards=lambda turn: turn.connection) == [["ready"], ["void"]]

    for way in ("find", "find_again"):
        books.reserve(record := command(way))

        def granting(turn, record=record, way=way):
            effect = effect_of(turn, record) if way == "find" else turn.find_again([Command.of(record)])[0]
            return sending.grant(turn, TRUSTED, effect, "ours", None)

        assert overtaken(books, granting, lambda it=record: other.send(it, DONE, to=TRUSTED)) == [True, False]


def test_outcomes_are_numbered_as_committed_and_a_shared_budget_balances(books, other):
    for charges in ([], [charge(2, limit=9)]):
        books.reserve(*(pair := [command(f"{name}{len(charges)}", charges=charges) for name in "ab"]))
        books.step(sending.grant, pair[0], "g", None)
        runs = overtaken(
            books,
            lambda turn, it=pair[0]: sending.hear(turn, TRUSTED, effect_of(turn, it), "g", DONE),
            lambda it=pair[1]: other.send(it, DONE, to=TRUSTED),
        )
        assert len(runs) == 1
    assert [each["intent"] for each in books.published()] == ["b0", "a0", "b1", "a1"]
    assert books.rows("SELECT position FROM fivegate_outbox ORDER BY 1") == [(1,), (2,), (3,), (4,)]
    assert (books.rows("SELECT outbox_end FROM fivegate_head"), books.use()) == ([(4,)], (0, 4))


def test_it_writes_nothing_to_a_ledger_that_is_not_sound(books, other):
    def change(**cells):
        with books.database.transaction() as connection:
            connection.execute(schema.head.update().values(cells))

    with pytest.raises(IntegrityError):
        books.ledger.briefly(lambda turn: turn.append(schema.holds, name="n", holder="x", permanent=True))
    books.ledger.briefly(lambda _: None)
    ((writes,),) = books.rows("SELECT writes FROM fivegate_head")
    with pytest.raises(Restored):
        overtaken(books, reserving(command("a")), lambda: change(writes=writes - 1))
    with pytest.raises(Restored):
        Ledger(books.database, SETTINGS).briefly(reserving(command("b")))
    change(restored=False, prefix="another.")
    with pytest.raises(SetupError, match="belongs to"):
        Ledger(books.database, SETTINGS).briefly(reserving(command("c")))
    assert books.rows("SELECT intent FROM fivegate_intents") == [("first",)]


def test_an_effect_that_a_restore_has_lost_is_told_as_a_restore(books):
    books.reserve(command("first"))
    with books.database.transaction() as connection:
        connection.execute(schema.head.update().values(writes=schema.head.c.writes - 1))
    with pytest.raises(Restored):
        books.ledger.briefly(lambda turn: turn.find_again([Command.of(command("lost"))]))
