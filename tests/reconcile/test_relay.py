"""What the relay and recovery rely on in the ledger."""

from contextlib import closing

import pytest
from msgspec.structs import replace
from sqlalchemy import event, select

from fivegate.reconcile import relay
from fivegate.reconcile.adapters import Done, Receipt, Refused
from fivegate.reconcile.operations import recovery
from fivegate.store.database.schema import head
from fivegate.streams.encodings import wire

from support.ledger import START, Books, command, system


def test_only_an_outcome_moves_the_time_from_which_recovery_reads(books):
    """Or else a limit that is set on a restored database would hide the outcomes that it has lost."""
    books.reserve(record := command("a"))
    books.send(record, Refused())
    books.wait(days=1)
    books.limit(5)
    with books.database.transaction() as connection:
        assert connection.scalar(select(head.c.written_at)) == START


def test_a_relay_that_freezes_while_it_clears_the_outbox_loses_its_locks(postgres_url):
    limits = []

    def look(connection, cursor, statement, *_):
        if statement.startswith("DELETE"):
            limits.extend(cursor.connection.execute("SHOW idle_in_transaction_session_timeout").fetchone())

    with closing(Books(postgres_url)) as books:
        with books.database.transaction() as connection:
            event.listen(connection.engine, "after_cursor_execute", look)
        relay.forget(books.ledger, 0)
    assert limits == ["10s"]


@pytest.mark.parametrize("most", range(1, 6))
def test_an_outcome_is_relayed_together_with_its_release_or_its_follow_up(books, monkeypatch, most):
    """Recovery takes an outcome in Kafka as proof of all that went with it, and its absence likewise."""
    monkeypatch.setattr(relay, "BATCH_RECORDS", most)
    for name in "abc":
        books.reserve(refused := command(name), chained := command(name * 2, then="next@1.0.0"))
        books.send(refused, Refused())
        books.send(chained, Done(Receipt(name)), to=system(asked=False))
    positions = [0]
    while rows := relay.next_rows(books.ledger, positions[-1]):
        assert len(rows) % 2 == 0
        positions += [row.position for row in rows]
    assert positions == list(range(13))


def test_recovery_passes_over_what_the_reconciler_would_not_have_taken_for_a_command():
    ours, planless = command("a"), replace(command("b"), plan=None)
    values = [None, b"a stranger", wire.encode(planless), wire.encode(ours)]
    assert [each.id for each in recovery.commands_among(values)] == [ours.id]


def test_recovery_passes_over_outcomes_that_are_not_the_ledgers():
    ours = b'{"outcome": "expired", "receipt": null, "ledger": {"id": "e-1"}}'
    values = [b"", b"a stranger", b"[]", ours.replace(b'{"id": "e-1"}', b"null"), ours]
    assert list(recovery.settlements_among(values)) == [("e-1", {"outcome": "expired", "receipt": None})]
