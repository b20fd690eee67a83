"""One command at a time for each entity."""

from datetime import timedelta
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate.reconcile.adapters import Done, Receipt, Refused, Unknown
from fivegate.reconcile.intake import reserve_in_order
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.due import to_send
from fivegate.reconcile.ledger.entries import Command, identity

from support.ledger import Books, change, premigrated, system, take_due

_TRUSTED = system(asked=False)


def due(books):
    return [each.intent.intent for each in books.sweep(_TRUSTED) if each.state == "ready"]


def test_each_goes_once_the_one_before_is_settled(books):
    first, second, third = change("a"), change("b", contract="other@1.0.0"), change("c")
    books.reserve(first, second, change("apart", "order-2"))
    books.reserve(third)
    assert sorted(due(books)) == ["a", "apart"]
    books.send(first, Done(Receipt("r1")), to=_TRUSTED)
    assert sorted(due(books)) == ["apart", "b"]
    books.send(second, Refused(), to=_TRUSTED)
    assert sorted(due(books)) == ["apart", "c"]


def test_the_first_of_each_line_is_due_when_a_batch_comes_from_kafka(books):
    batch = [change("a", "x"), change("b", "y"), change("c", "x"), change("d", "z")]
    read = [
        (
            Command.of(record),
            Mock(topic=lambda: "commands", partition=lambda: 0, offset=Mock(return_value=at)),
        )
        for at, record in enumerate(batch)
    ]
    with books.ledger.turn() as turn:
        reserve_in_order(turn, read)
    with books.ledger.reading() as (connection, _):
        found = to_send(connection, _TRUSTED.name, books.ledger.clock(), 10, {0: len(batch)})
    assert sorted(each.intent.intent for each in found) == ["a", "b", "d"]


def test_nothing_waits_behind_an_indeterminate_effect(books):
    first, waiting, later, after = map(change, "abcd")
    books.reserve(first, waiting)
    books.send(first, Unknown("reply_lost"), to=_TRUSTED)
    books.reserve(later)
    assert books.told(first) == ["indeterminate_effect/no_answer"]
    assert books.told(waiting) == books.told(later) == ["rejected_effect/entity_unsettled"]
    books.step(sending.hear, first, "g", Done(Receipt("r1")), to=_TRUSTED)
    books.reserve(after)
    assert due(books) == ["d"]


def test_a_doubt_that_is_not_yet_reported_only_makes_others_wait(books):
    first, waiting = change("a"), change("b")
    books.reserve(first, waiting)
    books.send(first, Unknown("reply_lost"))
    assert (books.told(waiting), due(books)) == ([], [])


@pytest.mark.parametrize("kind", [{"honours": timedelta(days=1)}, {"conclusive": timedelta(seconds=1)}])
def test_a_line_that_a_recovery_has_put_in_doubt_still_goes_one_at_a_time(books, kind):
    records, erp = [*map(change, "abc")], system(**kind)
    books.reserve(*records)
    with books.ledger.turn() as turn:
        for effect in turn.find([*map(identity, records)]).values():
            turn.move(effect, "restored")
            effect.cause, effect.sent_at, effect.ended_at, effect.due_at = "restored", *[turn.now] * 3
    for record in records:
        for _ in range(2):
            books.now += timedelta(seconds=15)
            with books.ledger.turn() as turn:
                taken = take_due(turn, erp)
                wanting = [each.intent.intent for each in taken if erp.wants_call(each, turn.now)]
                for effect in (each for each in taken if each.intent.intent not in wanting):
                    sending.learn(turn, erp, effect, [], turn.now)
        assert wanting == [record.envelope.intent]
        books.send(record, Done(Receipt(record.envelope.intent)), to=system(asked=False, **kind))


def test_an_edit_takes_over_from_the_command_that_it_replaces(books):
    books.reserve(change("a"))
    books.reserve(change("b", value=2, supersedes="a"))
    assert due(books) == ["b"]


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from("xy"), max_size=3) | st.sampled_from([Done(Receipt("r")), Refused()]))
)
def test_an_entitys_commands_go_in_order_and_none_is_forgotten(tmp_path_factory, events):
    books = Books(premigrated(f"sqlite:///{tmp_path_factory.mktemp('line')}/ledger.db"))
    lines = {"x": [], "y": []}
    for number, event in enumerate(events):
        if isinstance(event, list):
            batch = [change(f"{number}.{index}", entity) for index, entity in enumerate(event)]
            for record, entity in zip(batch, event, strict=True):
                lines[entity].append(record)
            books.reserve(*batch)
        elif line := max(lines.values(), key=len):
            books.send(line.pop(0), event, to=_TRUSTED)
        assert sorted(due(books)) == sorted(line[0].envelope.intent for line in lines.values() if line)
    books.close()
